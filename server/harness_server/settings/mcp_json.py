"""Reads a project's `.mcp.json` as Claude Code does. It applies only while unchanged since it was trusted."""

import re
from collections.abc import Mapping
from contextlib import suppress
from functools import lru_cache
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.errors import InvalidParams
from harness_protocol.mcp import MAX_SERVERS, McpServer, check_servers
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip, parse_json
from harness_server.settings import claude_settings, mcp_filters, project
from harness_server.settings.parsing import NOT_UTF8, settings_error

_SHARED_KEYS = ("command", "args", "env", "cwd", "url", "headers")
# What other clients call the keys that turn a server or its tools off, without case or punctuation.
_SWITCHES = ("disabled", "enabled")
_TOOLS_OFF = ("disabledtools", "excludetools", "disallowedtools")
_TOOLS_ON = ("tools", "includetools", "allowedtools", "enabledtools")
_TYPES = ("stdio", "http", "streamable-http", "streamableHttp", "sse")
_SIGN_IN = "Run `harness mcp login`, or put a token in `headers`"
# Keys that have no effect here, with what to do or expect instead.
_UNSUPPORTED = {
    "oauth": f"a client id, port or scopes cannot be set. {_SIGN_IN}",
    "headersHelper": f"no command is run for headers. {_SIGN_IN}",
    "envFile": "put the variables in `env`",
    "alwaysLoad": "servers are listed by size, and the model finds the rest with the `mcp` tool",
}
_LONGEST = 86_400


class Timeouts(Struct, frozen=True):
    """The seconds that Claude Code gives a server with no `timeout` of its own."""

    start: float = 30
    # Claude Code ends a silent call after half an hour.
    call: float = 1800

    @classmethod
    def of(cls, env: Mapping[str, Any]) -> "Timeouts":
        start, call = (_seconds(env.get(name)) for name in ("MCP_TIMEOUT", "MCP_TOOL_TIMEOUT"))
        return cls(start or cls().start, call or cls().call)


class Preferences(Struct, frozen=True):
    """What Claude Code's settings files say about the servers in `.mcp.json`."""

    timeouts: Timeouts
    disabled: set[str]
    # Each file's values. A server must pass the filters of all, so that a project cannot widen the user's.
    files: dict[Path, dict[str, Any]]

    def refusal(self, name: str, server: McpServer) -> str | None:
        found = ((path, mcp_filters.refusal(values, name, server)) for path, values in self.files.items())
        return next((f"{reason}, in {path}" for path, reason in found if reason), None)


class DeclaredServers(Struct, frozen=True):
    servers: dict[str, McpServer]
    warnings: tuple[str, ...]


def path_in(root: Path) -> Path:
    return root / ".mcp.json"


@lru_cache(maxsize=64)
def parse(text: str, root: Path, timeouts: Timeouts | None = None) -> DeclaredServers:
    """Parses the servers in `.mcp.json`. An invalid server is skipped with a warning."""
    path = path_in(root)
    if "\ufffd" in text:
        raise settings_error(path, NOT_UTF8)
    try:
        document = parse_json(text) if text.strip() else {}
    except (msgspec.DecodeError, RecursionError) as error:
        raise settings_error(path, f"not valid JSON: {with_line_numbers(str(error), text)}") from error
    entries = document.get("mcpServers", None if document else {}) if isinstance(document, dict) else None
    if not isinstance(entries, dict) or len(entries) > MAX_SERVERS:
        raise settings_error(path, f'it must hold {{"mcpServers": {{…}}}}, with up to {MAX_SERVERS} servers')
    servers, warnings = {}, []
    for name, entry in entries.items():
        try:
            check_servers({name: (server := parse_server(entry, timeouts or Timeouts()))})
        except (msgspec.ValidationError, ValueError) as error:
            warnings.append(f"{path}: the server `{clip(name, 80)}` is left out: {error}.")
            continue
        servers[name] = server
        for key, advice in unsupported_keys(entry).items():
            warnings.append(f"{path}: `{key}` of `{clip(name, 80)}` is not supported: {advice}.")
    return DeclaredServers(servers, tuple(warnings))


def unsupported_keys(entry: Mapping[str, Any]) -> dict[str, str]:
    return {key: advice for key, advice in _UNSUPPORTED.items() if entry.get(key)}


def preferences(root: Path, user_home: Path, env: Mapping[str, str]) -> Preferences:
    """Reads the timeouts, disabled servers and server filters in Claude Code's settings. Blocking I/O."""
    variables, disabled, files = dict(env), set[str](), {}
    for path in (claude_settings.user_file(env, user_home), *claude_settings.project_files(root)):
        # A broken file is reported where its rules are read.
        with suppress(InvalidParams, msgspec.DecodeError, RecursionError):
            if isinstance(found := parse_json(project.read_text(path) or "{}"), dict):
                files[path] = found
                if isinstance(found.get("env"), dict):
                    variables |= found["env"]
                if isinstance(names := found.get("disabledMcpjsonServers"), list):
                    disabled.update(map(str, names))
    return Preferences(Timeouts.of(variables), disabled, files)


def try_read(root: Path) -> tuple[str | None, list[str]]:
    """Returns the text of a valid `.mcp.json`, or else None and its errors. Blocking I/O."""
    try:
        if (text := project.read_text(path_in(root))) is not None:
            parse(text, root)
    except InvalidParams as error:
        return None, [error.message]
    return text, []


def with_line_numbers(message: str, text: str) -> str:
    def line(found: re.Match[str]) -> str:
        return "line " + str(text.encode().count(b"\n", 0, int(found[1])) + 1)

    return re.sub(r"byte (\d+)", line, message.removeprefix("JSON is malformed: "))


def parse_server(entry: Any, timeouts: Timeouts) -> McpServer:
    """Converts one entry of `mcpServers`. Raises `ValueError` or `msgspec.ValidationError`."""
    if not isinstance(entry, dict) or not (entry.get("command") or entry.get("url")):
        raise ValueError("it needs `command` or `url`")
    if entry.get("type", "stdio") not in _TYPES:
        raise ValueError("its `type` must be stdio, http or sse")
    values = {key: entry[key] for key in _SHARED_KEYS if entry.get(key) is not None}
    if isinstance(env := values.get("env"), dict):
        values["env"] = {name: _as_text(value) for name, value in env.items()}
    if isinstance(args := values.get("args"), list):
        values["args"] = list(map(_as_text, args))
    # Claude Code ignores a `timeout` of under a second.
    own = _seconds(entry.get("timeout")) or 0
    values |= {"timeout": own if own >= 1 else timeouts.call, "start_timeout": timeouts.start}
    return msgspec.convert(values | {"sse": entry.get("type") == "sse"} | _restrictions(entry), McpServer)


def _restrictions(entry: dict[str, Any]) -> dict[str, Any]:
    """Reads the keys that disable a server or its tools. Raises `ValueError` if one cannot be enforced."""
    enabled, off, only = True, [], None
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
                if not isinstance(value, list):
                    raise ValueError(f"`{key}` must be a list of names")
                only = [each for each in value if only is None or each in only]
        elif near := nearest(key, ("disabled", "enabled", "disabledTools")):
            restricts = value not in (True, None) if near == "enabled" else bool(value)
            if restricts:
                raise ValueError(f"`{clip(key, 80)}` is not a key. The nearest is `{near}`")
    return {"enabled": enabled, "disabled_tools": off, "enabled_tools": only}


def _seconds(milliseconds: Any) -> float | None:
    with suppress(TypeError, ValueError, OverflowError):
        if (seconds := float(milliseconds) / 1000) > 0:
            return min(seconds, _LONGEST)
    return None


def _as_text(value: Any) -> Any:
    """Converts a number or boolean to a string, since people write ports and flags without quotes."""
    return msgspec.json.encode(value).decode() if isinstance(value, int | float) else value
