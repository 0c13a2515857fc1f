"""Passes the MCP servers that are configured in an editor on to its sessions."""

from collections.abc import Sequence
from contextlib import suppress

from acp import schema as acp

from harness import Forbidden, McpServer, Session

EditorServers = Sequence[object] | None


def convert(given: EditorServers) -> dict[str, McpServer]:
    found = {}
    for each in given or ():
        if isinstance(each, acp.McpServerStdio):
            env = {variable.name: variable.value for variable in each.env}
            found[each.name] = McpServer(each.command, tuple(each.args), env)
        elif isinstance(each, acp.HttpMcpServer | acp.SseMcpServer):
            headers = {header.name: header.value for header in each.headers}
            found[each.name] = McpServer(url=each.url, headers=headers, sse=each.type == "sse")
    return found


async def add_to_session(session: Session, given: EditorServers) -> None:
    """Gives a session the editor's MCP servers, if it has any and this client is allowed to."""
    if servers := convert(given):
        with suppress(Forbidden):
            await session.configure(mcp_servers=servers)
