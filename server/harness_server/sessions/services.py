"""The stores, pools and watchers that all of a daemon's sessions share."""

import asyncio
import os
from collections import defaultdict
from collections.abc import Mapping
from contextlib import AsyncExitStack, closing
from functools import partial
from pathlib import Path
from weakref import WeakValueDictionary

from harness_protocol.errors import InvalidParams
from harness_protocol.home import Home
from harness_server.agent.checkpoints.comparison import Comparisons
from harness_server.common.text import clean
from harness_server.instructions.place import Place, find_root
from harness_server.mcp.pool import ServerPool
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox import SessionSandbox
from harness_server.project_secrets import ProjectSecretsCache
from harness_server.providers import catalog, headers
from harness_server.providers.catalog import Provider
from harness_server.providers.pool import ProviderPool
from harness_server.script_trust.trust import ScriptTrust
from harness_server.sessions.broadcast import Broadcaster
from harness_server.sessions.environment import Environment
from harness_server.sessions.job_tables import JobTables
from harness_server.sessions.login_path import LoginPath
from harness_server.settings.file import SettingsFile
from harness_server.settings.keys import Key, Keys
from harness_server.settings.schema import InstructionSettings, Settings
from harness_server.store.database import Database
from harness_server.store.store import Store
from harness_server.store.values import Checkout
from harness_server.tools.client_tools import ClientTools
from harness_server.workspace.checkpoints import Checkpoints, Limits
from harness_server.workspace.editors import Editors
from harness_server.workspace.watcher import Watcher
from harness_server.workspace.worktrees import Worktree, Worktrees

_bad_folder = partial(InvalidParams, kind="bad_folder")


class Services:
    def __init__(
        self, home: Home, socket: Path, token: str, env: Mapping[str, str], stack: AsyncExitStack
    ) -> None:
        """Opens the services in `home`, whose links must be resolved. Leaving `stack` closes them."""
        self.home = home
        self.socket = socket
        self.token = token
        self.daemon_env = env
        self.store = Store(stack.enter_context(closing(Database(home.database))))
        self.broadcaster = Broadcaster(self.store)
        self.settings = SettingsFile(home.config)
        self.keys = Keys(home.state / "keys.json", env)
        self.reaper = stack.enter_context(closing(Reaper()))
        self.login_path = LoginPath(self.reaper, env)
        self.providers = ProviderPool()
        self.watcher = Watcher()
        self.checkpoints = Checkpoints(
            home.state / "checkpoints", self._checkpoint_limits, self.watcher.inotify
        )
        self.worktrees = Worktrees(home)
        # By checkout. Held from the planning of a merge with one of its worktrees until it is written.
        self.merge_locks: defaultdict[Path, asyncio.Lock] = defaultdict(asyncio.Lock)
        self.script_trust = ScriptTrust(home.state / "scripts")
        self.mcp = ServerPool(home.state / "mcp", self.reaper, self.script_trust)
        self.comparisons = Comparisons()
        self.client_tools = ClientTools()
        self.editors = Editors()
        # Environments are kept here because they must outlast the unloading of an idle session.
        self.environments: dict[str, Environment] = {}
        # By top-level session, whose subagents share it.
        self.sandboxes: WeakValueDictionary[str, SessionSandbox] = WeakValueDictionary()
        self.jobs = JobTables()
        # The TCP ports that the daemon listens on, which no sandboxed command may reach.
        self.ports: set[int] = set()
        self.secret_files = ProjectSecretsCache(self.watcher.inotify)
        for service in (self.providers, self.watcher, self.mcp):
            stack.push_async_callback(service.close)

    def _checkpoint_limits(self) -> Limits:
        return Limits(max_bytes=self.settings.last_good().checkpoints.max_mb * 1_000_000)

    async def trusted(self, path: Path) -> str | None:
        """Returns the text that the user trusted for a project root's settings, or for an `.mcp.json`."""
        return await self.store.grant_store.trusted(str(path))

    def worktree(self, checkout: Checkout) -> Worktree:
        return self.worktrees.at(Path(checkout.path), Path(checkout.origin))

    def spill(self, session_id: str) -> Path:
        return self.home.state / "spill" / session_id

    def temp(self, session_id: str) -> Path:
        return self.home.state / "tmp" / session_id

    def pipes(self, session_id: str) -> Path:
        """The folder for hooks' input and output. No sandbox sees it, so no command can answer for a hook."""
        return self.home.state / "pipes" / session_id

    def intents(self, session_id: str) -> Path:
        """The folder for the intents of a session's unfinished undos and accepts."""
        return self.home.state / "intents" / session_id

    def scratch(self, session_id: str) -> Path:
        return self.home.path / "scratch" / session_id

    def place(self, folder: str | None, root: str | None) -> Place:
        if not folder:
            return Place(None, None, self.home.path, Path.home())
        return Place(Path(folder), Path(root or folder), self.home.path, Path.home())

    def locate(self, folder: str | None, settings: InstructionSettings) -> Place:
        """Validates a folder that a client named, and finds its project's root. Does blocking I/O."""
        if folder is None:
            return self.place(None, None)
        if not os.path.isabs(folder) or "\0" in folder:
            raise _bad_folder(f"`folder` must be an absolute path, and {folder!r} is not.")
        if not os.path.isdir(folder):
            raise _bad_folder(
                f"{folder} is not a folder on the daemon's machine. Check it.",
                cli_advice="With --url, give --folder.",
            )
        real = os.path.realpath(folder)
        if clean(real) != real:
            raise _bad_folder(f"The real path of {folder} is not UTF-8. Rename it.")
        return self.place(real, str(find_root(Path(real), settings.root_markers)))

    def key(self, provider: Provider, client_env: Mapping[str, str]) -> Key | None:
        return self.keys.find(provider.name, provider.base_url, provider.api_key_env, client_env)

    def provider_env(self, client_env: Mapping[str, str]) -> Mapping[str, str]:
        """Returns the variables that a provider's headers may name. The client's win, as with keys."""
        return {**self.daemon_env, **client_env}

    def own_secrets(self, settings: Settings, client_env: Mapping[str, str]) -> list[str]:
        """Returns the daemon's token and the providers' keys, for redaction. Does blocking I/O."""
        names = sorted(catalog.key_variables(settings))
        keys = [env[name] for env in (client_env, self.daemon_env) for name in names if env.get(name)]
        for own in settings.providers.values():
            keys += headers.written_secrets(own.headers.items(), own.base_url or "")
        return [self.token, *keys, *self.keys.saved_values()]

    def default_model(self, settings: Settings, client_env: Mapping[str, str]) -> str | None:
        """Returns the configured model, or else the default model of the first provider with a key."""
        if settings.model:
            return settings.model
        for name in catalog.BUILT_IN:
            provider = catalog.describe(name, settings)
            if provider.default_model and self.key(provider, client_env):
                return f"{name}/{provider.default_model}"
        return None


def provider_of(model: str, settings: Settings) -> Provider:
    name, _, model_id = model.partition("/")
    if not name or not model_id:
        raise InvalidParams(
            f'"{model}" is not a model\'s name. Write provider/model.',
            cli_advice="`harness models` lists them.",
            kind="bad_model",
        )
    return catalog.resolve(name, settings)


def no_model() -> InvalidParams:
    return InvalidParams(
        "No model is set. Run `harness login` to choose one, or `harness tour` to try Harness without.",
        kind="no_model",
    )
