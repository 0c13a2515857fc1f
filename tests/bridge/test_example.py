import asyncio
import subprocess
from pathlib import Path

from support.model_server import call

CLIENT = Path(__file__).parents[2] / "docs/example/client.mjs"


async def test_the_guides_client_gives_the_reason_and_ends_with_its_session(box):
    box.model.script(call("write_file", path="a", content="one\n"))
    client = await asyncio.create_subprocess_exec(
        "node", CLIENT, "write", cwd=box.project, env=box.env, stdin=subprocess.PIPE, stdout=subprocess.PIPE
    )
    try:
        said = await client.stdout.readuntil(b"Allow?")
        rpc = await box.rpc()
        [request] = (await rpc.call("approval/list"))["approvals"]
        assert request["reason"] in said.decode()
        await rpc.call("session/delete", session_id=request["session_id"])
        await client.wait()
    finally:
        if client.returncode is None:
            client.kill()
        await client.communicate()
