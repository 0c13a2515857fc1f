"""Applies Claude Code's `allowedMcpServers` and `deniedMcpServers` to an MCP server."""

import glob
import re
from collections.abc import Mapping
from fnmatch import fnmatchcase
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.mcp import McpServer
from harness_server.common.regex import lazy_regex

KEYS = ("allowedMcpServers", "deniedMcpServers")
_ORIGIN = lazy_regex(r"((?:[^/]*://)?[^/?#]*)(.*)", re.DOTALL)


class _Entry(Struct, rename="camel"):
    server_name: str | None = None
    server_command: list[str] | None = None
    server_url: str | None = None

    def is_for_transport(self, server: McpServer) -> bool:
        return bool(self.server_url if server.url else self.server_command)

    def matches(self, name: str, server: McpServer) -> bool:
        by_url = self.server_url and server.url and _url_matches(self.server_url, server.url)
        by_command = [server.command, *server.args] == self.server_command
        return bool(name == self.server_name or by_command or by_url)


class _Filters(Struct, rename="camel"):
    allowed_mcp_servers: list[_Entry] | None = None
    denied_mcp_servers: list[_Entry] | None = None


def refusal(settings: Mapping[str, Any], name: str, server: McpServer) -> str | None:
    """Explains why one settings file does not let a server run, or returns None if it does."""
    try:
        filters = msgspec.convert(settings, _Filters)
    except msgspec.ValidationError as error:
        return f"Claude Code's server filters are not as documented ({error})"
    if any(each.matches(name, server) for each in filters.denied_mcp_servers or ()):
        return "Claude Code's `deniedMcpServers` lists it"
    if (allowed := filters.allowed_mcp_servers) is None:
        return None
    # Any server can take a name, so names count only if no command or address is listed for its transport.
    deciding = [each for each in allowed if each.is_for_transport(server)] or allowed
    if any(each.matches(name, server) for each in deciding):
        return None
    return "Claude Code's `allowedMcpServers` does not list it"


def _url_matches(pattern: str, url: str) -> bool:
    """Matches the host in any case. A pattern with no path covers every path."""
    (origin, path), (given_origin, given_path) = _ORIGIN.findall(pattern)[0], _ORIGIN.findall(url)[0]
    return _fits(origin.lower(), given_origin.lower()) and _fits(path or "*", given_path or "/")


def _fits(pattern: str, text: str) -> bool:
    # Only `*` is special, so `[::1]` and `?` are literal.
    return fnmatchcase(text, "*".join(map(glob.escape, pattern.split("*"))))
