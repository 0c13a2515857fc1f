"""Accessors for a server's JSON, where any field may be missing, null or of an unexpected type."""

from typing import Any

import msgspec

Json = dict[str, Any]

# No real count is this large, and sums of smaller ones still fit the store's 64 bits.
_MAX_COUNT = 10**12


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def string(value: object) -> str:
    return value if isinstance(value, str) else ""


def mapping(value: object) -> Json:
    return value if isinstance(value, dict) else {}


def mappings(value: object) -> list[Json]:
    return [each for each in value if isinstance(each, dict)] if isinstance(value, list) else []


def amount(value: object) -> float | None:
    """Reads a non-negative number, which some servers write as a string. Returns None for the rest."""
    if isinstance(value, bool) or not isinstance(value, int | float | str):
        return None
    try:
        number = float(value)
    except (ValueError, OverflowError):
        return None
    return number if 0 <= number < _MAX_COUNT else None


def count(value: object) -> int:
    return int(amount(value) or 0)


def dig(value: object, *path: str) -> Any:
    for name in path:
        value = mapping(value).get(name)
    return value
