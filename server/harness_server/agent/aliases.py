"""Rewrites a call that uses another agent's tool or argument names into one that uses ours.

It runs once, before the call is logged, so the gate, hooks and clients never see an alias.
"""

from collections.abc import Collection
from typing import Any

from msgspec.structs import replace

from harness_server.providers.conversation import Call
from harness_server.tools import arguments
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import Tool, ToolError

# Arguments that only tell a person what a call is for.
_COMMENTS = ("description", "explanation", "justification")


def find_tool(name: str, offered: Collection[str]) -> Tool[Any] | None:
    """Returns the offered built-in tool that `name` means. A script's own tool keeps its name."""
    if name in offered:
        return TOOLS.get(name)
    wanted = _key(name.removeprefix("functions."))
    tools = (tool for tool in TOOLS.values() if tool.name in offered)
    return next((t for t in tools if wanted in map(_key, (t.name, *t.hook_names, *t.aliases.names))), None)


def normalize(call: Call, offered: Collection[str]) -> Call:
    """Returns the call in our names. What has no equivalent is left in, for validation to refuse."""
    if (tool := find_tool(call.tool, offered)) is None:
        return call
    if call.fault:
        return replace(call, tool=tool.name)
    try:
        return replace(call, tool=tool.name, arguments=_arguments(tool, call.tool, call.arguments))
    except ToolError as error:
        return replace(call, tool=tool.name, fault=str(error))


def _arguments(tool: Tool[Any], called: str, given: dict[str, Any]) -> dict[str, Any]:
    aliases, struct = tool.aliases, arguments.schema(tool)
    fields = struct["properties"]
    ours = {_key(theirs): name for theirs, name in aliases.arguments.items()} | {_key(n): n for n in fields}
    ignored = set(map(_key, (*_COMMENTS, *aliases.ignored)))
    defaults = {_key(name): values for name, values in aliases.defaults.items()}
    pairs = aliases.convert(given, called) if aliases.convert else given.items()
    result: dict[str, Any] = {}
    written_as: dict[str, str] = {}
    for theirs, value in pairs:
        key = _key(theirs)
        if key not in ours and (key in ignored or value in defaults.get(key, ())):
            continue
        name = ours.get(key, theirs)
        # An empty `new_string` or `content` is a value, but an empty optional argument is not.
        blanks = (None,) if name in struct["required"] and name != "path" else (None, "")
        if name in result and value in (*blanks, result[name]):
            continue
        if result.get(name) not in blanks:
            both = "" if theirs == written_as[name] else f", as {written_as[name]} and as {theirs}"
            raise ToolError(f"The call gives two different values for {name}{both}. Give only {name}.")
        result[name], written_as[name] = value, theirs
    return result


def _key(name: str) -> str:
    """Makes `filePath` and `file_path` the same. A flag keeps its case, since -c is not -C."""
    return name if name.startswith("-") else name.replace("_", "").lower()
