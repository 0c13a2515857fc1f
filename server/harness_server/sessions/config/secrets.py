"""Gathers the secrets that a session redacts: variables, MCP credentials and the project's secret files."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.mcp import McpServer
from harness_server.mcp.launch import configured_values
from harness_server.providers import catalog
from harness_server.redaction import Redactor
from harness_server.sessions.environment import Environment
from harness_server.sessions.services import Services
from harness_server.settings.schema import Settings
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import StoredEnv


class SessionSecrets:
    """Builds one session's redactor. `roots` are the project's root and its worktree's, if it has one."""

    def __init__(self, services: Services, top_session_id: str, roots: Iterable[Path]) -> None:
        self._services, self._top_session_id = services, top_session_id
        state = services.home.state
        self._files = [services.secret_files.for_root(root, state) for root in dict.fromkeys(roots)]
        self._redactor: tuple[object, Redactor] | None = None
        self._added: Sequence[Path] = ()

    @property
    def _env(self) -> Environment:
        return self._services.environments[self._top_session_id]

    def _client_servers(self) -> Iterable[McpServer]:
        return self._services.mcp.supplied.get(self._top_session_id, {}).values()

    def search_ahead(self) -> None:
        """Starts a project's first search for secret files, so that it is done by the first message."""
        for files in self._files:
            if not files.search_has_begun:
                asyncio.get_running_loop().run_in_executor(None, files.refresh)

    def begin_work(self, stored: StoredEnv) -> list[Record]:
        """Returns a record of the fingerprints that the session's log lacks, if there are any."""
        env, settings = self._env, self._services.settings.last_good()
        listed = [*settings.secrets.variables, *catalog.key_variables(settings)]
        env.remember({name: env.values[name] for name in listed if name in env.values}, listed)
        env.remember(configured_values(self._client_servers()), listed)
        logged = stored.fingerprints
        if all(set(each) <= set(logged.get(name, ())) for name, each in env.fingerprints.items()):
            return []
        return [Record(ev.SessionConfigured(None), md.SessionConfigured(env=env.stored()))]

    def pause_reason(self) -> str | None:
        settings = self._services.settings.last_good()
        # Commands never get providers' keys, so none can be in their output.
        names = self._env.unrecognizable(settings.secrets.variables) - catalog.key_variables(settings)
        if not names:
            return None
        return (
            f"The daemon restarted, and cannot hide the values of {', '.join(sorted(names))} in this older "
            f"session's output. Run `harness attach {self._top_session_id}` in a shell that has them."
        )

    def redactor(self, settings: Settings, added: Sequence[Path] | None = None) -> Redactor:
        """Returns the redactor, rebuilt if its inputs or `added` folders changed. Does blocking I/O."""
        env, secrets = self._env, settings.secrets
        per_project = (server for each in settings.projects.values() for server in each.mcp.values())
        servers = [*settings.mcp.values(), *per_project, *self._client_servers()]
        own = self._services.own_secrets(settings, env.values)
        if added is not None:
            self._added = added
        inputs = env.values, env.fingerprints, servers, own, secrets, self._added
        if self._redactor is None or self._redactor[0] != inputs:
            given = configured_values(servers)
            named = given | {name: f"{value}\n{given.get(name, '')}" for name, value in env.values.items()}
            find, state = self._services.secret_files.for_root, self._services.home.state
            files = [*self._files, *(find(folder, state) for folder in self._added)]
            built = Redactor(named, own, secrets.variables, secrets.patterns, env.fingerprints, files)
            self._redactor = inputs, built
        redactor = self._redactor[1]
        redactor.refresh()
        return redactor
