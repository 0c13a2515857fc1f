"""Formats an MCP result's `structuredContent` for the model, without repeating its content blocks."""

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
    """Formats structured content as JSON, or returns None if the blocks already contain it. May be slow."""
    payloads = [each for each in map(_payload, blocks) if each is not None]
    if blocks and _is_repeated(value, blocks, payloads):
        return None
    encoded = msgspec.json.encode(value)
    for payload in payloads:
        if len(payload) > _LONG_STRING:
            encoded = encoded.replace(msgspec.json.encode(payload), b'"[the same as above]"')
    # Long output goes to a file that read_file and search read by line, so break it into lines.
    return (msgspec.json.format(encoded, indent=1) if len(encoded) > OUTPUT_BYTES // 2 else encoded).decode()


def _payload(block: Any) -> str | None:
    match block:
        case {"text": str(payload)} | {"data": str(payload)} | {"blob": str(payload)}:
            return payload
        case {"resource": inner}:
            return _payload(inner)
    return None


def _is_repeated(value: Any, blocks: list[Any], payloads: list[str]) -> bool:
    if value == blocks or any(_encodes(text, value) for text in payloads):
        return True
    if isinstance(value, list):
        # The Python SDK gives each item of a list a block of its own.
        return 0 < len(value) == len(payloads) and all(map(_encodes, payloads, value))
    if isinstance(value, dict) and len(value) == 1:
        [(key, inner)] = value.items()
        return key in _WRAPPER_KEYS and _is_repeated(inner, blocks, payloads)
    return False


def _encodes(text: str, value: Any) -> bool:
    with suppress(msgspec.DecodeError, RecursionError):
        return bool(text == value or parse_json(text) == value)
    return False
