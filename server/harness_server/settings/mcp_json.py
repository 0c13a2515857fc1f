"""Reads a project's `.mcp.json` as Claude Code does. It applies only while unchanged since it was trusted."""

import re
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.errors import InvalidParams
from harness_protocol.mcp import MAX_SERVERS, McpServer, check_servers
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip, parse_json
from harness_server.settings import project
from harness_server.settings.parsing import NOT_UTF8, settings_error

_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers")
# What other clients call the keys that turn a server or its tools off, without case or punctuation.
_SWITCHES = ("disabled", "enabled")
_TOOLS_OFF = ("disabledtools", "excludetools", "disallowedtools")
_TOOLS_ON = ("tools", "includetools", "allowedtools", "enabledtools")
_TYPES = ("stdio", "http", "streamable-http", "streamableHttp", "sse")


class DeclaredServers(Struct, frozen=True):
    servers: dict[str, McpServer]
    warnings: tuple[str, ...]


def path_in(root: Path) -> Path:
    return root / ".mcp.json"


@lru_cache(maxsize=64)
def parse(text: str, root: Path) -> DeclaredServers:
    """Parses the servers in `.mcp.json`. An invalid server is skipped with a warning."""
    path = path_in(root)
    if "\ufffd" in text:
        raise settings_error(path, NOT_UTF8)
    try:
        document = parse_json(text) if text.strip() else {}
    except (msgspec.DecodeError, RecursionError) as error:
        raise settings_error(path, f"not valid JSON: {_with_line_numbers(str(error), text)}") from error
    entries = document.get("mcpServers", None if document else {}) if isinstance(document, dict) else None
    if not isinstance(entries, dict) or len(entries) > MAX_SERVERS:
        raise settings_error(path, f'it must hold {{"mcpServers": {{…}}}}, with up to {MAX_SERVERS} servers')
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            check_servers({name: (server := _parse_server(entry))})
        except (msgspec.ValidationError, ValueError) as error:
            warnings.append(f"{path}: the server `{clip(name, 80)}` is left out: {error}.")
            continue
        servers[name] = server
        if ignored := sorted(entry.keys() & {"oauth", "headersHelper", "envFile"}):
            warnings.append(f"{path}: `{ignored[0]}` of `{clip(name, 80)}` is not supported, and is ignored.")
    return DeclaredServers(servers, tuple(warnings))


def try_read(root: Path) -> tuple[str | None, list[str]]:
    """Returns the text of a valid `.mcp.json`, or else None and its errors. Blocking I/O."""
    try:
        if (text := project.read_text(path_in(root))) is not None:
            parse(text, root)
    except InvalidParams as error:
        return None, [error.message]
    return text, []


def _with_line_numbers(message: str, text: str) -> str:
    def line(found: re.Match[str]) -> str:
        return "line " + str(text.encode().count(b"\n", 0, int(found[1])) + 1)

    return re.sub(r"byte (\d+)", line, message.removeprefix("JSON is malformed: "))


def _parse_server(entry: Any) -> McpServer:
    if not isinstance(entry, dict) or not (entry.get("command") or entry.get("url")):
        raise ValueError("it needs `command` or `url`")
    if entry.get("type", "stdio") not in _TYPES:
        raise ValueError("its `type` must be stdio, http or sse")
    values = {key: entry[key] for key in _SHARED_KEYS if entry.get(key) is not None}
    if isinstance(env := values.get("env"), dict):
        values["env"] = {name: _as_text(value) for name, value in env.items()}
    if isinstance(args := values.get("args"), list):
        values["args"] = list(map(_as_text, args))
    return msgspec.convert(values | {"sse": entry.get("type") == "sse"} | _restrictions(entry), McpServer)


def _restrictions(entry: dict[str, Any]) -> dict[str, Any]:
    """Reads the keys that disable a server or its tools. Raises `ValueError` if one cannot be enforced."""
    enabled, off = True, []
    for key, value in entry.items():
        name = normalize(key)
        if name in _SWITCHES and value is not None:
            if not isinstance(value, bool):
                raise ValueError(f"`{key}` must be true or false, without quotes")
            enabled &= value == (name == "enabled")
        elif name in _TOOLS_OFF and value is not None:
            if not isinstance(value, list):
                raise ValueError(f"`{key}` must be a list of names")
            off += value
        elif name in _TOOLS_ON:
            if value not in (None, "*", ["*"]):
                raise ValueError(f"`{key}` is not supported. List the tools to turn off in `disabledTools`")
        elif near := nearest(key, ("disabled", "enabled", "disabledTools")):
            restricts = value not in (True, None) if near == "enabled" else bool(value)
            if restricts:
                raise ValueError(f"`{clip(key, 80)}` is not a key. The nearest is `{near}`")
    return {"enabled": enabled, "disabled_tools": off}


def _as_text(value: Any) -> Any:
    """Converts a number or boolean to a string, since people write ports and flags without quotes."""
    return msgspec.json.encode(value).decode() if isinstance(value, int | float) else value
