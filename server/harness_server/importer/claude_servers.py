"""Plans the import of the MCP servers in `~/.claude.json`. Its account data is not taken."""

import os
import re
from collections.abc import Mapping
from typing import Any

import msgspec
from msgspec.structs import replace

from harness_protocol.mcp import McpServer
from harness_server.common.variables import REFERENCE
from harness_server.importer import mcp_servers
from harness_server.importer.plan import Source
from harness_server.permissions.mcp_names import server_name
from harness_server.settings import mcp_filters, mcp_json


def add(source: Source, settings: Source, rest: dict[str, Any], env: dict[str, str]) -> set[str]:
    """Adds the user's and each project's servers, given the other keys and the `env` of `settings`.

    Returns the names that mean another server in Harness, to which Claude Code's allow rules must not pass.
    """
    timeouts, displaced = mcp_json.Timeouts.of({**source.plan.env, **env}), set()
    for name in ("MCP_TIMEOUT", "MCP_TOOL_TIMEOUT"):
        if env.pop(name, None):
            settings.report(
                "setting", f"env.{name}", "as_is", "for .mcp.json, and for the servers that are brought"
            )
    for name in settings.take(rest, "disabledMcpjsonServers", list[str]) or ():
        settings.report("mcp", name, "as_is", "it is off in every .mcp.json")
    filters = {key: rest.pop(key) for key in mcp_filters.KEYS if key in rest}
    for key in filters:
        settings.report("mcp", key, "as_is", "for .mcp.json, and for the servers that are brought")
    values = source.table()
    projects = source.take(values, "projects", dict[str, dict[str, Any]]) or {}
    for project, table in ((None, values), *projects.items()):
        entries = source.take(table, "mcpServers", dict[str, Any]) or {}
        off = [
            name
            for key in ("disabledMcpServers", "disabledMcpjsonServers")
            for name in source.take(table, key, list[str]) or ()
        ]
        if project and not (os.path.isabs(project) and os.path.isdir(project)):
            for name in entries:
                source.leave_out("mcp", f"{name} in {project}", "that folder does not exist")
            continue
        for name, entry in entries.items():
            shown = mcp_servers.label(source, name, project)
            try:
                server = _with_variables(mcp_json.parse_server(entry, timeouts), env)
            except (msgspec.ValidationError, ValueError) as error:
                source.leave_out("mcp", shown, str(error))
                continue
            if reason := mcp_filters.refusal(filters, name, server):
                source.leave_out("mcp", shown, reason)
                continue
            if not mcp_servers.add(
                source, name, replace(server, enabled=False) if name in off else server, project
            ):
                displaced.add(server_name(name))
            for key, advice in mcp_json.unsupported_keys(entry).items():
                source.leave_out("mcp", f"`{key}` of {shown}", advice)
        # Connectors and plugins' servers are listed too, and do not exist here.
        for name in dict.fromkeys(off):
            if name not in entries and not name.startswith(("claude.ai ", "plugin:")):
                mcp_servers.turn_off(source, name, project)
    own = source.plan.own.settings.mcp
    theirs = {server_name(item.name) for item in source.plan.items if item.kind == "mcp"}
    return displaced | {server_name(name) for name, each in own.items() if each.command or each.url} - theirs


def _with_variables(server: McpServer, env: Mapping[str, str]) -> McpServer:
    """Fills in the variables that Claude Code's settings define, which a session here does not have."""

    def value(found: re.Match[str]) -> str:
        return (
            found[0] if found[1].startswith(("ANTHROPIC_", "CLAUDE_CODE_")) else env.get(found[1], found[0])
        )

    def fill(item: Any) -> Any:
        if isinstance(item, dict):
            return {key: fill(each) for key, each in item.items()}
        if isinstance(item, list | tuple):
            return list(map(fill, item))
        return REFERENCE.sub(value, item) if isinstance(item, str) else item

    return msgspec.convert(fill(msgspec.to_builtins(server)), McpServer)
