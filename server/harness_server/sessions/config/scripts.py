"""Finds the scripts that a session's hooks and MCP servers run."""

from contextlib import suppress

from msgspec.structs import replace

from harness_protocol.errors import HarnessError
from harness_server.agent.script_watch import ReadScripts
from harness_server.agent.unsandboxed import hook_references
from harness_server.mcp.launch import LaunchConfig
from harness_server.mcp.server import scripts_of
from harness_server.providers import catalog
from harness_server.script_trust.script import ScriptFile
from harness_server.sessions.config import hooks, mcp_servers
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services


async def find(services: Services, log: SessionLog, config: SessionConfig) -> ReadScripts | None:
    """Returns a reader of hooks' and MCP servers' scripts. A bare session runs none, but can edit them."""
    settings = services.settings.last_good()
    commands = [hook.command for hook in settings.hooks]
    launches: list[LaunchConfig] = []
    # Whatever fails here fails for the hooks and servers too, and is reported there.
    with suppress(HarnessError):
        theirs = await hooks.load_project_hooks(services, config.project, config.env.values)
        commands += (each.hook.command for each in theirs)
        scope = replace(mcp_servers.scope_of(services, log), bare=False)
        entries = (await mcp_servers.gather(services, scope))[0].values()
        launches += (entry.launch for entry in entries if entry.launch and entry.launch.argv)
    if not commands and not launches:
        return None
    env = config.env.for_commands(services.daemon_env, catalog.key_variables(settings))

    def read() -> list[ScriptFile]:
        references = (hook_references(command, config.root, env) for command in commands)
        of_hooks = (script for each in references for script in each.scripts)
        return [*of_hooks, *(each for launch in launches for each in scripts_of(launch))]

    return read
