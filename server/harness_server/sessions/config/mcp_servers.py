"""Gathers the MCP servers that apply to a session, and gives it their tools."""

import asyncio
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.mcp import McpServer
from harness_protocol.params import CreateSession
from harness_server.common.text import clean, clip
from harness_server.instructions.place import Place
from harness_server.mcp import config, exposure
from harness_server.mcp.config import ConfigLayer, ServerEntry
from harness_server.mcp.launch import required_variables
from harness_server.mcp.server import Server
from harness_server.mcp.tool_filter import ToolFilter, is_mcp
from harness_server.mcp.tools import McpTools
from harness_server.permissions import mcp_names
from harness_server.providers import catalog
from harness_server.providers.conversation import ToolSpec
from harness_server.sessions.environment import Environment
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.settings import mcp_json, project
from harness_server.settings.parsing import parse_toml
from harness_server.settings.schema import Settings
from harness_server.store.records import Record
from harness_server.store.values import Origin


class McpScope(Struct, frozen=True):
    """The inputs that decide a session's MCP servers. A `bare` scope has only its client's servers."""

    # Where servers start, and the root whose files and trust count. They differ in a worktree.
    place: Place
    project: str | None
    env: Environment
    supplied: Mapping[str, McpServer]
    bare: bool = False

    def project_keys(self, settings: Settings) -> list[str]:
        """Lists the user's `[projects."PATH"]` tables that apply. Blocking I/O."""
        folder, root = self.place.folder, self.place.root
        if not (self.project and folder and root):
            return []
        within = folder.relative_to(root) if folder.is_relative_to(root) else Path()
        return config.project_keys(settings, Path(self.project), within)


def scope_of(services: Services, log: SessionLog) -> McpScope:
    state, top_session_id = log.state, log.state.parent_id or log.info.session_id
    return McpScope(
        services.place(state.folder, state.root),
        state.project,
        services.environments[top_session_id],
        services.mcp.supplied.get(top_session_id, {}),
        state.bare or state.restrictions.confined,
    )


async def gather(services: Services, scope: McpScope) -> tuple[dict[str, ServerEntry], list[str]]:
    """Returns a scope's MCP servers by name, and warnings about the project's `.mcp.json`."""
    if scope.bare and not scope.supplied:
        return {}, []
    root, trusted = scope.project and Path(scope.project), services.trusted
    texts = (await trusted(root), await trusted(mcp_json.path_in(root))) if root else (None, None)
    return await asyncio.to_thread(_gather, services, scope, *texts)


async def offered(
    services: Services,
    params: CreateSession,
    place: Place,
    root: str | None,
    env: Environment,
    origin: Origin | None,
) -> tuple[list[ToolSpec], list[str]]:
    """Starts a new session's MCP servers, and returns their tools and any warnings."""
    if not (choice := ToolFilter.of(params.tools, origin)).named:
        return [], []
    supplied = services.mcp.supplied.get(origin.parent_id) if origin else params.mcp_servers
    bare = params.bare or bool(params.restrictions and params.restrictions.confined)
    entries, warnings = await gather(services, McpScope(place, root, env, supplied or {}, bare))
    entries = {n: e for n, e in entries.items() if e.enabled and e.trusted and choice.has_server(n)}
    servers = {name: services.mcp.server(each.launch) for name, each in entries.items() if each.launch}
    await asyncio.gather(*map(_start, servers.values()))
    known = {
        name: exposure.usable_tools(entry, server.listing, choice)
        if (server := servers.get(name)) and server.listing
        else None
        for name, entry in entries.items()
    }
    for name in () if origin else choice.named:
        _validate_tool_name(name, known, servers)
    instructions = {name: server.listing.instructions for name, server in servers.items() if server.listing}
    return await asyncio.to_thread(exposure.specs, known, choice, instructions) if known else [], warnings


def tools_for(services: Services, log: SessionLog, listed: Sequence[str]) -> McpTools | None:
    """Returns a session's MCP tools, or None if it began with no servers."""
    if not any(map(is_mcp, listed)):
        return None

    async def entries() -> dict[str, ServerEntry]:
        return (await gather(services, scope_of(services, log)))[0]

    async def warn(problem: str) -> None:
        # The session may have been deleted meanwhile.
        with suppress(HarnessError):
            await log.write([Record(ev.Warned(clean(problem), kind="mcp_server"))], sync=False)

    spill = services.spill(log.info.session_id)
    return McpTools(services.mcp, log.state.mcp_choice, entries, warn, spill)


def not_imported(root: Path, known: Collection[str]) -> list[str]:
    """Warns of the servers in a project's Codex settings that sessions lack. Blocking I/O."""
    path, servers = root / ".codex/config.toml", None
    with suppress(InvalidParams):
        servers = parse_toml(project.read_text(path) or "", path).get("mcp_servers")
    names = servers if isinstance(servers, dict) else ()
    if missing := ", ".join(name for name in names if mcp_names.server_name(name) not in known):
        return [f"{path} is not read. `harness import` brings its servers: {clip(missing, 200)}."]
    return []


async def _start(server: Server) -> None:
    await server.load_cached_listing()
    server.start()
    if not server.listing:
        await server.wait_briefly()


def _validate_tool_name(
    name: str, known: Mapping[str, Mapping[str, object] | None], servers: Mapping[str, Server]
) -> None:
    given, rest = mcp_names.split(name)
    if not name.startswith(mcp_names.PREFIX) or given == "*":
        return
    if (server := mcp_names.server_name(given)) not in known:
        raise InvalidParams(
            f"`tools` names {name}, but no such MCP server is on here. `harness mcp` lists them."
        )
    is_exact = rest and "*" not in rest and server in servers and servers[server].listing_is_current
    if is_exact and mcp_names.tool_name(server, rest) not in (known[server] or ()):
        raise InvalidParams(
            f"`tools` names {name}, which is off or does not exist. See `harness mcp list {server}`."
        )


def _gather(
    services: Services, scope: McpScope, trusted_config: str | None, trusted_json: str | None
) -> tuple[dict[str, ServerEntry], list[str]]:
    settings, place = services.settings.last_good(), scope.place
    folder = place.folder or Path.home()
    keys = catalog.key_variables(settings)
    env = scope.env.for_commands(services.daemon_env, keys)
    env["CLAUDE_PROJECT_DIR"] = str(place.root or folder)
    warnings: list[str] = []
    layers = [] if scope.bare else [ConfigLayer("settings", settings.mcp, folder)]
    if scope.project and place.root and not scope.bare:
        root = Path(scope.project)
        text, warnings = mcp_json.try_read(root)
        if text is not None:
            chosen = mcp_json.preferences(root, place.user_home, env)
            declared = mcp_json.parse(text, root, chosen.timeouts)
            refused = {
                name: why for name, each in declared.servers.items() if (why := chosen.refusal(name, each))
            }
            warnings += (f"The MCP server {name} is off: {why}." for name, why in refused.items())
            servers = {
                name: replace(server, enabled=False) if name in chosen.disabled or name in refused else server
                for name, server in declared.servers.items()
            }
            layers.append(ConfigLayer("project", servers, place.root, text == trusted_json, claude_code=True))
            if text == trusted_json:
                warnings += (*declared.warnings, *_unset_warnings(servers, env.keys() | keys))
            elif declared.servers or declared.warnings:
                warnings.append(project.untrusted_warning(mcp_json.path_in(root), trusted_json))
        # Errors in the project's settings are reported when the session is created.
        with suppress(InvalidParams):
            if (text := project.read(root, services.home.config)) is not None:
                servers = project.parse(text, root).settings.mcp
                layers.append(ConfigLayer("project", servers, place.root, text == trusted_config))
        for key in scope.project_keys(settings):
            below = Path(key).expanduser().resolve().relative_to(root)
            layers.append(ConfigLayer("settings", settings.projects[key].mcp, place.root / below))
    layers.append(ConfigLayer("client", scope.supplied, folder))
    return config.resolve_servers(layers, env, keys), warnings


def _unset_warnings(servers: Mapping[str, McpServer], known: Collection[str]) -> list[str]:
    return [
        f"The MCP server {name} gets ${{{variable}}} as it is written, since that variable is not set. "
        "Export it where you start Harness."
        for name, server in servers.items()
        for variable in required_variables(server)
        if server.enabled and variable not in known
    ]
