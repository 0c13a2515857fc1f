"""Finds matching files in a tree repeatedly, listing again only the folders that have changed."""

import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from harness_server.workspace.folder_events import FolderEvents

# Up to this many folders, a `stat` for each is cheap enough.
_MAX_UNWATCHED = 200
# An index that has not read its events for this long gives its watches back.
_KEEP_WATCHES_SECONDS = 600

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
    """A thread-safe cache of the files that `select` matches, in up to `limit` folders, nearest first.

    With `events`, a search of a large tree looks only at the folders that changed or could not be watched.
    """

    def __init__(self, select: Select, limit: int, events: FolderEvents | None = None) -> None:
        self._select, self._limit, self._events = select, limit, events
        self._lock = threading.Lock()
        self._listings: dict[str, _Listing] = {}
        self._matches: dict[str, list[str]] = {}
        self._unwatched: list[str] = []
        # Folders that could not be listed. The cause may pass without an event or a new timestamp.
        self._failed: set[str] = set()
        # Whether a folder's subfolders have changed since the last walk.
        self._reshaped = False
        # When `events` was last read, or None while it has no watches.
        self._events_read: float | None = None

    def find(self, tops: Sequence[str]) -> list[str]:
        """Returns the matches that are now under `tops`."""
        with self._lock:
            if self._events is None:
                self._walk(tops, self._limit)
            else:
                self._check_large(tops, self._events)
            return [path for paths in self._matches.values() for path in paths]

    def _check_large(self, tops: Sequence[str], events: FolderEvents) -> None:
        if self._events_read is None:
            if len(self._listings) <= _MAX_UNWATCHED and self._walk(tops, min(_MAX_UNWATCHED, self._limit)):
                return
            threading.Thread(target=self._release_unused, args=(events,), name="index", daemon=True).start()
        self._events_read = time.monotonic()
        try:
            self._follow_events(tops, events)
        except BaseException:
            # The events that were taken have not all been handled.
            events.close()
            raise

    def _follow_events(self, tops: Sequence[str], events: FolderEvents) -> None:
        if (changed := events.take(tops)) is None:
            replaced = set(tops)
        else:
            replaced = {path for path in changed if path in self._listings}
            reported = set(map(os.path.dirname, changed))
            for folder in reported.union(self._unwatched, self._failed):
                if folder in self._listings:
                    self._update(folder, changed=folder in reported)
            if not (replaced or self._reshaped):
                return
        watched, roots = events.watched, set(tops)

        def is_current(folder: str) -> bool:
            parent = folder.rpartition("/")[0]
            if folder in watched and folder not in replaced and parent not in replaced:
                return True
            replaced.add(folder)
            # The watch comes before the listing, so that no change falls between them. Without the
            # parent's watch, nothing would report that the whole folder had been moved away.
            if parent in watched or folder in roots:
                events.watch(folder)
            else:
                events.forget({folder})
            return False

        self._walk(tops, self._limit, is_current)
        # Copied in one step, since another thread may drop a deleted folder's watch.
        now_watched = set(watched)
        events.forget(now_watched - self._listings.keys())
        self._unwatched = list(self._listings.keys() - now_watched)

    def _release_unused(self, events: FolderEvents) -> None:
        while True:
            with self._lock:
                if (left := (self._events_read or 0) + _KEEP_WATCHES_SECONDS - time.monotonic()) <= 0:
                    self._events_read = None
                    events.close()
                    return
            time.sleep(left)

    def _walk(self, tops: Sequence[str], limit: int, is_current: Callable[[str], bool] | None = None) -> bool:
        """Updates up to `limit` folders, except the current ones. Returns whether there were no more."""
        waiting, reached = deque(tops), dict[str, _Listing]()
        while waiting and len(reached) < limit:
            if (folder := waiting.popleft()) not in reached:
                if not (is_current and is_current(folder) and folder in self._listings):
                    self._update(folder)
                reached[folder] = self._listings[folder]
                waiting += reached[folder].folders
        self._listings, self._unwatched, self._reshaped = reached, list(reached), False
        self._failed = {folder for folder in self._failed if folder in reached}
        self._matches = {folder: self._matches[folder] for folder in reached if folder in self._matches}
        return not waiting

    def _update(self, folder: str, changed: bool = False) -> None:
        """Lists a folder again if it has changed."""
        stamp, old = stamp_of(folder), self._listings.get(folder)
        if stamp and old and old.stamp == stamp and not changed:
            return
        self._failed.discard(folder)
        try:
            with os.scandir(folder) as entries:
                matches, folders = self._select(entries)
        except OSError as error:
            self._failed.add(folder)
            stamp, matches, folders = None, [], []
            if old and not isinstance(error, FileNotFoundError | NotADirectoryError | PermissionError):
                # After an error such as too many open files, what was there probably still is.
                matches, folders = self._matches.get(folder, []), old.folders
        self._reshaped |= old is None or old.folders != folders
        self._listings[folder] = _Listing(stamp, folders)
        self._matches[folder] = matches
        if not matches:
            del self._matches[folder]
