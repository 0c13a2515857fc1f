"""A result's `structuredContent` as text for the model, without what its content blocks already say."""

from contextlib import suppress
from typing import Any

import msgspec

from harness_server.common.text import parse_json
from harness_server.tools.tool import OUTPUT_BYTES

# Servers wrap a value that is not an object in one of these.
_WRAPPER_KEYS = ("result", "content")
# A shorter string costs less to repeat than to refer to.
_LONG_STRING = 200


def as_text(value: Any, blocks: list[Any]) -> str | None:
    """None if the blocks hold the same value, as the protocol advises. Blocks."""
    payloads = [each for each in map(_payload, blocks) if each is not None]
    if blocks and _is_repeated(value, blocks, payloads):
        return None
    encoded = msgspec.json.encode(value)
    for payload in payloads:
        if len(payload) > _LONG_STRING:
            encoded = encoded.replace(msgspec.json.encode(payload), b'"[the same as above]"')
    # Long output goes to a file, which read_file and search take by the line.
    return (msgspec.json.format(encoded, indent=1) if len(encoded) > OUTPUT_BYTES // 2 else encoded).decode()


def _payload(block: Any) -> str | None:
    match block:
        case {"text": str(payload)} | {"data": str(payload)} | {"blob": str(payload)}:
            return payload
        case {"resource": inner}:
            return _payload(inner)
    return None


def _is_repeated(value: Any, blocks: list[Any], payloads: list[str]) -> bool:
    if value == blocks or any(_spells(text, value) for text in payloads):
        return True
    if isinstance(value, list):
        # The Python SDK gives each item of a list a block of its own.
        return 0 < len(value) == len(payloads) and all(map(_spells, payloads, value))
    if isinstance(value, dict) and len(value) == 1:
        [(key, inner)] = value.items()
        return key in _WRAPPER_KEYS and _is_repeated(inner, blocks, payloads)
    return False


def _spells(text: str, value: Any) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return bool(text == value or parse_json(text) == value)
    return False
