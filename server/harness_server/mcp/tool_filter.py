"""Limits a session's MCP tools to those allowed by its `tools` parameter and a subagent's role."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from harness_server.mcp import proxy_tool
from harness_server.permissions import mcp_names
from harness_server.permissions.rules import Rule
from harness_server.store.values import Origin

_ALL = (proxy_tool.NAME,)


class ToolFilter(Struct, frozen=True):
    """The patterns that select a session's MCP tools, written as in permission rules. `mcp` means all."""

    named: tuple[str, ...] = _ALL
    of_role: tuple[str, ...] = _ALL
    denied: tuple[str, ...] = ()

    @classmethod
    def of(cls, tools: Iterable[str] | None, origin: Origin | None) -> "ToolFilter":
        named = _ALL if tools is None else tuple(filter(is_mcp, tools))
        if not origin:
            return cls(named)
        return cls(named, _ALL if origin.tools is None else origin.tools, origin.denied_tools)

    @property
    def is_open(self) -> bool:
        """Whether the filter allows every server's tools, including those that appear later."""
        return proxy_tool.NAME in self.named and proxy_tool.NAME in self.of_role

    def has_server(self, server: str) -> bool:
        denied_whole = _covers(self.denied, f"{mcp_names.PREFIX}{server}__")
        return (
            _may_cover_server(self.named, server)
            and _may_cover_server(self.of_role, server)
            and not denied_whole
        )

    def has_tool(self, tool: str) -> bool:
        return _covers(self.named, tool) and _covers(self.of_role, tool) and not _covers(self.denied, tool)

    def names_exactly(self, tool: str) -> bool:
        return tool in self.named or tool in self.of_role


def is_mcp(name: str) -> bool:
    return name == proxy_tool.NAME or name.startswith(mcp_names.PREFIX)


def _covers(patterns: Iterable[str], tool: str) -> bool:
    return any(each == proxy_tool.NAME or Rule("allow", each, "").names_tool(tool) for each in patterns)


def _may_cover_server(patterns: Iterable[str], server: str) -> bool:
    """Whether any of the patterns could match a tool of this server."""
    whole = f"{mcp_names.PREFIX}{server}"
    heads = ["__".join(each.split("__")[:2]) for each in patterns]
    return _covers(heads, f"{whole}__") or any(fnmatchcase(whole, head) for head in heads)
