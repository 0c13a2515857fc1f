"""The user's own regular expressions. Each is matched against one line at a time."""

import re
from collections.abc import Iterator, Sequence

from harness_server.redaction import placeholders
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Secret

# Covers what is hidden already. Like a placeholder's brackets, it is neither a letter nor a space.
_COVER = "\0"
_UNCOVERED = re.compile(f"[^{_COVER}]+")
_ROUNDS = 8


class Patterns:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def find(self, text: str, start: int) -> Iterator[Secret]:
        lines = placeholders.EXACT.sub(_covered, text[start:]).replace("\r", "\n").split("\n")
        distinct = set(lines)
        matching = {line for pattern in self._patterns for line in filter(pattern.search, distinct)}
        if not matching:
            return
        for line in lines:
            if line in matching:
                yield from (Secret(start + first, start + last, "pattern") for first, last in self._in(line))
            start += len(line) + 1

    def undecided(self, text: str, start: int) -> int:
        # `re` cannot tell whether a text is the start of a match, so an unfinished line has to wait.
        return max(text.rfind("\n") + 1, text.rfind("\r") + 1, len(text) - MAX_SECRET_LENGTH)

    def _in(self, line: str) -> Iterator[tuple[int, int]]:
        # Hiding a match can make another, by ending a word. A second pass must find nothing left.
        covered = line
        for _ in range(_ROUNDS):
            before = covered
            for pattern in self._patterns:
                covered = pattern.sub(_covered, covered)
            if covered == before:
                break
        for run in re.finditer(f"{_COVER}+", covered):
            yield from (new.span() for new in _UNCOVERED.finditer(line, *run.span()))


def _covered(match: re.Match[str]) -> str:
    return _COVER * len(match[0])
