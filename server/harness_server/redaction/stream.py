"""Redacts text that arrives in chunks, with the same result wherever the chunks are split."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple, Protocol

# The most characters that are held back for one secret.
MAX_SECRET_LENGTH = 16_000
# How many already emitted characters a finder gets as context.
_CONTEXT = 256
# A regex search holds the GIL, so text is searched in slices of this size.
_SLICE = 1 << 16

# Maps a secret and its name to the replacement text.
Hide = Callable[[str, str], str]


class Secret(NamedTuple):
    start: int
    end: int
    name: str


class Finder(Protocol):
    """A stateless detector for one kind of secret. Text before `start` is only context."""

    def find(self, text: str, start: int) -> Iterable[Secret]:
        """Yields the secrets in the text, in order. They never overlap or contain a line break."""

    def holdback_start(self, text: str, start: int) -> int:
        """Returns the offset from which to hold text back, since more input could complete a secret."""


class Stage(Protocol):
    def feed(self, text: str, final: bool) -> str: ...


class Replacer:
    """A stream stage that replaces the secrets that one finder detects."""

    def __init__(self, finder: Finder, hide: Hide) -> None:
        self._finder, self._hide = finder, hide
        self._context = self._held = ""

    def feed(self, text: str, final: bool) -> str:
        text, copied = self._context + self._held + text, len(self._context)
        cut = len(text) if final else max(self._finder.holdback_start(text, copied), copied)
        parts: list[str] = []
        for start, end, name in self._finder.find(text, copied):
            if end > cut:
                cut = min(cut, start)
                break
            parts += text[copied:start], self._hide(text[start:end], name)
            copied = end
        parts.append(text[copied:cut])
        self._context, self._held = text[max(cut - _CONTEXT, 0) : cut], text[cut:]
        return "".join(parts)


class Stream:
    """Passes chunks of text through a pipeline of redaction stages. Not thread-safe."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages

    def feed(self, text: str, final: bool = False) -> str:
        """Redacts a chunk. An ending that may start a secret is held back until a later call."""
        pieces = []
        for start in range(0, len(text) or final, _SLICE):
            piece = text[start : start + _SLICE]
            for stage in self._stages:
                piece = stage.feed(piece, final and start + _SLICE >= len(text))
            pieces.append(piece)
        return "".join(pieces)
