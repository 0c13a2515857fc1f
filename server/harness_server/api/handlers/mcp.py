"""Handlers for listing MCP servers, switching them on and off, and signing in to them."""

import asyncio
import json
from contextlib import suppress

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict, InvalidParams, NotFound
from harness_protocol.mcp import McpHealth, McpList, McpLogin, McpTool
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

_NOT_IN_SESSION = "This session began without MCP servers. Start a new one to use these."


@handles(m.MCP_LIST)
async def list_servers(caller: Caller, params: p.ListMcp) -> McpList:
    entries, warnings = await _gather(caller, params)
    shown = [_named(entries, params.server)] if params.server else list(entries.values())
    if shown and params.session_id and not (await caller.sessions.get(params.session_id)).has_mcp:
        warnings.append(_NOT_IN_SESSION)
    healths = await asyncio.gather(*(_health(caller, each, bool(params.server)) for each in shown))
    return McpList(healths, [clean(warning) for warning in warnings])


async def _health(caller: Caller, entry: ServerEntry, in_detail: bool) -> McpHealth:
    known = entry.name, entry.source, clean(config.target(entry.config))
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
    entry = _named((await _gather(caller, params))[0], params.server)
    own = services.settings.load().settings.mcp
    key = next((name for name in own if mcp_names.server_name(name) == entry.name), entry.name)
    table = f"mcp.{json.dumps(key, ensure_ascii=False)}"
    if not params.tool:
        change: dict[str, object] = {f"{table}.enabled": None if params.enabled else False}
    else:
        tool = config.full_name(entry.name, params.tool)
        if not params.enabled and entry.launch:
            await update_listing(server := services.mcp.server(entry.launch))
            if server.status == "ready" and server.listing and tool not in server.listing.tools:
                raise NotFound(f"There is no {tool}. `harness mcp list {entry.name}` shows its tools.")
        before = own[key].disabled_tools if key in own else ()
        off = [each for each in before if config.full_name(entry.name, each) != tool]
        change = {f"{table}.disabled_tools": [*off, *([] if params.enabled else [params.tool])] or None}
    await asyncio.to_thread(services.settings.change, change)
    after = _named((await _gather(caller, params))[0], params.server)
    if params.enabled and not (after.is_tool_enabled(tool) if params.tool else after.enabled):
        raise Conflict("The project or the client turns it off as well. Change it there.")
    return r.Done()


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
    services = caller.services
    settings = services.settings.load().settings
    if params.session_id:
        if params.folder or params.env:
            raise InvalidParams("Give `session_id`, or else `folder` and perhaps `env`.")
        scope = (await caller.sessions.get(params.session_id)).mcp_scope()
    else:
        place = await asyncio.to_thread(services.locate, params.folder, settings.instructions)
        root = str(place.root) if place.root else None
        scope = McpScope(place, root, Environment(checked(params.env or {})), {})
    return await mcp_servers.gather(services, scope)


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
