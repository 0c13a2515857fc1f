"""Redacting text that comes in pieces, with the same result wherever it is divided."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from typing import NamedTuple, Protocol

# The most that is held back for one secret.
MAX_SECRET_LENGTH = 16_000
# How far a finder can see into text that has been passed on.
_CONTEXT = 256
# A search holds the interpreter's lock, so none is given more than this.
_SLICE = 1 << 16

# Given a secret and its name, gives what takes its place.
Hide = Callable[[str, str], str]


class Secret(NamedTuple):
    start: int
    end: int
    name: str


class Finder(Protocol):
    """Knows one kind of secret, and keeps no state. What comes before `start` is only context."""

    def find(self, text: str, start: int) -> Iterable[Secret]:
        """In order. They do not overlap, and none holds a line break."""

    def holdback_start(self, text: str, start: int) -> int:
        """Where the part begins that more text could make a secret, or a longer one."""


class Stage(Protocol):
    def feed(self, text: str, final: bool) -> str: ...


class Replacer:
    """The stage that hides what a finder finds."""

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
    """For one thread. Each stage works on what the one before it lets through."""

    def __init__(self, stages: Sequence[Stage]) -> None:
        self._stages = stages

    def feed(self, text: str, final: bool = False) -> str:
        """The redacted text, less an end that may be the start of a secret. That follows later."""
        return "".join(self._slices(text, final))

    def _slices(self, text: str, final: bool) -> Iterator[str]:
        for start in range(0, len(text) or final, _SLICE):
            piece = text[start : start + _SLICE]
            for stage in self._stages:
                piece = stage.feed(piece, final and start + _SLICE >= len(text))
            yield piece
