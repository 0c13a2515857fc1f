"""Tracks one watched project root: its pending scans, and what happens if it is too large or vanishes."""

import os
import stat
import sys
import time
from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from msgspec import Struct, field

from harness_server.workspace.tree import TooLarge
from harness_server.workspace.watcher.change import (
    Change,
    changed_since,
    file_clock,
    nearest_ctime,
    stamp_of,
    status_of,
)
from harness_server.workspace.watcher.inotify import max_watches
from harness_server.workspace.watcher.snapshot import IGNORE_FILES, Difference, Snapshot, Steps

_SWEEP_SECONDS = 0.5
_SIZE_ADVICE = "Add large generated folders to .gitignore, or work in a smaller folder"


def _max_directories() -> int:
    # Only inotify needs a watch for each directory.
    return max(20_000, max_watches()) if sys.platform == "linux" else sys.maxsize


class Limits(Struct, frozen=True):
    """The size limits for watching one project root, not counting ignored files."""

    # A root with more directories is polled.
    directories: int = field(default_factory=_max_directories)
    # A root with more files and directories is not watched at all.
    entries: int = 200_000


class Root:
    def __init__(self, path: Path, limits: Limits) -> None:
        self.path = path
        # The path with links resolved, as macOS names it in events.
        self.real = os.path.realpath(path)
        self.warning: str | None = None
        # The directories that the kernel should watch.
        self.directories: set[str] = set()
        # Directories that were added, removed or perhaps replaced. The worker consumes this set.
        self.moved: set[str] = set()
        # How many times the pending scans have been run to their end.
        self.passes = 0
        self._sweep_at = time.monotonic() + _SWEEP_SECONDS
        self._limits = limits
        self._names: frozenset[str] = frozenset()
        self._snapshot: Snapshot | None = None
        self._outer_stamps: tuple[int, ...] = ()
        self._started = False
        self._too_large = False
        # Pending work: a full rescan, folders that events named, and folders to compare.
        self._read_since: int | None = None
        self._replaced = False
        self._suspects: dict[str, set[str]] = {}
        self._unchecked: set[str] = set()
        self._job: Steps | None = None
        self._sweep: Iterator[None] | None = None

    @property
    def folders(self) -> set[str]:
        return set(self._snapshot.folders if self._snapshot else ())

    def add_watch(self, names: frozenset[str], since: int) -> None:
        """Adds a subscriber's file names. Rescans if they are new, or if the root had a warning."""
        if not self._started or self.warning or not names <= self._names:
            self._names |= names
            self._read_again(since)

    def on_events(self, events: dict[str, set[str]]) -> None:
        """Queues a check of the paths that the kernel reported. `events` has their names by folder."""
        parent, name = os.path.split(self.real)
        if name in events.get(parent, ()):
            self._replaced = True
            self._read_again(file_clock())
        if self._snapshot:
            for path in events.keys() & self._snapshot.folders.keys():
                known = self._snapshot.folders[path].stamps.keys() & events[path]
                self._suspects.setdefault(path, set()).update(known)

    def catch_up(self, directories: Iterable[str]) -> None:
        self._unchecked.update(directories)

    def check_root_and_rules(self) -> None:
        """Queues a rescan if the root or an outer ignore file has changed, which no kernel event reports."""
        if self._started and (stamps := self._read_outer_stamps()) != self._outer_stamps:
            self._outer_stamps = stamps
            self._read_again(file_clock())

    def poll(self, reason: str) -> None:
        """Switches this root from kernel events to polling, with a warning that gives the `reason`."""
        self.warning = f"Changes in {self.path} are found by polling, and so later, because {reason}."
        self._release()
        self.sweep_soon()

    def sweep_soon(self) -> None:
        self._sweep_at = min(self._sweep_at, time.monotonic() + _SWEEP_SECONDS)

    def is_busy(self) -> bool:
        return bool(self._job or self._suspects or self._unchecked or self._read_since is not None)

    def work(self, until: float) -> list[tuple[Change, bool]]:
        """Runs pending scans up to the time `until`. Returns each change, and whether git ignores it."""
        self._job = self._job or self._steps()
        found = []
        for difference in self._job:
            if difference:
                path = self.path / difference.path[len(self.real) :].lstrip("/")
                change = Change(path, difference.ctime / 1e9, difference.created, difference.is_folder)
                found.append((change, difference.ignored))
            if time.monotonic() > until:
                return found
        self._job = None
        self.passes += 1
        return found

    def sweep(self, until: float) -> None:
        """Continues a `stat` pass over every entry, which is how polling and lost events find changes."""
        if self._sweep is None:
            # Even a quiet root gets a rare sweep: some writes raise no event.
            self._sweep_at = time.monotonic() + 60 + (self._snapshot.size / 200 if self._snapshot else 0)
            if self.warning:
                self.sweep_soon()
            self._sweep = self._compare(list(self._snapshot.folders) if self._snapshot else [], renew=True)
        if not any(time.monotonic() > until for _ in self._sweep):
            self._sweep = None

    def next_sweep(self) -> float:
        return 0 if self._sweep else self._sweep_at

    def _read_again(self, since: int) -> None:
        self._read_since = since if self._read_since is None else min(since, self._read_since)

    def _read_outer_stamps(self) -> tuple[int, ...]:
        """Returns fingerprints of the root folder, and of the ignore files that apply to all of it."""
        files = [self.path]
        for folder in (real := Path(self.real), *real.parents):
            files += [folder / name for name in IGNORE_FILES]
            if os.path.lexists(folder / ".git"):
                files.append(folder / ".git/info/exclude")
                break
        return tuple(stamp_of(status_of(str(file), follow=True)) for file in files)

    def _steps(self) -> Steps:
        try:
            if (since := self._read_since) is not None:
                self._read_since = None
                yield from self._read(since)
            unchecked, self._unchecked = self._unchecked, set()
            yield from self._compare(unchecked, renew=False)
            suspects, self._suspects = self._suspects, {}
            if self._snapshot:
                # Parents first: they may show that the rest is gone or ignored.
                for path in sorted(suspects):
                    yield from self._snapshot.refresh(path, suspects[path])
                    yield None
                self._publish(self._snapshot)
        except TooLarge:
            self._snapshot, self._too_large = None, True
            self._release()
            self.warning = (
                f"Changes in {self.path} are not watched, because it holds more than "
                f"{self._limits.entries:,} files and directories that git does not ignore. {_SIZE_ADVICE}."
            )

    def _read(self, since: int) -> Steps:
        first, self._started = not self._started or self._too_large, True
        replaced, self._replaced = self._replaced, False
        self._too_large = False
        real = os.path.realpath(self.path)
        status = status_of(real)
        exists = status is not None and stat.S_ISDIR(status.st_mode)
        if self._snapshot and (not exists or real != self.real):
            yield from self._snapshot.clear()
            self._snapshot, replaced = None, True
            self._release()
        self.real = real
        # The root may have come back since `status` was read, which the next check must then notice.
        self._outer_stamps = (stamp_of(status), *self._read_outer_stamps()[1:])
        if (shown := os.fsencode(real).decode(errors="replace")) != real:
            # Neither rignore nor watchfiles takes such a path.
            self.warning = f"Changes in {shown} are not watched, because its path is not UTF-8. Rename it."
            return
        if exists and self._snapshot is None:
            # Everything in a root that has reappeared counts as new.
            self._snapshot = Snapshot(real, since if first else 0, self._limits.entries)
            replaced = not first
        # A file deleted before the first listing cannot be named, so its folder is reported instead.
        if replaced or (first and changed_since(nearest_ctime(real), since)):
            yield Difference(real, nearest_ctime(real), False, is_folder=True)
        if self._snapshot:
            if replaced or self.warning or stamp_of(status) != self._snapshot.inode:
                self._snapshot.moved.add(real)
            self.warning = None
            self._snapshot.inode, self._snapshot.names = stamp_of(status), self._names
            yield from self._snapshot.read_all(since)

    def _compare(self, folders: Collection[str], renew: bool) -> Iterator[None]:
        for path in folders:
            yield None
            if (snapshot := self._snapshot) is None or path not in snapshot.folders:
                continue
            if snapshot.is_outdated(path):
                self._suspects.setdefault(path, set())
                # No event reported this change, so the folder's watch may be dead.
                if renew and path in self.directories:
                    self.moved.add(path)
            for name in snapshot.compare(path):
                if name:
                    self._suspects.setdefault(path, set()).add(name)
                yield None

    def _publish(self, snapshot: Snapshot) -> None:
        moved, snapshot.moved = snapshot.moved, set()
        if not moved or self.warning:
            return
        if len(snapshot.folders) > self._limits.directories:
            self.poll(f"it has more than {self._limits.directories:,} directories. {_SIZE_ADVICE}")
            return
        self.directories = set(snapshot.folders)
        self.moved |= moved

    def _release(self) -> None:
        self.moved |= self.directories
        self.directories = set()
