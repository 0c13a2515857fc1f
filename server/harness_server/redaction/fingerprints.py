"""Finds a secret in text by its stored fingerprint, when the secret itself is no longer known.

A fingerprint is `LENGTH:BITS:SALT:HASH`. The bits, one for each of the secret's first characters, select the
few positions in a text that are worth hashing. The format is stored, so it must not change.
"""

import hashlib
from collections.abc import Collection, Iterable, Iterator
from typing import NamedTuple

from harness_server.redaction.stream import Secret

_BITS = 16
# Maps a character to its lowest bit. Whitespace maps to `_`, which rules out most candidates.
_LOW_BITS = bytes(ord("_") if byte <= 32 else ord("01"[byte & 1]) for byte in range(256))


class _Fingerprint(NamedTuple):
    length: int
    bits: bytes
    salt: str
    hash: str
    name: str

    def matches(self, text: str) -> bool:
        return len(text) == self.length and _hash(text, self.salt) == self.hash


def fingerprint(text: str, salt: str) -> str:
    return f"{len(text)}:{_low_bits(text[:_BITS]).decode()}:{salt}:{_hash(text, salt)}"


def matches_fingerprint(text: str, stored: Iterable[str]) -> bool:
    return any(_parse(each, "").matches(text) for each in stored)


class FingerprintFinder:
    """Finds secrets by their stored fingerprints, leaving those in `known` to the faster `ValueFinder`."""

    def __init__(self, named: Iterable[tuple[str, str]], known: Collection[str] = ()) -> None:
        parsed = (_parse(stored, name) for stored, name in named)
        self._all = [each for each in parsed if not any(map(each.matches, known))]

    def find(self, text: str, start: int) -> Iterator[Secret]:
        marks, found = _low_bits(text) if self._all else b"", []
        for each in self._all:
            at = marks.find(each.bits, start)
            while at >= 0:
                if each.matches(text[at : at + each.length]):
                    found.append(Secret(at, at + each.length, each.name))
                at = marks.find(each.bits, at + 1)
        for secret in sorted(found, key=lambda secret: (secret.start, -secret.end)):
            if secret.start >= start:
                start = secret.end
                yield secret

    def holdback_start(self, text: str, start: int) -> int:
        cut, line = len(text), text.rfind("\n") + 1
        for each in self._all:
            first = max(start, line, len(text) - each.length + 1)
            marks = _low_bits(text[first:])
            begun = (at for at in range(len(marks)) if each.bits.startswith(marks[at : at + _BITS]))
            cut = min(cut, first + next(begun, len(marks)))
        return cut


def _parse(stored: str, name: str) -> _Fingerprint:
    length, bits, salt, hashed = stored.split(":")
    return _Fingerprint(int(length), bits.encode(), salt, hashed, name)


def _low_bits(text: str) -> bytes:
    return text.encode("ascii", "replace").translate(_LOW_BITS)


def _hash(text: str, salt: str) -> str:
    return hashlib.blake2b((salt + text).encode(errors="replace"), digest_size=8).hexdigest()
