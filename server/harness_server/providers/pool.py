"""The providers' entry point: opens a model client by its `provider/model` name."""

import asyncio
from collections.abc import Mapping

from harness_protocol.errors import InvalidParams
from harness_protocol.values import ModelInfo, Profile
from harness_server.providers.adaptations import Adaptation
from harness_server.providers.catalog import Provider, resolve
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.limits import choose_limits
from harness_server.providers.model import Model, Sleep
from harness_server.providers.model_info import CapabilityCache, ModelCapabilities, listing
from harness_server.providers.pricing import ModelPricing, TableRow, load_row
from harness_server.providers.profiles import choose_profile
from harness_server.providers.transcript import TranscriptCache
from harness_server.providers.transport import Transport
from harness_server.providers.wire_format import Target
from harness_server.settings.schema import ModelSettings, ProviderSettings, Settings


class ProviderPool:
    """Opens model clients, and holds the connections and caches that all sessions share.

    `sleep` waits between retries. `lookup_wait` is how long a model's first step waits for its capabilities.
    """

    def __init__(self, *, sleep: Sleep = asyncio.sleep, lookup_wait: float = 1.5) -> None:
        self._sleep = sleep
        self._transport = Transport()
        self._capabilities = CapabilityCache(lookup_wait)
        self._table_rows: dict[tuple[str, str], TableRow] = {}
        self._transcripts = TranscriptCache()
        self._adaptations: dict[tuple[Provider, str], list[Adaptation]] = {}

    async def open(
        self,
        model: str,
        settings: Settings,
        key: str | None,
        env: Mapping[str, str],
        *,
        effort: str | None,
        cache_key: str,
    ) -> Model:
        """Returns the client for a model, cheaply enough for every step.

        `env` has the variables for the provider's headers. `cache_key` is the session's.
        """
        name, _, model_id = model.partition("/")
        if not model_id:
            raise InvalidParams(
                f'"{model}" is not a model. Write it as provider/model, such as "ollama/qwen3".',
                kind="bad_setting",
            )
        provider = resolve(name, settings)
        endpoint = Endpoint(self._transport, provider, key, env)
        shared = settings.providers.get(name) or ProviderSettings()
        own = _settings_of(model_id, shared)
        # The HTTP client is built first, or the lookup's short wait would be spent on imports.
        await self._transport.prepare(provider.base_url)
        info = await self._capabilities.get(endpoint, model_id)

        row = await self._table_row(provider, model_id, own, info)
        target = Target(
            provider,
            model_id,
            info,
            choose_limits(provider, model_id, own, info, row, effort),
            images=info.images is not False if own.images is None else own.images,
            effort=effort,
            cache_key=cache_key,
            profile=own.profile or choose_profile(model_id, info.parameters),
        )
        pricing = ModelPricing(own.prices, info.prices, row)
        learned = self._adaptations.setdefault((provider, model_id), [])
        return Model(target, pricing, endpoint, shared, self._transcripts, self._sleep, learned)

    async def profile_of(
        self, provider: Provider, model_id: str, settings: Settings, key: str | None, env: Mapping[str, str]
    ) -> Profile:
        """Returns a model's profile for a new session. Only self-hosted servers report sizes."""
        own = _settings_of(model_id, settings.providers.get(provider.name) or ProviderSettings())
        if own.profile or not provider.self_hosted:
            return own.profile or choose_profile(model_id, None)
        await self._transport.prepare(provider.base_url)
        info = await self._capabilities.get(Endpoint(self._transport, provider, key, env), model_id)
        return choose_profile(model_id, info.parameters)

    async def list_models(
        self, provider: Provider, settings: Settings, key: str | None, env: Mapping[str, str]
    ) -> list[ModelInfo]:
        """Lists a provider's models with no cache or retry, so it also tests the address and the key."""
        shared = settings.providers.get(provider.name) or ProviderSettings()
        models = await listing(Endpoint(self._transport, provider, key, env))
        return [
            ModelInfo(f"{provider.name}/{name}", _settings_of(name, shared).context_window or info.window)
            for name, info in models.items()
        ]

    async def close(self) -> None:
        await self._capabilities.close()
        await self._transport.close()

    async def _table_row(
        self, provider: Provider, model_id: str, own: ModelSettings, info: ModelCapabilities
    ) -> TableRow:
        """Looks a model up in the price table, which is slow to load, unless it has nothing to add."""
        priced = info.prices or provider.reports_cost
        if not provider.price_table or (priced and info.window) or (own.prices and own.context_window):
            return TableRow()
        if (entry := (provider.price_table, model_id)) not in self._table_rows:
            self._table_rows[entry] = await asyncio.to_thread(load_row, *entry)
        return self._table_rows[entry]


def _settings_of(model_id: str, shared: ProviderSettings) -> ModelSettings:
    own = shared.models.get(model_id) or shared
    return ModelSettings(
        own.context_window or shared.context_window,
        own.max_output_tokens or shared.max_output_tokens,
        own.prices or shared.prices,
        shared.images if own.images is None else own.images,
        own.profile or shared.profile,
    )
