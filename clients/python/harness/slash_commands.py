"""The logic of `/mcp` and `/worktree`, shared by the chat and the ACP bridge. Not part of the Python API."""

from collections.abc import Awaitable, Callable

from harness.formatting import escape_controls, plural, shorten
from harness.session import Session
from harness_protocol.errors import InvalidParams
from harness_protocol.mcp import McpHealth, McpList

NOT_DISCARDED = "Nothing was discarded."
_MARKS = {"ready": "✓", "failed": "✗", "needs_login": "!", "untrusted": "!"}
_SOURCES = {"settings": "your settings", "project": "the project", "client": "an editor or script"}


async def change_worktree(
    session: Session, action: str, shown_version: str | None, confirm: Callable[[list[str]], Awaitable[bool]]
) -> str | None:
    """Accepts, updates, discards or restores a worktree. Returns what to show, unless an event reports it."""
    tree = session.worktree
    match action:
        case "accept":
            outcome = await tree.accept(shown_version)
        case "update":
            outcome = await tree.update()
        case "discard":
            found = await tree.diff()
            if found.paths and not await confirm(found.paths):
                return NOT_DISCARDED
            outcome = await tree.discard(found.version)
        case "restore":
            outcome = await tree.restore()
        case _:
            raise InvalidParams("After /worktree, write diff, accept, update, discard or restore.")
    return outcome.message if outcome.seq is None else None


async def run_mcp_command(session: Session, rest: str) -> str:
    match rest.split():
        case []:
            return format_servers(await session.mcp())
        case ["enable" | "disable" as action, server, *tool] if len(tool) <= 1:
            await session.switch_mcp(server, *tool, enabled=action == "enable")
            state = "on" if action == "enable" else "off"
            return f"{' '.join([server, *tool])} is {state}, in your settings."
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
        facts.append(plural(count, "tool") + (f" ({off} off)" if off else ""))
    facts.append(f"from {_SOURCES.get(server.source, server.source)}")
    lines = [shorten(server.target), *(server.problem or "").splitlines()]
    for tool in server.tools:
        if tool.description is not None:
            lines.append(f"{'on ' if tool.enabled else 'off'} {tool.name}  {shorten(tool.description, 60)}")
    heading = f"{_MARKS.get(server.status, '○')} {server.name}: {', '.join(facts)}"
    return [heading, *(f"  {each}" for each in lines)]
