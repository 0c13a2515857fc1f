"""Finds secrets with the user's `secrets.patterns` regular expressions, one line at a time."""

import re
from collections.abc import Iterator, Sequence

from harness_server.common.regex import lazy_regex
from harness_server.redaction import placeholders
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Secret

# Masks text that is already redacted. Like a placeholder's brackets, it is not a letter or a space.
_MASK = "\0"
_UNMASKED = lazy_regex(f"[^{_MASK}]+")
_ROUNDS = 8


class PatternFinder:
    def __init__(self, patterns: Sequence[str]) -> None:
        self._patterns = [re.compile(pattern) for pattern in patterns]

    def find(self, text: str, start: int) -> Iterator[Secret]:
        lines = placeholders.EXACT.sub(_mask, text[start:]).replace("\r", "\n").split("\n")
        distinct = set(lines)
        matching = {line for pattern in self._patterns for line in filter(pattern.search, distinct)}
        if not matching:
            return
        for line in lines:
            if line in matching:
                for first, last in self._spans_in(line):
                    yield Secret(start + first, start + last, "pattern")
            start += len(line) + 1

    def holdback_start(self, text: str, start: int) -> int:
        # `re` has no partial matching, so an unfinished line is held back.
        return max(text.rfind("\n") + 1, text.rfind("\r") + 1, len(text) - MAX_SECRET_LENGTH)

    def _spans_in(self, line: str) -> Iterator[tuple[int, int]]:
        # Masking a match can create another by ending a word. Repeat, so that redaction is idempotent.
        masked = line
        for _ in range(_ROUNDS):
            before = masked
            for pattern in self._patterns:
                masked = pattern.sub(_mask, masked)
            if masked == before:
                break
        for run in re.finditer(f"{_MASK}+", masked):
            yield from (new.span() for new in _UNMASKED.finditer(line, *run.span()))


def _mask(match: re.Match[str]) -> str:
    return _MASK * len(match[0])
