"""Decides how long to wait before a failed model request is sent again, and when to stop."""

import contextlib
import random
import re
import time
from collections.abc import Mapping
from datetime import datetime
from email.utils import parsedate_to_datetime

from harness_server.common.regex import lazy_regex
from harness_server.providers.conversation import ProviderError, Retry, UnavailableError
from harness_server.providers.lenient_json import Json, amount, dig, mappings, string

DEFAULT_RETRIES = 4
FIRST_DELAY = 0.5
LONGEST_DELAY = 30
# How long a busy server is waited for, and the longest single wait that it may ask for.
PATIENCE_SECONDS = 300
# After this many tries, short waits that the server names are stretched, since they have not helped.
EXACT_WAITS = 8
REMINDER_SECONDS = 60

_UNITS = {"ms": 0.001, "mil": 0.001, "s": 1, "sec": 1, "m": 60, "min": 60, "h": 3600, "hou": 3600}
_PART = r"(\d{1,9}(?:\.\d{1,12})?) ?(ms|milliseconds?|s|secs?|seconds?|m|mins?|minutes?|h|hours?)(?![a-z])"
_IN_WORDS = lazy_regex(rf"(?:again|retry|wait|resets?)(?: in| after| for)? ((?:{_PART} ?)+)", re.IGNORECASE)


class TransientError(ProviderError):
    """A model request failed, but a retry may work. `retry_after` is the server's wait, in seconds.

    `busy` marks an overload or a rate limit, which passes by itself.
    """

    def __init__(
        self, cause: str, advice: str, *, kind: str, retry_after: float | None = None, busy: bool = False
    ) -> None:
        super().__init__(f"{cause} {advice}", kind=kind)
        self.cause = cause
        self.retry_after = retry_after
        self.busy = busy


class Backoff:
    """Plans one request's retries. With `retries` unset, a busy server is waited for by time, not count."""

    def __init__(self, retries: int | None) -> None:
        self._retries = retries
        self._busy = self._other = 0
        self._waited = 0.0
        self._announced_at: float | None = None

    def after(self, failure: TransientError) -> Retry:
        """Returns the next retry, or raises if there is to be none."""
        self._busy += failure.busy
        self._other += not failure.busy
        self._raise_if_spent(failure)
        failures = self._busy + self._other
        if failure.retry_after is None:
            seconds = _backoff(failures)
        else:
            floor = _backoff(failures - EXACT_WAITS) if failures > EXACT_WAITS else 0
            seconds = max(failure.retry_after, floor)
        retry = self._announce(failure.cause, seconds) if failure.busy else Retry(failure.cause, seconds)
        self._waited += seconds
        return retry

    def _raise_if_spent(self, failure: TransientError) -> None:
        if (wait := failure.retry_after or 0) > PATIENCE_SECONDS:
            advice = f"It asks for a wait of {_in_words(wait)}. Resume then, or choose another model."
            raise UnavailableError(f"{failure.cause} {advice}", kind=failure.kind) from None
        if self._retries is not None:
            spent = self._busy + self._other > self._retries
        else:
            spent = self._waited >= PATIENCE_SECONDS if failure.busy else self._other > DEFAULT_RETRIES
        if spent:
            error = UnavailableError if failure.busy else ProviderError
            raise error(failure.message, kind=failure.kind) from None

    def _announce(self, cause: str, seconds: float) -> Retry:
        """Words the wait for a busy server, which the user is told of at first and then once a minute."""
        if self._announced_at is None:
            more = f", and for up to {_in_words(PATIENCE_SECONDS)}" if self._retries is None else ""
            message = f"{cause} Trying again in {_in_words(seconds)}{more}."
        elif self._waited + seconds - self._announced_at >= REMINDER_SECONDS + LONGEST_DELAY:
            message = (
                f"{cause} Waited {_in_words(self._waited)} so far. Trying again in {_in_words(seconds)}."
            )
        else:
            return Retry(cause, seconds, repeated=True)
        self._announced_at = self._waited
        return Retry(message, seconds)


def named_wait(headers: Mapping[str, str], error: Json, message: str) -> float | None:
    """Returns the seconds that a server asks a client to wait, wherever it says so."""
    if (milliseconds := amount(headers.get("retry-after-ms"))) is not None:
        return milliseconds / 1000
    in_words = _IN_WORDS.search(message)
    waits = [
        _seconds(headers.get("retry-after", "")),
        *(_seconds(string(detail.get("retryDelay"))) for detail in mappings(error.get("details"))),
        amount(error.get("retry_after")),
        amount(dig(error, "metadata", "retry_after_seconds")),
        _seconds(in_words[1]) if in_words else None,
        _until_reset(headers),
        # OpenRouter repeats its headers in the body.
        _seconds(string(dig(error, "metadata", "headers", "X-RateLimit-Reset"))),
    ]
    return next((wait for wait in waits if wait is not None), None)


def _until_reset(headers: Mapping[str, str]) -> float | None:
    """Reads when the limits that are used up start again. Servers report those that have room too."""
    used_up = [name for name, value in headers.items() if "ratelimit" in name and value == "0"]
    resets = [headers.get(name.replace("remaining", "reset"), "") for name in used_up if "remaining" in name]
    return max((wait for wait in map(_seconds, resets) if wait is not None), default=None)


def _seconds(text: str) -> float | None:
    """Reads a wait given as seconds, as a duration such as "1m30s", or as the time when it ends."""
    if re.fullmatch(r"\d{10}(\d{3})?", text):
        return max(0, int(text[:10]) - time.time())
    if re.fullmatch(rf"(?:{_PART} ?)+", text := text[:100], re.IGNORECASE):
        return sum(float(number) * _UNITS[unit[:3]] for number, unit in re.findall(_PART, text.lower()))
    if (number := amount(text)) is not None:
        return number
    for parse in (parsedate_to_datetime, datetime.fromisoformat):
        with contextlib.suppress(ValueError, OverflowError):
            return max(0, parse(text).timestamp() - time.time())
    return None


def _backoff(failures: int) -> float:
    # Jitter keeps sessions that failed together from retrying together.
    return round(min(FIRST_DELAY * 2.0 ** min(failures - 1, 16), LONGEST_DELAY) * random.uniform(0.8, 1), 2)


def _in_words(seconds: float) -> str:
    if seconds < 120:
        return f"{max(1, seconds):.0f} s"
    return f"{seconds / 60:.0f} minutes" if seconds < 7200 else f"{seconds / 3600:.0f} hours"
