"""The `/mcp` slash command, shared by the chat and the ACP bridge. It is not part of the Python API."""

from harness.formatting import escape_controls, shorten
from harness.session import Session
from harness_protocol.errors import InvalidParams
from harness_protocol.mcp import McpHealth, McpList

_MARKS = {"ready": "✓", "failed": "✗", "needs_login": "!", "untrusted": "!"}
_SOURCES = {"settings": "your settings", "project": "the project", "client": "an editor or script"}


async def run_mcp_command(session: Session, rest: str) -> str:
    match rest.split():
        case []:
            return format_servers(await session.mcp())
        case ["enable" | "disable" as action, server, *tool] if len(tool) <= 1:
            await session.switch_mcp(server, *tool, enabled=action == "enable")
            return (
                f"{' '.join([server, *tool])} is {'on' if action == 'enable' else 'off'}, in your settings."
            )
        case [server]:
            return format_servers(await session.mcp(server))
    raise InvalidParams("Write /mcp, /mcp NAME, /mcp enable NAME [TOOL] or /mcp disable NAME [TOOL].")


def format_servers(found: McpList) -> str:
    lines = [line for server in found.servers for line in _lines(server)]
    lines = lines or ["No MCP servers. `harness mcp add` adds one."]
    return escape_controls("\n".join([*lines, *(f"warning: {warning}" for warning in found.warnings)]))


def _lines(server: McpHealth) -> list[str]:
    count, off = len(server.tools), sum(not tool.enabled for tool in server.tools)
    facts = [server.status.replace("_", " ")]
    if count or server.status == "ready":
        facts.append(f"{count} tool{'s' * (count != 1)}" + f" ({off} off)" * bool(off))
    facts.append(f"from {_SOURCES.get(server.source, server.source)}")
    lines = [shorten(server.target), *(server.problem or "").splitlines()]
    for tool in server.tools:
        if tool.description is not None:
            lines.append(f"{'on ' if tool.enabled else 'off'} {tool.name}  {shorten(tool.description, 60)}")
    return [
        f"{_MARKS.get(server.status, '○')} {server.name}: {', '.join(facts)}",
        *(f"  {each}" for each in lines),
    ]
