"""Handlers for listing MCP servers, switching them on and off, and signing in to them."""

import asyncio
import json
from contextlib import suppress
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict, InvalidParams, NotFound
from harness_protocol.mcp import McpHealth, McpList, McpLogin, McpServer, McpTool
from harness_server.api.caller import Caller, handles
from harness_server.common.text import clean, clip
from harness_server.mcp import config
from harness_server.mcp.config import ServerEntry
from harness_server.mcp.launch import LaunchConfig
from harness_server.mcp.listing import summary
from harness_server.mcp.tools import update_listing
from harness_server.permissions import mcp_names
from harness_server.processes.stdio import Unreachable
from harness_server.sessions.config import mcp_servers
from harness_server.sessions.config.mcp_servers import McpScope
from harness_server.sessions.environment import Environment, checked
from harness_server.settings.schema import Settings

_NOT_IN_SESSION = "This session began without MCP servers. Start a new one to use these."


@handles(m.MCP_LIST)
async def list_servers(caller: Caller, params: p.ListMcp) -> McpList:
    scope = await _scope(caller, params)
    entries, warnings = await mcp_servers.gather(caller.services, scope)
    if scope.project and not params.server:
        warnings += await asyncio.to_thread(mcp_servers.not_imported, Path(scope.project), entries)
    shown = [_named(entries, params.server)] if params.server else list(entries.values())
    if shown and params.session_id and not (await caller.sessions.get(params.session_id)).has_mcp:
        warnings.append(_NOT_IN_SESSION)
    healths = await asyncio.gather(*(_health(caller, each, bool(params.server)) for each in shown))
    return McpList(healths, [clean(warning) for warning in warnings])


async def _health(caller: Caller, entry: ServerEntry, in_detail: bool) -> McpHealth:
    known = entry.name, entry.source, clean(await asyncio.to_thread(config.shown_target, entry.config))
    if not entry.trusted:
        return McpHealth(*known, "untrusted", "It does not run until `harness trust` accepts it.")
    if not entry.launch:
        return McpHealth(*known, "failed" if entry.enabled else "off", entry.problem)
    await update_listing(server := caller.services.mcp.server(entry.launch))
    if in_detail and server.status == "starting":
        # A first `npx` takes longer than the brief wait. `start_timeout` bounds this one.
        with suppress(Unreachable):
            await server.ready()
    tools = tuple(
        McpTool(name, entry.is_tool_enabled(name), summary(tool) if in_detail else None)
        for name, tool in (server.listing.tools.items() if server.listing else ())
    )
    status = "starting" if server.status == "stopped" else server.status
    return McpHealth(*known, status, server.problem, tools)


@handles(m.MCP_SWITCH)
async def switch(caller: Caller, params: p.SwitchMcp) -> r.Done:
    services = caller.services
    scope = await _scope(caller, params)
    entry = _named((await mcp_servers.gather(services, scope))[0], params.server)
    tables = await asyncio.to_thread(_own_tables, services.settings.load().settings, scope, entry.name)
    # A switch goes where the server is defined. Turning on clears it from all of the user's tables.
    defining = [table for table, own in tables.items() if own.command or own.url]
    chosen = list(tables) if params.enabled else defining[-1:] or [next(iter(tables))]
    if not params.tool:
        change: dict[str, object] = {
            f"{table}.enabled": None if params.enabled else False for table in chosen
        }
    else:
        tool = config.full_name(entry.name, params.tool)
        if params.enabled and not entry.is_tool_listed(tool):
            raise Conflict(f"The server's `enabled_tools` does not list {params.tool}. Add it there.")
        if not params.enabled and entry.launch:
            await update_listing(server := services.mcp.server(entry.launch))
            if server.status == "ready" and server.listing and tool not in server.listing.tools:
                raise NotFound(
                    f"There is no {tool}.", cli_advice=f"`harness mcp list {entry.name}` shows its tools."
                )
        change = {}
        for table in chosen:
            off = [
                each for each in tables[table].disabled_tools if config.full_name(entry.name, each) != tool
            ]
            change[f"{table}.disabled_tools"] = [*off, *([] if params.enabled else [params.tool])] or None
    await asyncio.to_thread(services.settings.change, change)
    after = _named((await _gather(caller, params))[0], params.server)
    if params.enabled and not (after.is_tool_enabled(tool) if params.tool else after.enabled):
        raise Conflict(
            "The project, the client or a setting of Claude Code's turns it off as well. Change it there."
        )
    return r.Done()


def _own_tables(settings: Settings, scope: McpScope, server: str) -> dict[str, McpServer]:
    """Finds the user's tables for a server, by dotted key. The first, for all projects, may not exist yet."""
    general = settings.mcp
    if server not in map(mcp_names.server_name, general):
        general = {server: McpServer()}
    groups = {"mcp": general}
    groups |= {
        f"projects.{_quoted(key)}.mcp": settings.projects[key].mcp for key in scope.project_keys(settings)
    }
    return {
        f"{prefix}.{_quoted(name)}": own
        for prefix, servers in groups.items()
        for name, own in servers.items()
        if mcp_names.server_name(name) == server
    }


def _quoted(key: str) -> str:
    return json.dumps(key, ensure_ascii=False)


@handles(m.MCP_LOGIN)
async def log_in(caller: Caller, params: p.LoginMcp) -> McpLogin:
    return await caller.services.mcp.begin_login(await _http_config(caller, params), params.redirect_uri)


@handles(m.MCP_AUTHORIZE)
async def authorize(caller: Caller, params: p.AuthorizeMcp) -> r.Done:
    await caller.services.mcp.finish_login(params.login_id, params.address)
    return r.Done()


@handles(m.MCP_LOGOUT)
async def log_out(caller: Caller, params: p.NamedMcp) -> r.Done:
    await caller.services.mcp.log_out(await _http_config(caller, params))
    return r.Done()


async def _gather(caller: Caller, params: p.McpPlace) -> tuple[dict[str, ServerEntry], list[str]]:
    return await mcp_servers.gather(caller.services, await _scope(caller, params))


async def _scope(caller: Caller, params: p.McpPlace) -> McpScope:
    services = caller.services
    settings = services.settings.load().settings
    if params.session_id:
        if params.folder or params.env:
            raise InvalidParams("Give `session_id`, or else `folder` and perhaps `env`.")
        return (await caller.sessions.get(params.session_id)).mcp_scope()
    place = await asyncio.to_thread(services.locate, params.folder, settings.instructions)
    root = str(place.root) if place.root else None
    return McpScope(place, root, Environment(checked(params.env or {})), {})


def _named(entries: dict[str, ServerEntry], name: str) -> ServerEntry:
    if not (entry := entries.get(mcp_names.server_name(name))):
        names = ", ".join(entries) or "none"
        raise NotFound(f"There is no MCP server {clip(name, 80)} here. There are: {names}.")
    return entry


async def _http_config(caller: Caller, params: p.NamedMcp) -> LaunchConfig:
    entry = _named((await _gather(caller, params))[0], params.server)
    if not entry.config.url:
        raise InvalidParams(f"{entry.name} is a command, and takes no sign-in. Give it its keys in `env`.")
    if not entry.launch:
        raise InvalidParams(entry.problem or f"{entry.name} is off or not trusted. `harness mcp` says which.")
    return entry.launch
