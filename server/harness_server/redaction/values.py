"""Finds secrets in text by their known values."""

import bisect
import re
from collections.abc import Iterable, Iterator
from typing import NamedTuple

from harness_server.redaction import placeholders
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Secret

# With more long values than this, an index of their substrings is quicker than a search for each.
_FEW = 100
_GRAM = 8
_HEAD = 4


class Value(NamedTuple):
    text: str
    # The name to show in the value's placeholder.
    name: str
    whole_word: bool = False
    # If set, the text is too ordinary to hide anywhere but right after this.
    label: str = ""


class ValueFinder:
    """Finds occurrences of known secret values. If two have the same text, the first one's name is used."""

    def __init__(self, values: Iterable[Value] = ()) -> None:
        values = list(values)
        # Skip values that occur inside a placeholder, so that redaction is idempotent.
        taken = " ".join(map(placeholders.for_name, {value.name for value in values}))
        self._by_text: dict[str, list[Value]] = {}
        for value in values:
            if (value.label or value.text not in taken) and len(value.text) <= MAX_SECRET_LENGTH:
                self._by_text.setdefault(value.text, []).append(value)
        self.texts = self._by_text.keys()
        self._sorted = sorted(self.texts)
        self._longest = max(map(len, self._sorted), default=0)
        self._heads = {text[:length] for text in self._sorted for length in range(1, _HEAD + 1)}
        long = [text for text in self._sorted if len(text) >= 2 * _GRAM]
        self._by_gram: dict[str, list[str]] = {}
        for text in long if len(long) > _FEW else ():
            for at in range(_GRAM):
                self._by_gram.setdefault(text[at : at + _GRAM], []).append(text)
        self._unindexed = [text for text in self._sorted if not self._by_gram or len(text) < 2 * _GRAM]

    def find(self, text: str, start: int) -> Iterator[Secret]:
        if present := sorted((each for each in self._candidates(text) if each in text), key=len):
            for match in re.compile("|".join(map(self._pattern, reversed(present)))).finditer(text, start):
                values = self._by_text[match[0]]
                name = next(each.name for each in values if text.endswith(each.label, 0, match.start()))
                yield Secret(*match.span(), name)

    def holdback_start(self, text: str, start: int) -> int:
        for at in range(max(start, len(text) - self._longest, text.rfind("\n") + 1), len(text)):
            if text[at : at + _HEAD] in self._heads and self._may_begin(text, at):
                return at
        return len(text)

    def _may_begin(self, text: str, at: int) -> bool:
        """Whether more text could complete a secret that starts at `at`, or show it to be part of a word."""
        tail = text[at:]
        for index in range(bisect.bisect_left(self._sorted, tail), len(self._sorted)):
            if not self._sorted[index].startswith(tail):
                break
            for value in self._by_text[self._sorted[index]]:
                if (value.whole_word or value.text != tail) and text.endswith(value.label, 0, at):
                    return True
        return False

    def _candidates(self, text: str) -> Iterable[str]:
        if not self._by_gram:
            return self._unindexed
        # Wherever a long value starts, one of its first substrings lies on this grid.
        grams = {text[at : at + _GRAM] for at in range(0, len(text), _GRAM)}
        return {each for gram in grams for each in self._by_gram.get(gram, ())}.union(self._unindexed)

    def _pattern(self, text: str) -> str:
        values, escaped = self._by_text[text], re.escape(text)
        if not all(value.whole_word for value in values):
            return escaped
        # The text comes first, since a pattern that starts with a literal is searched for much faster.
        before = {
            f"(?<={re.escape(each.label)}{escaped})" if each.label else rf"(?<!\w{escaped})"
            for each in values
        }
        return rf"{escaped}(?!\w)(?:{'|'.join(sorted(before))})"
