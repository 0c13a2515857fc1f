"""Turning outside bytes into text that can be stored, sent and shown."""

import re
from typing import Any

import msgspec
import webencodings

_SURROGATE = re.compile("[\ud800-\udfff]")
# The first two branches step over escapes that are fine, so that only a lone half is captured.
_LONE_ESCAPE = re.compile(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def decode(data: bytes) -> str:
    """UTF-8, or what a byte order mark says. Bytes that fit neither become U+FFFD."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def clean(text: str) -> str:
    """Replaces lone surrogates, which file names can hold and which neither JSON nor SQLite takes."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse_json(text: str) -> Any:
    """Raises `msgspec.DecodeError` or `RecursionError`. Half a surrogate pair becomes U+FFFD."""
    if "\\ud" in text or "\\uD" in text:
        text = _LONE_ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)
    return msgspec.json.decode(text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def escape_tags(text: str, tag: str = "harness") -> str:
    """What a file, command or page says must not be able to end its wrapper, or to speak as the daemon."""
    return re.sub(rf"<(?=\s*(?:/\s*{tag}|harness)(?![\w.-]))", r"<\\", text, flags=re.IGNORECASE)


def plural(count: int, noun: str) -> str:
    """Formats a count with its noun, as in "1 file" or "1,200 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
