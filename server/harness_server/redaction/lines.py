"""Reads selected lines from a file of any size, redacting secrets even where they span lines."""

import itertools
from collections.abc import Iterator

from harness_server.redaction.redactor import Redactor


class RedactedLines:
    """Gives redacted lines of a file by number. Each of `pieces` but the last must be longer than any key."""

    def __init__(self, pieces: Iterator[str], redactor: Redactor, width: int) -> None:
        # The file's line count, which is set once `get` has returned None.
        self.total = 0
        self._wanted = 0
        self._lines = self._split(self._redacted(pieces, redactor), width)

    def get(self, number: int) -> tuple[str, int] | None:
        """Returns a line's first `width` characters and its full length. Numbers must be in rising order."""
        self._wanted = number
        return next(self._lines, None)

    def _redacted(self, pieces: Iterator[str], redactor: Redactor) -> Iterator[str]:
        stream, number = redactor.stream(), 1
        counted = ((piece, piece.count("\n")) for piece in pieces if piece)
        for (piece, count), (following, more) in itertools.pairwise(itertools.chain(counted, [("", 0)])):
            number += count
            if following and number + more < self._wanted:
                # A key that starts this far back ends before the line, so only the line breaks matter.
                yield stream.feed("", final=True) + "\n" * count
                stream = redactor.stream()
            else:
                yield stream.feed(piece, final=not following)

    def _split(self, pieces: Iterator[str], width: int) -> Iterator[tuple[str, int]]:
        # Only a newline ends a line.
        number, start, length = 1, "", 0
        for piece in pieces:
            if number + (count := piece.count("\n")) < self._wanted:
                number += count
                start, length = "", len(piece) - piece.rfind("\n") - 1 + (0 if count else length)
                continue
            *ended, rest = piece.split("\n")
            for part in ended:
                if number >= self._wanted:
                    line = start + part
                    trimmed = line.removesuffix("\r")
                    yield trimmed[:width], length + len(part) - (len(line) - len(trimmed))
                number, start, length = number + 1, "", 0
            start, length = (start + rest)[: width + 1], length + len(rest)
        self.total = number if length else number - 1
        if length and number >= self._wanted:
            yield start[:width], length
