"""Which MCP tools go into a new session's tool list. The rest are reached through the `mcp` tool."""

from collections.abc import Mapping

import msgspec

from harness_protocol.errors import InvalidParams
from harness_server.mcp import proxy_tool, schemas
from harness_server.mcp.config import Entry
from harness_server.mcp.listing import Listing, Remote
from harness_server.mcp.tool_filter import Choice
from harness_server.providers.conversation import ToolSpec

BUDGET_BYTES = 12_000
# OpenAI takes 128 tools in all.
MAX_LISTED = 100


def usable(entry: Entry, listing: Listing, choice: Choice) -> dict[str, Remote]:
    """Raises `InvalidParams` if a typo in `disabled_tools` would leave a tool on."""
    if problem := entry.misspelt(listing.tools):
        raise InvalidParams(problem, kind="bad_setting")
    return {
        name: tool for name, tool in listing.tools.items() if entry.has_on(name) and choice.has_tool(name)
    }


def specs(known: Mapping[str, Mapping[str, Remote] | None], choice: Choice) -> list[ToolSpec]:
    """`known` has each server's usable tools, or None if they are not known yet. Blocks."""
    listed: dict[str, list[ToolSpec]] = {}
    room, count = BUDGET_BYTES, 0
    # A server is listed whole or not at all, and the small ones go first.
    for server, tools in sorted(known.items(), key=lambda item: len(msgspec.json.encode(item[1]))):
        tools = tools or {}
        # Checking a schema is slow, so what cannot fit is not checked.
        may_fit = len(tools) <= MAX_LISTED - count and len(msgspec.json.encode(tools)) <= 2 * room
        found = _specs({name: tool for name, tool in tools.items() if may_fit or choice.insists_on(name)})
        if len(msgspec.json.encode(found)) > room:
            found = [spec for spec in found if choice.insists_on(spec.name)]
        listed[server] = found[: MAX_LISTED - count]
        room, count = room - len(msgspec.json.encode(listed[server])), count + len(listed[server])
    unlisted = {
        server: None if tools is None else len(tools) - len(listed[server]) for server, tools in known.items()
    }
    direct = [spec for server in sorted(listed) for spec in listed[server]]
    needs_finder = known and (choice.is_open or any(left != 0 for left in unlisted.values()))
    return [proxy_tool.spec(unlisted), *direct] if needs_finder else direct


def _specs(tools: Mapping[str, Remote]) -> list[ToolSpec]:
    portable = ((name, tool, schemas.portable(tool.schema)) for name, tool in tools.items())
    return [ToolSpec(name, tool.description or name, schema) for name, tool, schema in portable if schema]
