"""Finds parts of known secrets, such as those left by `cut`, `head -c` or a shortened test message."""

from collections.abc import Iterable, Iterator

from harness_server.common.regex import lazy_regex
from harness_server.redaction import classify
from harness_server.redaction.stream import MAX_SECRET_LENGTH, Secret

_SHORTEST = 10
# Any part of the shortest length contains one whole block of this size.
_BLOCK = _SHORTEST // 2
_CHARACTER = "[A-Za-z0-9_+/-]"
_WORD = lazy_regex(f"{_CHARACTER}{{{_SHORTEST},}}")
_LEADING = lazy_regex(f"{_CHARACTER}*")


class FragmentFinder:
    """Finds random-looking words that are part of a known secret, but not prefixes like `sk-ant-api03-`."""

    def __init__(self, secrets: Iterable[str] = ()) -> None:
        words = [word for text in secrets for word in _WORD.findall(text) if classify.looks_random(word)]
        self._joined = "\n".join(words)
        # Looking up these blocks rules out most words much faster than searching all the secrets does.
        self._blocks = {word[at : at + _BLOCK] for word in words for at in range(0, len(word), _BLOCK)}

    def find(self, text: str, start: int) -> Iterator[Secret]:
        if self._blocks and (parts := set(filter(self._is_part, set(_WORD.findall(text))))):
            for word in _WORD.finditer(text):
                if word.start() >= start and word[0] in parts:
                    yield Secret(*word.span(), "part-of-secret")

    def holdback_start(self, text: str, start: int) -> int:
        backwards = _LEADING.match(text[-MAX_SECRET_LENGTH:][::-1])
        word = backwards[0][::-1] if backwards else ""
        return len(text) - len(word) if word in self._joined else len(text)

    def _is_part(self, word: str) -> bool:
        likely = not self._blocks.isdisjoint(word[at : at + _BLOCK] for at in range(_BLOCK))
        return likely and word in self._joined and classify.looks_random(word)
