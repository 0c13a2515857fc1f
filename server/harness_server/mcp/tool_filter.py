"""Which MCP tools a session may have, by the `tools` that it was made with and a subagent's role."""

from collections.abc import Iterable
from fnmatch import fnmatchcase

from msgspec import Struct

from harness_server.mcp import proxy_tool
from harness_server.permissions import mcp_names
from harness_server.permissions.rules import Rule
from harness_server.store.values import Origin

_ALL = (proxy_tool.NAME,)


class ToolFilter(Struct, frozen=True):
    """Each holds patterns, as in rules. `mcp` stands for all."""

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
        """Whether tools that appear later may be among them."""
        return proxy_tool.NAME in self.named and proxy_tool.NAME in self.of_role

    def has_server(self, server: str) -> bool:
        shut = _covers(self.denied, f"{mcp_names.PREFIX}{server}__")
        return _reaches(self.named, server) and _reaches(self.of_role, server) and not shut

    def has_tool(self, tool: str) -> bool:
        return _covers(self.named, tool) and _covers(self.of_role, tool) and not _covers(self.denied, tool)

    def names_exactly(self, tool: str) -> bool:
        return tool in self.named or tool in self.of_role


def is_mcp(name: str) -> bool:
    return name == proxy_tool.NAME or name.startswith(mcp_names.PREFIX)


def _covers(patterns: Iterable[str], tool: str) -> bool:
    return any(each == proxy_tool.NAME or Rule("allow", each, "").names_tool(tool) for each in patterns)


def _reaches(patterns: Iterable[str], server: str) -> bool:
    """Whether one of them may cover some tool of the server's."""
    whole = f"{mcp_names.PREFIX}{server}"
    heads = ["__".join(each.split("__")[:2]) for each in patterns]
    return _covers(heads, f"{whole}__") or any(fnmatchcase(whole, head) for head in heads)
