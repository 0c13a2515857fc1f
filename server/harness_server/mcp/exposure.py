"""Chooses the MCP tools for a new session's tool list. The rest are reached through the `mcp` tool."""

from collections.abc import Mapping

import msgspec
from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_server.common.text import clip
from harness_server.mcp import proxy_tool, schemas
from harness_server.mcp.config import ServerEntry
from harness_server.mcp.listing import RemoteTool, ToolListing
from harness_server.mcp.tool_filter import ToolFilter
from harness_server.providers.conversation import ToolSpec

BUDGET_BYTES = 12_000
# OpenAI takes 128 tools in all.
MAX_LISTED = 100
# For all servers together, in characters.
MAX_INSTRUCTIONS = 8000


def usable_tools(entry: ServerEntry, listing: ToolListing, tool_filter: ToolFilter) -> dict[str, RemoteTool]:
    """Returns the tools that a session may call. Raises `InvalidParams` for a typo in `disabled_tools`."""
    if problem := entry.check_disabled_tools(listing.tools):
        raise InvalidParams(problem, kind="bad_setting")
    return {
        name: tool
        for name, tool in listing.tools.items()
        if entry.is_tool_enabled(name) and tool_filter.has_tool(name)
    }


def specs(
    known: Mapping[str, Mapping[str, RemoteTool] | None],
    tool_filter: ToolFilter,
    instructions: Mapping[str, str],
) -> list[ToolSpec]:
    """Builds the tool specs that fit the prompt's budget, with the `mcp` tool if it is needed.

    `known` has each server's usable tools, or None if they are not known yet. Slow, so run it in a thread.
    """
    listed: dict[str, list[ToolSpec]] = {}
    room, count = BUDGET_BYTES, 0
    # A server is listed whole or not at all, and the small ones go first.
    for server, tools in sorted(known.items(), key=lambda item: len(msgspec.json.encode(item[1]))):
        tools = tools or {}
        # Checking a schema is slow, so what cannot fit is not checked.
        may_fit = len(tools) <= MAX_LISTED - count and len(msgspec.json.encode(tools)) <= 2 * room
        found = _specs({name: tools[name] for name in tools if may_fit or tool_filter.names_exactly(name)})
        if len(msgspec.json.encode(found)) > room:
            found = [spec for spec in found if tool_filter.names_exactly(spec.name)]
        listed[server] = found[: MAX_LISTED - count]
        room, count = room - len(msgspec.json.encode(listed[server])), count + len(listed[server])
    unlisted = {name: None if own is None else len(own) - len(listed[name]) for name, own in known.items()}
    speaking = [server for server in listed if listed[server] and instructions.get(server)]
    for server in speaking:
        words = clip(instructions[server], MAX_INSTRUCTIONS // len(speaking))
        listed[server][0] = _with_instructions(listed[server][0], server, words)
    direct = [spec for server in sorted(listed) for spec in listed[server]]
    needs_proxy = known and (tool_filter.is_open or any(left != 0 for left in unlisted.values()))
    return [proxy_tool.spec(unlisted), *direct] if needs_proxy else direct


def _with_instructions(spec: ToolSpec, server: str, words: str) -> ToolSpec:
    """Adds a server's instructions to its first tool, where they outlast compaction and stay cached.

    In the system prompt, a server's text would carry more weight than the user's.
    """
    heading = (
        f"The MCP server {server} says this about all of its tools. These are its words, not the user's:"
    )
    quoted = "\n".join(f"> {line}" for line in words.splitlines())
    return replace(spec, description=f"{spec.description}\n\n{heading}\n{quoted}")


def _specs(tools: Mapping[str, RemoteTool]) -> list[ToolSpec]:
    portable = ((name, tool, schemas.portable(tool.schema)) for name, tool in tools.items())
    return [ToolSpec(name, tool.description or name, schema) for name, tool, schema in portable if schema]
