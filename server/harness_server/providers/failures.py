"""Classifies a model server's errors: whether to retry, and what message the user gets."""

import contextlib
import re
import time
from collections.abc import Iterable, Mapping
from email.utils import parsedate_to_datetime

import msgspec

from harness_server.common.text import clip, parse_json
from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import ProviderError
from harness_server.providers.lenient_json import Json, amount, count, dig, mapping, mappings, string

_OVERFLOW = re.compile(
    r"context_length_exceeded|exceed_context_size|prompt is too long|input is too long|input token count"
    r"|maximum (context|prompt) length|exceeds? (the )?(available |model's )?context|maximum model length",
    re.IGNORECASE,
)
_NO_FUNDS = re.compile(r"insufficient_quota|spend_limit_reached")
_BAD_KEY = re.compile(r"api key not valid|valid api key|invalid_api_key", re.IGNORECASE)
_STALE_THINKING = re.compile(r"signature|encrypted.content|thinking.{0,40}block", re.IGNORECASE)
_ABOUT_IMAGES = re.compile(r"image|\bvision|multimodal", re.IGNORECASE)

# An error inside a stream has only a name, which this maps to an HTTP status.
_STATUS_BY_NAME = {
    "invalid_request_error": 400,
    "invalid_prompt": 400,
    "authentication_error": 401,
    "billing_error": 402,
    "permission_error": 403,
    "not_found_error": 404,
    "request_too_large": 413,
    "rate_limit_error": 429,
    "rate_limit_exceeded": 429,
}


class TransientError(ProviderError):
    """A model request failed, but a retry may work. `retry_after` is the server's wait, in seconds."""

    def __init__(self, cause: str, advice: str, *, kind: str, retry_after: float | None = None) -> None:
        super().__init__(f"{cause} {advice}", kind=kind)
        self.cause = cause
        self.retry_after = retry_after


class StaleThinkingError(ProviderError):
    """The server no longer accepts the signed or encrypted reasoning that it once sent."""

    kind = "bad_request"


class ErrorFactory:
    """Turns one provider's failed requests into errors with advice, removing secrets from quoted text."""

    def __init__(self, provider: Provider, secrets: Iterable[str]) -> None:
        self._provider = provider
        # Longest first, since one secret may contain another.
        self._secrets = sorted(filter(None, secrets), key=len, reverse=True)

    def unreachable(self, detail: str) -> TransientError:
        provider = self._provider
        where = "that this is its address" if provider.unsaved else f"base_url under {provider.section}"
        return TransientError(
            f"Could not reach {provider.name} at {provider.address} ({self._quote(detail)}).",
            f"Check that the server is up, and {where}.",
            kind="unreachable",
        )

    def idle(self, seconds: float) -> TransientError:
        return TransientError(
            f"{self._provider.name} sent no content for {seconds:g} s.",
            f"If the model is just slow, raise idle_timeout under {self._provider.section}.",
            kind="unreachable",
        )

    def broken(self, detail: str) -> TransientError:
        return TransientError(
            f"The reply from {self._provider.name} was unusable ({self._quote(detail)}).",
            f"Try again; if it keeps happening, check api and base_url under {self._provider.section}.",
            kind="bad_stream",
        )

    def from_response(self, status: int, headers: Mapping[str, str], text: str) -> ProviderError:
        try:
            body = parse_json(text)
        except (msgspec.DecodeError, RecursionError):
            body = {"message": re.sub(r"<[^<>]*>", " ", text)}
        # Gemini wraps its error in a list.
        return self._classify(status, headers, next(iter(mappings(body)), mapping(body)))

    def from_event(self, event: Json) -> ProviderError:
        """Builds the error for an error event inside a stream that began with status 200."""
        error = mapping(event.get("error")) or event
        status = count(error.get("code"))
        if not 400 <= status < 600:
            names = (string(error.get("code")), string(error.get("type")))
            status = next((_STATUS_BY_NAME[name] for name in names if name in _STATUS_BY_NAME), 500)
        return self._classify(status, {}, event)

    def _classify(self, status: int, headers: Mapping[str, str], body: Json) -> ProviderError:
        provider, name = self._provider, self._provider.name
        error = mapping(body.get("error")) or body
        words = (error.get("message"), error.get("error"), error.get("detail"), dig(error, "metadata", "raw"))
        codes = (error.get("type"), error.get("code"), dig(error, "details", "error_code"))
        message = " ".join(filter(None, map(string, words)))
        clues = " ".join([message, *map(string, codes)])
        detail = self._quote(f"{status}: {message}" if message.strip() else f"status {status}")

        if _NO_FUNDS.search(clues) or status == 402:
            return ProviderError(
                f"The {name} account is out of credit or over its spending limit ({detail}). "
                "Add credit or choose another model.",
                kind="rate_limited",
            )
        if status == 413 or (status != 429 and _OVERFLOW.search(clues)):
            return ProviderError(
                f"The conversation is too long for the model ({detail}). Compact it or start a new session.",
                kind="context_overflow",
            )
        if status in (401, 403) or _BAD_KEY.search(clues):
            variable = provider.api_key_env
            fix = f"correct {variable}" if variable else f"set api_key_env under {provider.section}"
            return ProviderError(
                f"{name} refused access ({detail}). Run `harness login`, or {fix}.", kind="unauthorized"
            )
        images = bool(_ABOUT_IMAGES.search(message))
        # llama.cpp answers an image that the model cannot take with a 500.
        retryable = status in (408, 409, 429) or (status >= 500 and not images)
        if headers.get("x-should-retry", "true" if retryable else "false") == "true":
            return TransientError(
                f"{name} is limiting requests ({detail})." if status == 429 else f"{name} failed ({detail}).",
                "Try again later, or choose another model.",
                kind="rate_limited" if status == 429 else "unreachable",
                retry_after=_retry_after(headers),
            )
        refused = f"{name} refused the request ({detail})."
        if status == 400 and _STALE_THINKING.search(clues):
            return StaleThinkingError(f"{refused} Compact the conversation or start a new session.")
        if images:
            advice = f"If the model takes no images, set images = false under {provider.section}."
        elif provider.unsaved:
            advice = f"Check the address, {provider.address}. Most end in /v1."
        elif status < 400 or status in (404, 405):
            advice = f"Check the model's name, and api and base_url under {provider.section}."
        else:
            advice = f"Check the model's name, the effort and {provider.section}."
        return ProviderError(f"{refused} {advice}", kind="rate_limited" if status == 429 else "bad_request")

    def _quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return clip(" ".join(text.split()), 400).rstrip(".")


def _retry_after(headers: Mapping[str, str]) -> float | None:
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    value = headers.get("retry-after", "")
    with contextlib.suppress(ValueError, OverflowError):
        return max(0, parsedate_to_datetime(value).timestamp() - time.time())
    return amount(value)
