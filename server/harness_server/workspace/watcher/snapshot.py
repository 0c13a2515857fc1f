"""Remembers a watched root's files, except those that git ignores, and finds what has changed since.

The work is done by generators that yield after every entry, so that the caller can pause it.
"""

import os
import stat
import time
from collections.abc import Collection, Generator, Iterator
from pathlib import Path
from typing import NamedTuple

from msgspec import Struct, field

from harness_server.workspace import tree
from harness_server.workspace.watcher.change import (
    changed_since,
    file_clock,
    nearest_ctime,
    stamp_of,
    status_of,
)

IGNORE_FILES = (".gitignore", ".ignore")
# Equal to no real stamp, so the next check finds a difference.
_UNKNOWN = -1


class Difference(NamedTuple):
    path: str
    ctime: int
    # Whether git ignores the path, which is then watched only because a subscriber named it.
    ignored: bool
    created: bool = False
    is_folder: bool = False


Steps = Iterator[Difference | None]


class _Folder(Struct):
    # When the folder was last listed. An unknown entry older than this has only stopped being ignored.
    listed: int
    ignored: bool = False
    ctime: int = _UNKNOWN
    rules: int = _UNKNOWN
    stamps: dict[str, int] = field(default_factory=dict)
    # The entries that a rule ignores. True unless git tracks the entry, or a file below it.
    ignored_names: dict[str, bool] = field(default_factory=dict)


class _Listing(Struct):
    began: int
    deep: bool
    # By folder: what the ignore rules let through, and what git tracks in spite of them.
    names: dict[str, set[str]] = field(default_factory=dict)
    tracked: dict[str, set[str]] = field(default_factory=dict)


class Snapshot:
    def __init__(self, top: str, since: int, max_entries: int) -> None:
        self.top = top
        self.inode = 0
        self.folders = {top: _Folder(since)}
        self.size = 0
        # Relative names to track in every folder, even if ignored.
        self.names: Collection[str] = ()
        # Folders that were added, removed or perhaps replaced. The caller consumes this set.
        self.moved: set[str] = set()
        self._max_entries = max_entries
        self._read_before = False

    def read_all(self, since: int) -> Steps:
        """Rescans the whole tree for changes. An unknown entry counts only if it changed after `since`."""
        yield from self._read(self.top, True, since)
        self._read_before = True

    def refresh(self, path: str, suspects: Collection[str]) -> Steps:
        """Rescans one folder for changes. The entries named in `suspects` are assumed to have changed."""
        if (folder := self.folders.get(path)) is None:
            return
        known = {name: os.path.join(path, name) for name in suspects if name in folder.stamps}
        folder.stamps.update(dict.fromkeys(known, _UNKNOWN))
        if self.is_outdated(path) or any(child in self.folders for child in known.values()):
            yield from self._read(path, _rules(path)[0] != folder.rules, folder.listed)
            return
        for name, child in known.items():
            if status := status_of(child):
                folder.stamps[name] = stamp_of(status)
                yield Difference(child, status.st_ctime_ns, folder.ignored_names.get(name, False))

    def is_outdated(self, path: str) -> bool:
        """Whether a folder's entries or ignore files have changed, so that it must be listed again."""
        folder, status = self.folders[path], status_of(path)
        return status is None or status.st_ctime_ns != folder.ctime or _rules(path)[0] != folder.rules

    def compare(self, path: str) -> Iterator[str | None]:
        """Yields the name of each changed entry in a folder, and None for each unchanged one."""
        stamps = self.folders[path].stamps
        for name in list(stamps):
            yield name if stamp_of(status_of(f"{path}/{name}")) != stamps.get(name) else None

    def clear(self) -> Steps:
        """Empties the snapshot, and reports every entry as deleted."""
        for name in list(self.folders[self.top].stamps):
            yield from self._forget(self.top, name, nearest_ctime(self.top))

    def _read(self, top: str, deep: bool, since: int) -> Steps:
        todo: list[tuple[str, _Listing | None]] = [(top, None)]
        while todo:
            path, listing = todo.pop()
            if listing is None:
                listing = yield from self._list(path, deep or path != top)
            below: list[str] = []
            yield from self._merge(path, listing, since, below)
            todo += [(child, listing if listing.deep else None) for child in below]

    def _list(self, top: str, deep: bool) -> Generator[None, None, _Listing]:
        listing = _Listing(file_clock(), deep)
        if os.path.islink(top):
            return listing
        depth, shown = None if deep else 1, set[str]()

        def add(names: Iterator[str | None], to: dict[str, set[str]]) -> Iterator[None]:
            for found in names:
                if len(shown) >= self._max_entries:
                    raise tree.TooLarge
                if found is not None:
                    shown.add(found)
                    parent, name = os.path.split(os.path.join(top, found))
                    to.setdefault(parent, set()).add(name)
                yield None

        if not self.folders[top].ignored:
            yield from add(tree.unignored(Path(top), depth=depth), listing.names)
        yield from add(tree.tracked_but_ignored(Path(top), shown, depth), listing.tracked)
        return listing

    def _merge(self, path: str, listing: _Listing, since: int, below: list[str]) -> Steps:
        """Merges a folder's new listing, yielding changes. Adds the subfolders to scan next to `below`."""
        folder = self.folders[path]
        since = min(since, folder.listed)
        _record_stamps(folder, path, listing.began)
        shown = listing.names.pop(path, set())
        tracked = listing.tracked.pop(path, set())
        wanted = self._wanted(path) | tracked
        for name in sorted(folder.stamps.keys() | shown | wanted):
            yield None
            child, ignored = os.path.join(path, name), name not in shown
            status = status_of(child)
            if status is None or (ignored and name not in wanted):
                yield from self._forget(path, name, None if status else nearest_ctime(child))
                continue
            is_folder = stat.S_ISDIR(status.st_mode)
            if ignored != (name in folder.ignored_names):
                yield from self._forget(path, name, None)
            elif is_folder != (child in self.folders):
                yield from self._forget(path, name, status.st_ctime_ns)
            old, stamp = folder.stamps.get(name), stamp_of(status)
            folder.stamps[name] = stamp
            changed = changed_since(status.st_ctime_ns, since) if old is None else stamp != old
            if old is None:
                self.size += 1
                if self.size > self._max_entries:
                    raise tree.TooLarge
            if ignored:
                folder.ignored_names[name] = name not in tracked
            if changed:
                named_only = folder.ignored_names.get(name, False)
                yield Difference(child, status.st_ctime_ns, named_only, old is None, is_folder)
            if is_folder and (stamp != old or listing.deep):
                below.append(child)
                # Everything in a folder that was moved in is new here, however old its ctime.
                arrived = changed and self._read_before
                self.folders.setdefault(child, _Folder(0 if arrived else since, ignored))
                # When a folder is replaced, so are those in it, even if their inodes are used again.
                if stamp != old or path in self.moved:
                    self.moved.add(child)

    def _wanted(self, path: str) -> set[str]:
        """Returns the entries of a folder that are, or lead to, one of the always-watched `names`."""
        wanted = set()
        for name in self.names:
            parts = name.split("/")
            for depth in range(1 if self.folders[path].ignored else 0, len(parts)):
                if path.endswith("/".join(["", *parts[:depth]])):
                    wanted.add(parts[depth])
        return wanted - {"", ".", "..", ".git"}

    def _forget(self, path: str, name: str, deleted: int | None) -> Steps:
        """Drops an entry and all below it from the snapshot, reporting those gone, or all if `deleted`."""
        todo = [(path, self.folders[path], name)] if name in self.folders[path].stamps else []
        while todo:
            path, folder, name = todo.pop()
            child, ignored = os.path.join(path, name), folder.ignored_names.pop(name, False)
            del folder.stamps[name]
            self.size -= 1
            if inner := self.folders.pop(child, None):
                self.moved.add(child)
                todo += [(child, inner, entry) for entry in inner.stamps]
            # A folder that was made again during its parent's listing looks ignored, but has lost its files.
            when = nearest_ctime(child) if deleted is None and status_of(child) is None else deleted
            yield None if when is None else Difference(child, when, ignored, is_folder=bool(inner))


def _rules(path: str) -> tuple[int, int]:
    """Returns a combined fingerprint of a folder's ignore files, and their latest ctime."""
    found = [status for name in IGNORE_FILES if (status := status_of(f"{path}/{name}"))]
    return hash(tuple(map(stamp_of, found))), max((status.st_ctime_ns for status in found), default=0)


def _record_stamps(folder: _Folder, path: str, listed: int) -> None:
    """Records a listed folder's ctime and ignore rules, as unknown if they changed during the listing."""

    def is_settled(ctime: int) -> bool:
        # A time in the future, from a file server's clock, would count as too new for ever.
        return not changed_since(ctime, listed) or ctime > time.time_ns()

    status, (rules, rules_ctime) = status_of(path), _rules(path)
    folder.listed = listed
    folder.ctime = status.st_ctime_ns if status and is_settled(status.st_ctime_ns) else _UNKNOWN
    folder.rules = rules if is_settled(rules_ctime) else _UNKNOWN
