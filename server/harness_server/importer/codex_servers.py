"""Plans the import of the `mcp_servers` in a Codex config.toml."""

from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol.mcp import McpServer
from harness_server.common.spelling import nearest
from harness_server.common.variables import REFERENCE
from harness_server.importer import mcp_servers
from harness_server.importer.plan import Source
from harness_server.permissions.mcp_names import server_name, tool_name

_OAUTH = "`harness mcp login` registers a client of its own, with the server's scopes"
_REASONS = {
    **dict.fromkeys(("scopes", "oauth", "oauth_resource"), _OAUTH),
    "required": "a server that fails gives a warning, and the session goes on",
    "bearer_token": "Codex refuses it too. Use `bearer_token_env_var`",
}
_LONGEST = 86_400


class _Variable(Struct):
    name: str


class _Tool(Struct):
    approval_mode: str | None = None


class _Server(Struct):
    command: str | None = None
    args: tuple[str, ...] = ()
    env: dict[str, str] = {}
    env_vars: list[str | _Variable] = []
    cwd: str | None = None
    url: str | None = None
    bearer_token_env_var: str | None = None
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    startup_timeout_sec: float | None = None
    startup_timeout_ms: float | None = None
    tool_timeout_sec: float | None = None
    enabled: bool = True
    enabled_tools: tuple[str, ...] | None = None
    disabled_tools: tuple[str, ...] = ()
    default_tools_approval_mode: str | None = None
    tools: dict[str, _Tool] = {}


def add(source: Source, values: dict[str, Any], project: str | None = None) -> None:
    for name, entry in (source.take(values, "mcp_servers", dict[str, Any]) or {}).items():
        shown = mcp_servers.label(source, name, project)
        try:
            theirs = msgspec.convert(entry, _Server)
            unknown = [key for key in entry if key not in _Server.__struct_fields__]
            server = _convert(theirs, unknown)
        except (msgspec.ValidationError, ValueError) as error:
            source.leave_out("mcp", shown, str(error))
            continue
        if project and not (server.command or server.url or server.enabled):
            mcp_servers.turn_off(source, name, project)
        elif not (server.command or server.url):
            source.leave_out("mcp", shown, "it needs `command` or `url`")
        elif mcp_servers.add(source, name, server, project):
            _add_approvals(source, name, theirs, project)
            for key in unknown:
                source.leave_out("mcp", f"`{key}` of {shown}", _REASONS.get(key, "Harness has no such key"))


def optional_headers(variables: dict[str, str]) -> dict[str, str]:
    """Converts `env_http_headers`, each of which is sent only if its variable has a value."""
    return {header: f"${{{name}:-}}" for header, name in variables.items()}


def _convert(theirs: _Server, unknown: list[str]) -> McpServer:
    for key in unknown:
        if "environment" in key:
            raise ValueError(f"it has `{key}`, and Harness starts servers only on this machine")
        if near := nearest(key, ("enabled", "disabled", "enabled_tools", "disabled_tools")):
            raise ValueError(
                f"`{key}` is not a key of Codex's, and may be meant to restrict as `{near}` does"
            )
    from_env = optional_headers(theirs.env_http_headers)
    if theirs.bearer_token_env_var:
        from_env["Authorization"] = f"Bearer ${{{theirs.bearer_token_env_var}}}"
    # Codex expands nothing, so `${VAR}` in its file is plain text.
    written = (theirs.command, *theirs.args, *theirs.env.values(), theirs.cwd, theirs.url)
    is_literal = any(REFERENCE.search(each or "") for each in (*written, *theirs.http_headers.values()))
    if is_literal and from_env:
        raise ValueError("Codex sends its `${…}` as it is written, which Harness would expand. Remove that")
    start = theirs.startup_timeout_sec or (theirs.startup_timeout_ms or 0) / 1000
    seconds = {"start_timeout": start, "timeout": theirs.tool_timeout_sec}
    variables = [each if isinstance(each, str) else each.name for each in theirs.env_vars]
    kept = ("command", "args", "env", "cwd", "url", "enabled", "enabled_tools", "disabled_tools")
    fields = {key: getattr(theirs, key) for key in kept}
    fields |= {key: min(value, _LONGEST) for key, value in seconds.items() if value}
    fields |= {"headers": theirs.http_headers | from_env, "expand": not is_literal}
    # Codex gives a command only basic variables and those named.
    return msgspec.convert(fields | {"env_vars": variables if theirs.command else None}, McpServer)


def _add_approvals(source: Source, name: str, theirs: _Server, project: str | None) -> None:
    server, default = server_name(name), theirs.default_tools_approval_mode
    modes = {tool_name(server, tool): each.approval_mode for tool, each in theirs.tools.items()}
    # An allow rule has no exceptions, so a tool that may ask gets a rule of its own.
    if default == "approve":
        modes = {tool: "prompt" if mode not in (None, "approve") else mode for tool, mode in modes.items()}
    # An ask rule for the server would override its approved tools, and its calls ask anyway.
    if default == "approve" or (default == "prompt" and "approve" not in modes.values()):
        modes[f"mcp__{server}"] = default
    for rule, mode in modes.items():
        if mode in ("approve", "prompt") and project:
            source.leave_out("rule", f"{mode} {rule}", "a rule would hold in every project, so its calls ask")
        elif mode in ("approve", "prompt"):
            source.add_rule("allow" if mode == "approve" else "ask", rule)
