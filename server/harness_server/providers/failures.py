"""Classifies a model server's errors: whether to retry, and what message the user gets."""

import re
from collections.abc import Iterable, Mapping

import msgspec

from harness_server.common.text import clip, parse_json
from harness_server.providers import error_wordings as wordings
from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import ProviderError, UnavailableError
from harness_server.providers.lenient_json import Json, count, dig, json_text, mapping, mappings, string
from harness_server.providers.waits import TransientError, named_wait

# How much of an error's text is matched against the wordings, on the event loop.
MAX_CLUES = 4000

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
    "overloaded_error": 529,
}


class RefusedError(ProviderError):
    """The server refused a request as it is. `clues` has its words, by which a change may be found.

    `allowance` is the tokens allowed in a minute, if this request alone has more.
    """

    def __init__(self, cause: str, advice: str, *, kind: str, clues: str, allowance: int = 0) -> None:
        super().__init__(f"{cause} {advice}", kind=kind)
        self.cause = cause
        self.clues = clues
        self.allowance = allowance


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

    def aborted(self, reason: str) -> TransientError:
        return TransientError(
            f"{self._provider.name} gave up on the reply ({self._quote(reason or 'no reason given')}).",
            "Try again later, or choose another model.",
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
            other = (
                400 if any(name.startswith(("invalid_", "unsupported_", "image_")) for name in names) else 500
            )
            status = next((_STATUS_BY_NAME[name] for name in names if name in _STATUS_BY_NAME), other)
        return self._classify(status, {}, event)

    def _classify(self, status: int, headers: Mapping[str, str], body: Json) -> ProviderError:
        name, error = self._provider.name, mapping(body.get("error")) or body
        message = _message(error)
        codes = (error.get("type"), error.get("code"), dig(error, "details", "error_code"))
        parameter = f"'{error['param']}'" if string(error.get("param")) else ""
        words = wordings.ECHO.split(message, maxsplit=1)[0][-MAX_CLUES:]
        clues = " ".join([words, *(string(code)[:100] for code in codes), parameter[:100]])
        detail = self._quote(f"{status}: {message}" if message.strip() else f"status {status}")

        if wordings.NO_CREDIT.search(clues) or status == 402:
            return ProviderError(
                f"The {name} account is out of credit or over its spending limit ({detail}). "
                "Add credit or choose another model.",
                kind="rate_limited",
            )
        limited = status == 429 or (
            status in (400, 403, 413, 500) and bool(wordings.RATE_LIMIT.search(clues))
        )
        if limited and (hopeless := self._beyond_waiting(error, clues, detail)):
            return hopeless
        if not limited and (refusal := self._known_refusal(status, clues, detail)):
            return refusal
        # llama.cpp answers an image that the model cannot take with a 500.
        failed = status in (408, 409) or status > 500 or (status == 500 and not wordings.IMAGES.search(clues))
        failed |= bool(wordings.BAD_GENERATION.search(clues))
        if headers.get("x-should-retry", "true" if limited or failed else "false") == "true":
            overloaded = status in (503, 529) or bool(wordings.OVERLOADED.search(clues))
            # At a hosted provider a gateway's error is an outage. Elsewhere the server behind it may be off.
            overloaded |= status in (502, 504) and not self._provider.self_hosted
            state = "is limiting requests" if limited else "is unavailable" if overloaded else "failed"
            return TransientError(
                f"{name} {state} ({detail}).",
                "Try again later, or choose another model.",
                kind="rate_limited" if limited else "unreachable",
                retry_after=named_wait(headers, error, clues),
                busy=limited or overloaded,
            )
        return RefusedError(
            f"{name} refused the request ({detail}).",
            "Try again later, or choose another model." if limited else self._advice(status, clues),
            kind="rate_limited" if limited else "bad_request",
            clues=clues,
        )

    def _beyond_waiting(self, error: Json, clues: str, detail: str) -> ProviderError | None:
        """Builds the error for a rate limit that a wait of minutes does not lift."""
        name, advice = self._provider.name, "Raise the account's limits, or choose another model."
        if (sizes := wordings.OVER_ALLOWANCE.search(clues)) and int(sizes[2]) > int(sizes[1]):
            cause = f"The request is larger than {name}'s rate limit allows in a minute ({detail})."
            return RefusedError(cause, advice, kind="rate_limited", clues=clues, allowance=int(sizes[1]))
        if wordings.NO_QUOTA.search(clues):
            message = f"The {name} account has no quota for this model ({detail}). {advice}"
            return ProviderError(message, kind="rate_limited")
        if wordings.DAILY_QUOTA.search(json_text(error.get("details"))):
            message = (
                f"Today's quota at {name} is used up ({detail}). Resume tomorrow, or choose another model."
            )
            return UnavailableError(message, kind="rate_limited")
        return None

    def _known_refusal(self, status: int, clues: str, detail: str) -> ProviderError | None:
        """Builds the error for a full window, a content policy or a refused key, whatever the status."""
        provider, name = self._provider, self._provider.name
        too_many_tokens = wordings.OVERFLOW.search(clues) and not wordings.OTHER_LIMIT.search(clues)
        if status == 413 or too_many_tokens or wordings.TOO_MANY_BYTES.search(clues):
            cause = f"The conversation is too long for the model ({detail})."
            return RefusedError(
                cause, "Compact it or start a new session.", kind="context_overflow", clues=clues
            )
        if status not in (401, 503, 529) and wordings.POLICY.search(clues):
            return ProviderError(
                f"{name} refused the request under its content policy ({detail}). "
                "Rewind to before what it objects to, or choose another model.",
                kind="refused",
            )
        if wordings.REGION.search(clues):
            advice = "It does not serve this region. Choose another provider."
        elif status == 403 and wordings.NO_ACCESS_TO_MODEL.search(clues):
            return ProviderError(
                f"{name} refused access ({detail}). The key may not use this model. Choose another.",
                cli_advice="`harness models` lists them.",
                kind="unauthorized",
            )
        elif status in (401, 403) or wordings.BAD_KEY.search(clues):
            variable = provider.api_key_env
            fix = f"correct {variable}" if variable else f"set api_key_env under {provider.section}"
            advice = f"Run `harness login`, or {fix}."
        else:
            return None
        return ProviderError(f"{name} refused access ({detail}). {advice}", kind="unauthorized")

    def _advice(self, status: int, clues: str) -> str:
        provider = self._provider
        if wordings.NO_TOOLS.search(clues):
            return "Harness needs tool calls. Turn them on in the server, or choose a model that has them."
        if wordings.STALE_THINKING.search(clues):
            return "Compact the conversation or start a new session."
        if wordings.TEXT_ONLY.search(clues):
            return f"If the model takes no images, set images = false under {provider.section}."
        if provider.unsaved:
            return f"Check the address, {provider.address}. Most end in /v1."
        if status < 400 or status in (404, 405):
            return f"Check the model's name, and api and base_url under {provider.section}."
        if wordings.UNKNOWN_MODEL.search(clues):
            return "Check the model's name: `/model` and `harness models` list them."
        return f"If that names a setting, change it under {provider.section}. Or try another model."

    def _quote(self, text: str) -> str:
        for secret in self._secrets:
            text = text.replace(secret, "[key]")
        return clip(" ".join(text.split()), 400).rstrip(".")


def _message(error: Json) -> str:
    """Joins an error's texts. A server that validates with Pydantic lists fields, as Mistral and vLLM do."""
    texts = (error.get("message"), error.get("error"), error.get("detail"), dig(error, "metadata", "raw"))
    fields = [
        f"{'.'.join(map(str, each['loc']))}: {string(each.get('msg'))}"
        for each in mappings(error.get("detail") or dig(error, "message", "detail"))
        if isinstance(each.get("loc"), list)
    ]
    return " ".join([*filter(None, map(string, texts)), *fields])
