"""The names of MCP servers and their tools, in the form that rules use and every provider accepts."""

import hashlib
import re

PREFIX = "mcp__"
MAX_TOOL = 64
MAX_SERVER = 32


def server_name(given: str) -> str:
    """Normalises an MCP server's name. It never contains `__`, so a tool's name splits in only one way."""
    return _shorten(re.sub(r"[^A-Za-z0-9-]+", "_", given).strip("_") or "server", MAX_SERVER)


def tool_name(server: str, given: str) -> str:
    return _shorten(f"{PREFIX}{server}__{re.sub(r'[^A-Za-z0-9_-]', '_', given)}", MAX_TOOL)


def split(name: str) -> tuple[str, str]:
    """Splits an MCP tool's name into server and tool. Both are empty if it is not an MCP name."""
    server, _, rest = name.removeprefix(PREFIX).partition("__") if name.startswith(PREFIX) else ("", "", "")
    return server, rest


def covers(written: str, tool: str) -> bool:
    """Whether a rule's name matches an MCP tool: by server, as `mcp__files`, or by the server's own name."""
    server, rest = split(written)
    if not server or server_name(server) != split(tool)[0]:
        return False
    return rest in ("", "*") or ("*" not in rest and tool_name(server_name(server), rest) == tool)


def with_hash_suffix(text: str, limit: int, original: str) -> str:
    return f"{text[: limit - 7].rstrip('_')}_{hashlib.sha256(original.encode()).hexdigest()[:6]}"


def _shorten(name: str, limit: int) -> str:
    return name if len(name) <= limit else with_hash_suffix(name, limit, name)
