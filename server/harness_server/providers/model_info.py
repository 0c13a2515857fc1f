"""Asks a provider's API for its models' context windows, prices and capabilities."""

import asyncio
import re
import time

from msgspec import Struct, structs

from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import ProviderError
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.lenient_json import Json, amount, count, dig, mapping, mappings, string
from harness_server.providers.profiles import parameters_in
from harness_server.settings.schema import Prices

FRESH_SECONDS = 300
# Ollama and LM Studio report a window only once the model is loaded, so a lookup without one is soon retried.
RETRY_SECONDS = 15


class ModelCapabilities(Struct, frozen=True):
    """A model's limits, prices and features, as its provider reports them. None means not reported.

    `thinking` and `efforts` hold Anthropic's names.
    """

    window: int | None = None
    max_output_tokens: int | None = None
    prices: Prices | None = None
    # The size of request above which the price rises.
    price_tier: int | None = None
    images: bool | None = None
    thinking: frozenset[str] | None = None
    efforts: frozenset[str] | None = None
    parameters: float | None = None


class _Lookup(Struct):
    task: asyncio.Task[None] | None = None
    info: ModelCapabilities = ModelCapabilities()
    wait_until: float = 0
    stale_at: float = 0


class CapabilityCache:
    """Caches and refreshes model capabilities. Only a first lookup is awaited, for `lookup_wait` seconds."""

    def __init__(self, lookup_wait: float) -> None:
        self._lookup_wait = lookup_wait
        self._lookups: dict[tuple[Provider, str], _Lookup] = {}

    async def get(self, endpoint: Endpoint, model_id: str) -> ModelCapabilities:
        now = time.monotonic()
        first = _Lookup(wait_until=now + self._lookup_wait)
        lookup = self._lookups.setdefault((endpoint.provider, model_id), first)
        if lookup.task is None and now >= lookup.stale_at:
            lookup.task = asyncio.create_task(self._refresh(lookup, endpoint, model_id))
        if lookup.task and now < lookup.wait_until:
            await asyncio.wait([lookup.task], timeout=lookup.wait_until - now)
        return lookup.info

    async def close(self) -> None:
        tasks = [lookup.task for lookup in self._lookups.values() if lookup.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _refresh(self, lookup: _Lookup, endpoint: Endpoint, model_id: str) -> None:
        try:
            info = await _look_up(endpoint, model_id)
            if info.window or not lookup.info.window:
                lookup.info = info
            may_learn_more = endpoint.provider.self_hosted or info == ModelCapabilities()
            soon = may_learn_more and not info.window
            lookup.stale_at = time.monotonic() + (RETRY_SECONDS if soon else FRESH_SECONDS)
        finally:
            lookup.task = None


async def listing(endpoint: Endpoint) -> dict[str, ModelCapabilities]:
    """Fetches every model that the provider offers, with its capabilities, by id."""
    # Anthropic's list comes in pages of twenty by default.
    page = await endpoint.get("/models?limit=1000" if endpoint.provider.api == "anthropic" else "/models")
    entries = mappings(page) or mappings(dig(page, "data"))
    # Gemini lists "models/NAME", but requests use NAME.
    prefix = "" if endpoint.provider.self_hosted else "models/"
    return {
        name.removeprefix(prefix): _parse_entry(entry)
        for entry in entries
        if (name := string(entry.get("id")))
    }


async def _look_up(endpoint: Endpoint, model_id: str) -> ModelCapabilities:
    if not endpoint.provider.self_hosted:
        return await _listed(endpoint, model_id)
    names = model_id, f"{model_id}:latest"
    info, props, running, downloaded, tags = await asyncio.gather(
        _listed(endpoint, model_id),
        _get_from_root(endpoint, "/props"),
        _get_from_root(endpoint, "/api/ps"),
        _get_from_root(endpoint, "/api/v0/models"),
        _get_from_root(endpoint, "/api/tags"),
    )
    pulled = (each for each in mappings(dig(tags, "models")) if each.get("name") in names)
    size = string(dig(next(pulled, None), "details", "parameter_size"))
    studio = next((each for each in mappings(dig(downloaded, "data")) if each.get("id") == model_id), {})
    # llama.cpp, LM Studio and Ollama report the window that a model was loaded with, which overrides the
    # listed one.
    windows = [dig(props, "default_generation_settings", "n_ctx"), studio.get("loaded_context_length")] + [
        model.get("context_length")
        for model in mappings(dig(running, "models"))
        if model.get("name") in names
    ]
    vision = {"vlm": True, "llm": False}.get(string(studio.get("type")), dig(props, "modalities", "vision"))
    return structs.replace(
        info,
        window=_first_count(*windows) or info.window,
        parameters=info.parameters or parameters_in(size),
        images=vision if isinstance(vision, bool) else info.images,
    )


async def _listed(endpoint: Endpoint, model_id: str) -> ModelCapabilities:
    try:
        models = await listing(endpoint)
    except ProviderError:
        return ModelCapabilities()
    return find_listed(models, model_id) or ModelCapabilities()


def find_listed(models: dict[str, ModelCapabilities], model_id: str) -> ModelCapabilities | None:
    """Finds a model in a provider's list, which may have it under a longer or shorter name."""
    # An alias such as claude-haiku-4-5 is listed only with its date.
    dated = [name for name in models if name[:-8] == f"{model_id}-" and name[-8:].isdigit()]
    # Ollama adds a tag to a bare name, and OpenRouter leaves out variants that only choose a route.
    others = (max(dated, default=""), f"{model_id}:latest", re.sub(r":(nitro|floor|online)$", "", model_id))
    return next((models[name] for name in (model_id, *others) if name in models), None)


async def _get_from_root(endpoint: Endpoint, path: str) -> object:
    try:
        return await endpoint.get(path, from_root=True)
    except ProviderError:
        return None


def _parse_entry(entry: Json) -> ModelCapabilities:
    capabilities = mapping(entry.get("capabilities"))
    modalities = dig(entry, "architecture", "input_modalities")
    images = capabilities.get("vision", dig(capabilities, "image_input", "supported"))
    if isinstance(modalities, list):
        images = "image" in modalities
    names = ("max_input_tokens", "max_model_len", "context_length", "context_window", "max_context_length")
    input_cap = dig(capabilities, "limits", "max_prompt_tokens")
    tiers = (count(each.get("min_prompt_tokens")) for each in mappings(dig(entry, "pricing", "overrides")))
    return ModelCapabilities(
        window=_first_count(input_cap, *map(entry.get, names), dig(entry, "meta", "n_ctx")),
        max_output_tokens=_first_count(entry.get("max_tokens")),
        prices=_prices(mapping(entry.get("pricing"))),
        price_tier=min(filter(None, tiers), default=None),
        images=images if isinstance(images, bool) else None,
        thinking=_supported(dig(capabilities, "thinking", "types")),
        efforts=_supported(capabilities.get("effort")),
        parameters=_first_count(dig(entry, "meta", "n_params")),
    )


def _first_count(*values: object) -> int | None:
    return next(filter(None, map(count, values)), None)


def _supported(options: object) -> frozenset[str] | None:
    if not isinstance(options, dict):
        return None
    return frozenset(name for name, option in options.items() if dig(option, "supported"))


def _prices(pricing: Json) -> Prices | None:
    """Converts OpenRouter's per-token prices to per million. Returns None for -1, a variable price."""

    def price(name: str) -> float | None:
        each = amount(pricing.get(name))
        return None if each is None else each * 1e6

    prompt, completion = price("prompt"), price("completion")
    if prompt is None or completion is None:
        return None
    return Prices(prompt, completion, price("input_cache_read"), price("input_cache_write"))
