"""Chooses a model's usable context window and its output limit, from what is known of the model."""

from msgspec import Struct

from harness_server.providers.catalog import Provider
from harness_server.providers.model_info import ModelCapabilities
from harness_server.providers.pricing import TableRow
from harness_server.settings.schema import ModelSettings

# Anthropic's format requires `max_tokens`, and thinking counts towards it.
DEFAULT_MAX_TOKENS = 32_000
_MAX_TOKENS_BY_EFFORT = {"high": 64_000, "xhigh": 128_000, "max": 128_000}
# Every current Claude model can write this much.
_SAFE_MAX_TOKENS = 64_000
# OpenAI's listed windows include room that only the reply may use. This maps each to its cap on input.
_OPENAI_INPUT_CAPS = {400_000: 272_000, 1_050_000: 922_000}
_OPENAI_MODELS = ("gpt-", "chat-latest", "codex-")


class ModelLimits(Struct, frozen=True):
    # The tokens that a conversation may use, which can be fewer than the model's whole window.
    window: int | None = None
    # Tells the user why `window` is less than the whole.
    window_note: str | None = None
    max_output_tokens: int | None = None
    # The part of `window` that a reply of the greatest length would take.
    reply_room: int = 0
    # The size of request above which every token costs more.
    price_tier: int | None = None


def choose_limits(
    provider: Provider,
    model_id: str,
    own: ModelSettings,
    info: ModelCapabilities,
    row: TableRow,
    effort: str | None,
) -> ModelLimits:
    whole = window = own.context_window or info.window or row.window
    tier, note = info.price_tier or row.price_tier, None
    if not own.context_window:
        from_openai = model_id.rpartition("/")[2].startswith(_OPENAI_MODELS)
        if from_openai and whole in _OPENAI_INPUT_CAPS:
            window = _OPENAI_INPUT_CAPS[whole]
            note = f"The model's input is capped at {window:,} of its {whole:,} tokens."
        if tier and (window is None or tier < window):
            more = f"up to {window:,}" if window else "more"
            way = f"To use {more}, set context_window under {provider.section}."
            note = f"The price rises above {tier:,} tokens. {way}"
            window = tier
    output = own.max_output_tokens or _default_output_limit(provider, info, whole, effort)
    beyond = whole - window if whole and window else 0
    return ModelLimits(window, note, output, max(0, (output or 0) - beyond), tier)


def _default_output_limit(
    provider: Provider, info: ModelCapabilities, window: int | None, effort: str | None
) -> int | None:
    """Picks `max_tokens` for Anthropic's format, which requires it, leaving most of the window free."""
    if provider.api != "anthropic":
        return None
    wanted = _MAX_TOKENS_BY_EFFORT.get(effort or "", DEFAULT_MAX_TOKENS)
    return min(filter(None, (wanted, info.max_output_tokens or _SAFE_MAX_TOKENS, window and window // 4)))
