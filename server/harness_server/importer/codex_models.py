"""Plans the import of the model and the `model_providers` in Codex's config.toml."""

import re
from typing import Any
from urllib.parse import urlencode

import msgspec
from msgspec import Struct

from harness_server.common.variables import REFERENCE
from harness_server.importer import models
from harness_server.importer.codex_servers import optional_headers
from harness_server.importer.plan import Source
from harness_server.providers.catalog import BUILT_IN

_SIGN_INS = ("experimental_bearer_token", "auth", "aws")
_NOT_COPIED = "no sign-in is copied or fetched. Run `harness login {}`"
_DESCRIPTIVE = ("name", "env_key_instructions")


class _Provider(Struct):
    base_url: str = BUILT_IN["openai"].base_url
    env_key: str | None = None
    wire_api: str = "responses"
    query_params: dict[str, str] = {}
    http_headers: dict[str, str] = {}
    env_http_headers: dict[str, str] = {}
    request_max_retries: int | None = None
    stream_idle_timeout_ms: int | None = None
    requires_openai_auth: bool = False


def add(source: Source, values: dict[str, Any]) -> None:
    entries = source.take(values, "model_providers", dict[str, dict[str, Any]]) or {}
    if url := source.take(values, "openai_base_url", str):
        entries.setdefault("openai", {"base_url": url, "requires_openai_auth": True})
    # Harness's name for each of Codex's providers, or None for one that is left out.
    names: dict[str, str | None] = {name: name for name in ("openai", "ollama", "lmstudio")}
    names |= {name: _add_provider(source, name, entry) for name, entry in entries.items()}
    provider = names.get(theirs := source.take(values, "model_provider", str) or "openai")
    model, has_model = source.take(values, "model", str), False
    if model and provider:
        has_model = models.choose(source, provider, model)
    elif model:
        source.leave_out("model", model, f"its provider {theirs} is not brought")
    elif theirs != "openai":
        source.leave_out("model", "model_provider", "no `model` goes with it. Choose one with /model")
    effort = source.take(values, name := "model_reasoning_effort", str)
    models.set_effort(source, name, effort, has_model=has_model)
    window = source.take(values, name := "model_context_window", int)
    if window and model and provider:
        source.set("model", name, ("providers", provider, "models", model, "context_window"), window)
    elif window:
        source.leave_out("model", name, "it is for a model that is not brought")


def _add_provider(source: Source, label: str, entry: dict[str, Any]) -> str | None:
    try:
        theirs = msgspec.convert(entry, _Provider)
    except msgspec.ValidationError as error:
        source.leave_out("model", label, f"it is not as documented ({error})")
        return None
    if any(map(REFERENCE.search, theirs.http_headers.values())):
        source.leave_out(
            "model", label, "Codex sends a header's `${…}` as it is written, which Harness expands"
        )
        return None
    name = re.sub(r"[\s/]", "-", label)
    variable = theirs.env_key or ("OPENAI_API_KEY" if theirs.requires_openai_auth else None)
    query = f"?{urlencode(theirs.query_params)}" if theirs.query_params else ""
    table: dict[str, Any] = {
        "base_url": theirs.base_url.rstrip("/") + query,
        "api": theirs.wire_api,
        "api_key_env": variable,
        "headers": theirs.http_headers | optional_headers(theirs.env_http_headers),
        "retries": theirs.request_max_retries,
        "idle_timeout": theirs.stream_idle_timeout_ms / 1000 if theirs.stream_idle_timeout_ms else None,
    }
    preset = BUILT_IN.get(name)
    if preset and (preset.base_url, preset.api_key_env, {}) == (
        table["base_url"],
        variable,
        table["headers"],
    ):
        source.report("model", label, "as_is", "Harness has that provider built in")
        return name
    # Under a built-in provider's name, the server would get that provider's key and sessions.
    name = f"codex-{name}" if preset else name
    if not variable and entry.keys() & _SIGN_INS:
        table["api_key_env"] = re.sub(r"\W", "_", name).upper() + "_API_KEY"
    if not models.add_provider(source, label, name, table):
        return None
    for key in entry:
        if key not in (*_Provider.__struct_fields__, *_DESCRIPTIVE):
            reason = _NOT_COPIED.format(name) if key in _SIGN_INS else "Harness has no such key"
            source.leave_out("model", f"`{key}` of {label}", reason)
    return name
