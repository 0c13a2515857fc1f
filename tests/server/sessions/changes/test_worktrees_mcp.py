import json

from support import tiny_mcp
from support.mcp_calls import about


async def test_the_projects_servers_start_in_the_worktree(repo):
    servers = {"tiny": {"command": tiny_mcp.COMMAND, "args": tiny_mcp.ARGS}}
    repo.write(".mcp.json", json.dumps({"mcpServers": servers}))
    rpc, folder = await repo.rpc(), str(repo.project)
    await rpc.call("trust/set", folder=folder, digest=(await rpc.call("trust/get", folder=folder))["digest"])
    session = await repo.session(worktree=True, mode="full-access")
    assert (await about(repo, session))["cwd"] == (await session.call("get"))["worktree"]
