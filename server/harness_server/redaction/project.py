"""What a redactor needs of a project's secret files, whose values change while it is in use."""

from collections.abc import Callable, Iterable
from enum import IntEnum
from typing import Protocol

from harness_server.redaction.stream import Finder, Secret


class ScanDepth(IntEnum):
    """How far to look for new secrets. Each includes the one before."""

    # The files that are known, and the folders nearest the root.
    QUICK = 0
    TREE = 1
    # The versions that git holds.
    HISTORY = 2


class SecretFiles(Protocol):
    # Each is replaced whole, so threads can read them during a refresh.
    values: Finder
    key_lines: Finder
    fragments: Finder
    # Values that the files no longer hold.
    former: Finder

    def refresh(self, scan: ScanDepth) -> None:
        """Blocks."""


class LiveFinder:
    """A finder that is looked up at each use, so that a stream under way learns new values."""

    def __init__(self, files: SecretFiles, choose: Callable[[SecretFiles], Finder]) -> None:
        self._files, self._choose = files, choose

    def find(self, text: str, start: int) -> Iterable[Secret]:
        return self._choose(self._files).find(text, start)

    def holdback_start(self, text: str, start: int) -> int:
        return self._choose(self._files).holdback_start(text, start)
