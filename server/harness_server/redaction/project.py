"""The interface through which a redactor sees a project's secret files, whose values can change."""

from collections.abc import Callable, Iterable
from typing import Protocol

from harness_server.redaction.stream import Finder, Secret


class SecretFiles(Protocol):
    # Each finder is replaced atomically, so threads can use them during a refresh.
    values: Finder
    key_lines: Finder
    fragments: Finder
    # Values that the files no longer hold.
    rotated: Finder
    # The CPU time that the last scan took.
    scan_seconds: float

    def refresh(self, history: bool = False) -> None:
        """Rescans the secret files for new values; with `history`, their past versions too. Blocking I/O."""


class LiveFinder:
    """Delegates to the project's current finder on each call, so a running stream sees new secrets."""

    def __init__(self, files: SecretFiles, choose: Callable[[SecretFiles], Finder]) -> None:
        self._files, self._choose = files, choose

    def find(self, text: str, start: int) -> Iterable[Secret]:
        return self._choose(self._files).find(text, start)

    def holdback_start(self, text: str, start: int) -> int:
        return self._choose(self._files).holdback_start(text, start)
