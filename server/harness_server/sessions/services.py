"""What all of a daemon's sessions share."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from pathlib import Path

from harness_protocol.errors import InvalidParams
from harness_protocol.home import Home
from harness_server.providers import catalog
from harness_server.providers.catalog import Provider
from harness_server.providers.pool import Providers
from harness_server.sessions.environment import Environment
from harness_server.sessions.feeds import Feeds
from harness_server.settings.file import SettingsFile
from harness_server.settings.keys import Key, Keys
from harness_server.settings.schema import Settings
from harness_server.store.store import Store
from harness_server.workspace.reaper import Reaper


@dataclass(frozen=True)
class Services:
    # With its links resolved.
    home: Home
    daemon_env: Mapping[str, str]
    store: Store
    feeds: Feeds
    settings: SettingsFile
    keys: Keys
    providers: Providers
    reaper: Reaper
    # Kept here because they must outlast the unloading of an idle session.
    environments: dict[str, Environment] = field(default_factory=dict)

    def spill(self, session_id: str) -> Path:
        return self.home.state / "spill" / session_id

    def scratch(self, session_id: str) -> Path:
        return self.home.path / "scratch" / session_id

    def key(self, provider: Provider, client_env: Mapping[str, str]) -> Key | None:
        return self.keys.find(provider.name, provider.api_key_env, client_env)

    def default_model(self, settings: Settings, client_env: Mapping[str, str]) -> str | None:
        """The model that is set, or else that of the first provider with a key."""
        if settings.model:
            return settings.model
        for name in catalog.BUILT_IN:
            provider = catalog.resolve(name, settings)
            if provider.default_model and self.key(provider, client_env):
                return f"{name}/{provider.default_model}"
        return None


def provider_of(model: str, settings: Settings) -> Provider:
    name, _, model_id = model.partition("/")
    if not name or not model_id:
        raise InvalidParams(
            f'"{model}" is not a model\'s name. Write provider/model; `harness models` lists them.',
            kind="bad_model",
        )
    return catalog.resolve(name, settings)


def no_model() -> InvalidParams:
    return InvalidParams(
        "No model is set. Run `harness login` to choose one, or `harness tour` to try Harness without.",
        kind="no_model",
    )
