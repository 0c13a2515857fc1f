"""Our own types for an MCP server's tools and responses. All text from a server is untrusted."""

import re
from collections.abc import Iterable
from typing import Any, Literal

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip, escape_tags
from harness_server.permissions import mcp_names
from harness_server.redaction import Redactor

MAX_TOOLS = 1000
MAX_DESCRIPTION = 2000

# Characters that a model reads but a person reviewing a description cannot see.
_INVISIBLE = lazy_regex("[\x00-\x08\x0b-\x1f\x7f-\x9f\u200b\u202a-\u202e\u2060-\u2069\U000e0000-\U000e007f]")

Action = Literal["call", "list_resources", "read_resource"]


class RemoteTool(Struct, frozen=True):
    """A tool on an MCP server, or one of the two that we add so that rules cover its resources too."""

    original: str
    description: str
    schema: dict[str, Any]
    action: Action = "call"


class ToolListing(Struct, frozen=True):
    # Keyed by the name that the model uses.
    tools: dict[str, RemoteTool]
    instructions: str = ""


class ToolResponse(Struct, frozen=True):
    # Each part is text, or an image's bytes.
    parts: list[str | bytes]
    failed: bool = False


RESOURCE_TOOLS = (
    RemoteTool(
        "list_resources",
        "List this server's resources: documents and data that can be read by URI.",
        {"type": "object", "properties": {}},
        "list_resources",
    ),
    RemoteTool(
        "read_resource",
        "Read one of this server's resources.",
        {"type": "object", "properties": {"uri": {"type": "string"}}, "required": ["uri"]},
        "read_resource",
    ),
)


def build_listing(server: str, tools: Iterable[RemoteTool], instructions: str) -> ToolListing:
    named: dict[str, RemoteTool] = {}
    distinct = {(tool.action, tool.original): tool for tool in tools}.values()
    # Sort, since a shuffled list would break the prompt cache. Names that need no change win a clash.
    for tool in sorted(distinct, key=lambda tool: (tool.action != "call", _is_renamed(tool), tool.original)):
        name = mcp_names.tool_name(server, tool.original or "tool")
        if name in named:
            name = mcp_names.with_hash_suffix(name, mcp_names.MAX_TOOL, f"{tool.action} {tool.original}")
        named[name] = RemoteTool(tool.original, clean_description(tool.description), tool.schema, tool.action)
    return ToolListing(named, clean_description(instructions))


def redacted(tool: RemoteTool, redactor: Redactor) -> RemoteTool:
    """Hides secrets in a tool's description and schema, where a server may quote its own key."""

    def hide(value: Any) -> Any:
        if isinstance(value, dict):
            return {key: hide(each) for key, each in value.items()}
        if isinstance(value, list):
            return list(map(hide, value))
        return redactor.redact(clean(value)) if isinstance(value, str) else value

    return RemoteTool(tool.original, hide(tool.description), hide(tool.schema), tool.action)


def clean_description(text: str) -> str:
    return clip(escape_tags(clean(_INVISIBLE.sub("", text[: 4 * MAX_DESCRIPTION]))).strip(), MAX_DESCRIPTION)


def summary(tool: RemoteTool) -> str:
    return clip(" ".join(tool.description.split()), 120)


def _is_renamed(tool: RemoteTool) -> bool:
    return not re.fullmatch(r"[\w-]+", tool.original, re.ASCII)
