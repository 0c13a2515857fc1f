"""Finds matching files in a tree repeatedly, listing again only the folders that have changed."""

import itertools
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

# A quick search checks this many folders nearest the top, plus those that had a match.
_NEAREST = 100

# Given a folder's entries, returns the paths that match and the folders to enter.
Select = Callable[[Iterable[os.DirEntry[str]]], tuple[list[str], list[str]]]
Stamp = tuple[int, int, int]


class _Listing(NamedTuple):
    stamp: Stamp | None
    folders: list[str]


def stamp_of(path: str) -> Stamp | None:
    """Returns a fingerprint of a path's `stat`, or None if it is missing or too new to be reliable."""
    try:
        info = os.stat(path)
    except OSError:
        return None
    # Timestamps advance in ticks, which on some file systems are whole seconds.
    tick = 20_000_000 if info.st_ctime_ns % 10**9 else 2 * 10**9
    fresh = abs(time.time_ns() - info.st_ctime_ns) < tick
    return None if fresh else (info.st_ino, info.st_ctime_ns, info.st_size)


class FolderIndex:
    """A thread-safe cache of the files that `select` matches, in up to `limit` folders, nearest first."""

    def __init__(self, select: Select, limit: int) -> None:
        self._select, self._limit = select, limit
        self._lock = threading.Lock()
        self._listings: dict[str, _Listing] = {}
        self._matches: dict[str, list[str]] = {}

    def find(self, tops: Sequence[str], quick: bool = False) -> list[str]:
        """Returns the matching files under `tops`. `quick` has a fixed cost, but can miss deep new files."""
        with self._lock:
            if quick and self._listings:
                self._check_nearest()
            else:
                self._check_all(tops)
            return [path for paths in self._matches.values() for path in paths]

    def _check_all(self, tops: Sequence[str]) -> None:
        waiting, reached = deque(tops), dict[str, _Listing]()
        while waiting and len(reached) < self._limit:
            if (folder := waiting.popleft()) not in reached:
                self._update(folder)
                reached[folder] = self._listings[folder]
                waiting += reached[folder].folders
        self._listings = reached
        self._matches = {folder: self._matches[folder] for folder in reached if folder in self._matches}

    def _check_nearest(self) -> None:
        waiting = deque({*itertools.islice(self._listings, _NEAREST), *self._matches})
        while waiting:
            if self._update(folder := waiting.popleft()) and len(self._listings) < self._limit:
                waiting += (each for each in self._listings[folder].folders if each not in self._listings)

    def _update(self, folder: str) -> bool:
        """Lists a folder again if it has changed, and returns whether it did."""
        stamp, old = stamp_of(folder), self._listings.get(folder)
        if stamp and old and old.stamp == stamp:
            return False
        try:
            with os.scandir(folder) as entries:
                matches, folders = self._select(entries)
        except OSError:
            matches, folders = [], []
        self._listings[folder] = _Listing(stamp, folders)
        self._matches[folder] = matches
        if not matches:
            del self._matches[folder]
        return True
