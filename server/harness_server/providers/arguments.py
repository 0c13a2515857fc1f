"""Parses the JSON text of a tool call's arguments into a value that is safe to store and resend."""

import json
import math
from typing import Any

from harness_server.common.text import clean, clip
from harness_server.providers.lenient_json import Json

MAX_DEPTH = 32

_TOO_DEEP = f"they are nested more than {MAX_DEPTH} levels deep"


def read_arguments(text: str) -> tuple[Json, str | None]:
    """Parses a tool call's arguments. Returns them and None, or {} and an error message for the model."""
    try:
        value = _parse(text)
        if isinstance(value, str) and value.lstrip().startswith("{"):
            # Small models and some servers encode the object twice.
            value = _parse(value)
        if value is None:
            return {}, None
        if isinstance(value, dict):
            return _storable(value, 1), None
        reason = "they are not an object"
    except json.JSONDecodeError as error:
        reason = f"they are not valid JSON ({error.msg}: character {error.pos})"
    except RecursionError:
        reason = _TOO_DEEP
    except ValueError as error:
        reason = str(error)
    return {}, (
        f"The arguments could not be read: {reason}. Call again with one JSON object. "
        f"They were: {clip(clean(text), 200)}"
    )


def _parse(text: str) -> Any:
    # `json` is used rather than msgspec, as it can allow the bare newlines that models leave in strings.
    return json.loads(text, strict=False, parse_int=_integer) if text.strip() else None


def _integer(digits: str) -> int:
    if len(digits) > 20 or abs(int(digits)) >= 2**63:
        raise ValueError("an integer is too large")
    return int(digits)


def _storable(value: Any, depth: int) -> Any:
    match value:
        case dict() | list() if depth > MAX_DEPTH:
            raise ValueError(_TOO_DEEP)
        case dict():
            return {clean(name): _storable(each, depth + 1) for name, each in value.items()}
        case list():
            return [_storable(each, depth + 1) for each in value]
        case str():
            return clean(value)
        case float() if not math.isfinite(value):
            raise ValueError("a number is not finite")
    return value
