"""What a live endpoint says about its models."""

import asyncio
import time

from msgspec import Struct, structs

from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import ProviderError
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.lenient_json import Json, amount, count, dig, mapping, mappings, string
from harness_server.settings.schema import Prices

FRESH_SECONDS = 300
# Ollama tells a window only once the model is loaded, so an answer without one is soon asked for again.
RETRY_SECONDS = 15


class Facts(Struct, frozen=True):
    """None means that the endpoint did not say. `thinking` and `efforts` hold Anthropic's names."""

    window: int | None = None
    max_output_tokens: int | None = None
    prices: Prices | None = None
    images: bool | None = None
    thinking: frozenset[str] | None = None
    efforts: frozenset[str] | None = None


class _Lookup(Struct):
    task: asyncio.Task[None] | None = None
    facts: Facts = Facts()
    wait_until: float = 0
    stale_at: float = 0


class FactCache:
    """Asks in the background. Only a model's first lookup is waited for, and for `patience` seconds."""

    def __init__(self, patience: float) -> None:
        self._patience = patience
        self._lookups: dict[tuple[Provider, str], _Lookup] = {}

    async def about(self, endpoint: Endpoint, model_id: str) -> Facts:
        now = time.monotonic()
        first = _Lookup(wait_until=now + self._patience)
        lookup = self._lookups.setdefault((endpoint.provider, model_id), first)
        if lookup.task is None and now >= lookup.stale_at:
            lookup.task = asyncio.create_task(self._refresh(lookup, endpoint, model_id))
        if lookup.task and now < lookup.wait_until:
            await asyncio.wait([lookup.task], timeout=lookup.wait_until - now)
        return lookup.facts

    async def close(self) -> None:
        tasks = [lookup.task for lookup in self._lookups.values() if lookup.task]
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)

    async def _refresh(self, lookup: _Lookup, endpoint: Endpoint, model_id: str) -> None:
        try:
            facts = await _look_up(endpoint, model_id)
            if facts.window or not lookup.facts.window:
                lookup.facts = facts
            hopeful = endpoint.provider.self_hosted or facts == Facts()
            soon = hopeful and not facts.window
            lookup.stale_at = time.monotonic() + (RETRY_SECONDS if soon else FRESH_SECONDS)
        finally:
            lookup.task = None


async def listing(endpoint: Endpoint) -> dict[str, Facts]:
    """Every model that the endpoint offers, by id."""
    # Anthropic's list comes in pages of twenty unless told otherwise.
    page = await endpoint.get("/models?limit=1000" if endpoint.provider.api == "anthropic" else "/models")
    entries = mappings(page) or mappings(dig(page, "data"))
    # Gemini lists "models/NAME" but is asked for NAME.
    prefix = "" if endpoint.provider.self_hosted else "models/"
    return {name.removeprefix(prefix): _read(entry) for entry in entries if (name := string(entry.get("id")))}


async def _look_up(endpoint: Endpoint, model_id: str) -> Facts:
    if not endpoint.provider.self_hosted:
        return await _listed(endpoint, model_id)
    facts, props, running = await asyncio.gather(
        _listed(endpoint, model_id), _own_page(endpoint, "/props"), _own_page(endpoint, "/api/ps")
    )
    # llama.cpp and Ollama tell the window that they were started with, which is the one that counts.
    windows = [dig(props, "default_generation_settings", "n_ctx")] + [
        model.get("context_length")
        for model in mappings(dig(running, "models"))
        if model.get("name") in (model_id, f"{model_id}:latest")
    ]
    vision = dig(props, "modalities", "vision")
    return structs.replace(
        facts,
        window=_first_count(*windows) or facts.window,
        images=vision if isinstance(vision, bool) else facts.images,
    )


async def _listed(endpoint: Endpoint, model_id: str) -> Facts:
    try:
        models = await listing(endpoint)
    except ProviderError:
        return Facts()
    # An alias such as claude-haiku-4-5 is listed only with its date.
    dated = [name for name in models if name[:-8] == f"{model_id}-" and name[-8:].isdigit()]
    return models.get(model_id) or models.get(max(dated, default=""), Facts())


async def _own_page(endpoint: Endpoint, path: str) -> object:
    try:
        return await endpoint.get(path, from_root=True)
    except ProviderError:
        return None


def _read(entry: Json) -> Facts:
    capabilities = mapping(entry.get("capabilities"))
    modalities = dig(entry, "architecture", "input_modalities")
    images = dig(capabilities, "image_input", "supported")
    if isinstance(modalities, list):
        images = "image" in modalities
    names = ("max_input_tokens", "max_model_len", "context_length", "context_window")
    return Facts(
        window=_first_count(*map(entry.get, names), dig(entry, "meta", "n_ctx")),
        max_output_tokens=_first_count(entry.get("max_tokens")),
        prices=_prices(mapping(entry.get("pricing"))),
        images=images if isinstance(images, bool) else None,
        thinking=_supported(dig(capabilities, "thinking", "types")),
        efforts=_supported(capabilities.get("effort")),
    )


def _first_count(*values: object) -> int | None:
    return next(filter(None, map(count, values)), None)


def _supported(options: object) -> frozenset[str] | None:
    if not isinstance(options, dict):
        return None
    return frozenset(name for name, option in options.items() if dig(option, "supported"))


def _prices(pricing: Json) -> Prices | None:
    """OpenRouter's are for one token, and -1 where they depend on the route."""

    def price(name: str) -> float | None:
        each = amount(pricing.get(name))
        return None if each is None else each * 1e6

    prompt, completion = price("prompt"), price("completion")
    if prompt is None or completion is None:
        return None
    return Prices(prompt, completion, price("input_cache_read"), price("input_cache_write"))
