"""Adds an imported MCP server to the plan, whichever agent it comes from."""

import shlex
from typing import Any

import msgspec

from harness_protocol.mcp import McpServer
from harness_server.importer.plan import Source
from harness_server.mcp.launch import configured_values, required_variables
from harness_server.permissions.mcp_names import server_name
from harness_server.providers.catalog import key_variables
from harness_server.redaction.command_lines import address
from harness_server.settings.validate import Key, dotted


def add(source: Source, name: str, server: McpServer, project: str | None = None) -> bool:
    """Adds a server for all projects or for one. Returns whether the name will mean this server."""
    plan, shown = source.plan, label(source, name, project)
    plan.seen += configured_values([server]).items()
    key, table = key_of(source, name, project), msgspec.json.decode(msgspec.json.encode(server))
    current = plan.lookup(key) or {}
    if any(current.get(each) for each in ("command", "url")):
        same = all(current.get(each) == table.get(each) for each in ("command", "args", "url"))
        if key in plan.values:
            source.leave_out("mcp", shown, "the other agent's server of that name is brought instead")
        elif same:
            source.report("mcp", shown, "present", _describe(server))
        else:
            source.leave_out("mcp", shown, f"`{dotted(key)}` is another server, which is kept")
        return same
    if problem := source.problem(key, table):
        source.leave_out("mcp", shown, problem)
        return False
    _merge(source, key, current, table)
    source.report("mcp", shown, "new", _describe(server) + _missing_variables(source, server))
    return True


def turn_off(source: Source, name: str, project: str | None = None) -> None:
    key = key_of(source, name, project)
    source.set("mcp", label(source, name, project), (*key, "enabled"), False, "turned off")


def key_of(source: Source, name: str, project: str | None) -> Key:
    """Returns the server's key in config.toml, where a name may be spelled with other punctuation."""
    table: Key = ("projects", project, "mcp") if project else ("mcp",)
    taken = [
        *(source.plan.lookup(table) or ()),
        *(key[-1] for key in source.plan.values if key[:-1] == table),
    ]
    return (*table, next((each for each in taken if server_name(each) == server_name(name)), name))


def label(source: Source, name: str, project: str | None) -> str:
    return f"{name} in {source.plan.label(source.path / project)}" if project else name


def _merge(source: Source, key: Key, current: dict[str, Any], table: dict[str, Any]) -> None:
    """Adds a server's keys to the user's table, which may already turn it or some of its tools off."""
    if not current:
        source.plan.values[key] = table
        return
    for name, value in table.items():
        if name == "disabled_tools" and name in current:
            if missing := [each for each in value if each not in current[name]]:
                source.plan.additions[(*key, name)] = missing
        elif name not in current:
            source.plan.values[(*key, name)] = value


def _describe(server: McpServer) -> str:
    words = [address(each) if "://" in each else each for each in (server.command or "", *server.args)]
    facts = [f"connects to {address(server.url)}" if server.url else f"runs {shlex.join(words)}"]
    if names := [*server.env, *(server.env_vars or ()), *server.headers]:
        facts.append(f"with {', '.join(names)}")
    if server.enabled_tools is not None:
        facts.append(f"only the tools {', '.join(server.enabled_tools) or '(none)'}")
    if server.disabled_tools:
        facts.append(f"without {', '.join(server.disabled_tools)}")
    return "; ".join(facts if server.enabled else [*facts, "turned off"])


def _missing_variables(source: Source, server: McpServer) -> str:
    keys, needed = key_variables(source.plan.own.settings), required_variables(server)
    if withheld := [name for name in (*needed, *(server.env_vars or ())) if name in keys]:
        return f". No server gets {withheld[0]}, a provider's key: map a variable of another name in `env`"
    unset = [name for name in needed if name not in (*source.plan.env, "CLAUDE_PROJECT_DIR")]
    return f". Export {', '.join(unset)} before it starts" if unset else ""
