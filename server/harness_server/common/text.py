"""Helpers that make external bytes and text safe to store, send and display."""

import re
from collections.abc import Iterable
from typing import Any

import msgspec
import webencodings

from harness_server.common.regex import lazy_regex

_SURROGATE = lazy_regex("[\ud800-\udfff]")
# The first two alternatives skip valid escapes, so that only a lone surrogate is captured.
_LONE_ESCAPE = lazy_regex(
    r"\\\\|\\ud[89ab][0-9a-f]{2}\\ud[c-f][0-9a-f]{2}|(\\ud[89a-f][0-9a-f]{2})", re.IGNORECASE
)


def decode(data: bytes) -> str:
    """Decodes bytes as UTF-8, or as their byte order mark says. Invalid bytes become U+FFFD."""
    text: str = webencodings.decode(data, "utf-8")[0]
    return text


def clean(text: str) -> str:
    """Replaces lone surrogates, which file names can contain but JSON and SQLite reject."""
    return text if text.isascii() else _SURROGATE.sub("\ufffd", text)


def parse_json(text: str) -> Any:
    """Parses JSON, turning lone surrogates into U+FFFD. Raises `msgspec.DecodeError` or `RecursionError`."""
    if "\\ud" in text or "\\uD" in text:
        text = _LONE_ESCAPE.sub(lambda match: "\\ufffd" if match[1] else match[0], text)
    return msgspec.json.decode(text)


def clip(text: str, limit: int) -> str:
    return text if len(text) <= limit else text[: limit - 1] + "…"


def lines_within(lines: Iterable[str], max_bytes: int) -> list[str]:
    """Takes lines for as long as they fit in `max_bytes`, counting a newline after each."""
    kept = []
    for line in lines:
        if (max_bytes := max_bytes - len(line.encode()) - 1) < 0:
            break
        kept.append(line)
    return kept


def escape_tags(text: str, tag: str = "harness") -> str:
    """Escapes tags in untrusted text, so that it cannot close its wrapper or pose as a daemon notice."""
    return re.sub(rf"<(?=\s*(?:/\s*{tag}|harness)(?![\w.-]))", r"<\\", text, flags=re.IGNORECASE)


def plural(count: int, noun: str) -> str:
    """Formats a count with its noun, as in "1 file" or "1,200 files"."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
