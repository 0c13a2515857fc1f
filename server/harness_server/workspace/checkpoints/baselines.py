"""Takes and compares snapshots of projects, for the calls whose writes cannot be traced.

A snapshot covers everything but dependency folders. The first copies the project, and a daemon's first
checks every file's `stat`. Later ones look only where the kernel has reported a write.
"""

import os
import threading
import time
from collections.abc import Callable, Collection, Iterable
from functools import cache
from pathlib import Path

from msgspec import Struct, field

from harness_server.common.text import clean
from harness_server.workspace.checkpoints.changed_paths import ChangedPaths, mapped_files
from harness_server.workspace.checkpoints.classify import own_git_folder
from harness_server.workspace.checkpoints.differences import Differences, compare
from harness_server.workspace.checkpoints.scan import Scan
from harness_server.workspace.checkpoints.snapshots import SnapshotWriter
from harness_server.workspace.checkpoints.storage import MissingObject, Storage
from harness_server.workspace.checkpoints.trees import ROOT, Entry, Trees, key_of, name_of
from harness_server.workspace.checkpoints.values import (
    CheckpointError,
    Limits,
    as_checkpoint_error,
    is_folder,
    split_version,
)
from harness_server.workspace.watcher.inotify import Inotify


class _Root(Struct):
    changed: ChangedPaths
    lock: threading.Lock = field(default_factory=threading.Lock)
    snapshot: str | None = None
    # The bytes of large files copied since `period_began`.
    copied: int = 0
    period_began: float = field(default_factory=time.monotonic)


class Baselines:
    """Every method does blocking I/O, is thread-safe and raises only `CheckpointError`."""

    def __init__(self, storage: Storage, state: Path, limits: Callable[[], Limits], inotify: Inotify) -> None:
        self._storage = storage
        self._state = state
        self._limits = limits
        self._inotify = inotify
        self._trees = Trees(storage)
        self._lock = threading.Lock()
        self._roots: dict[str, _Root] = {}

    def snapshot(self, root: Path, *, mapped: bool = False) -> str:
        """Saves all that was written under `root` before this call, and returns the snapshot's id.

        With `mapped`, it also looks for writes through `mmap` by programs that are still running.
        """
        with as_checkpoint_error(f"Cannot take a checkpoint of {root}"):
            path = os.path.realpath(root)
            if Path(path).is_relative_to(self._state):
                raise CheckpointError("it is part of Harness's own state")
            with self._lock:
                known = self._roots.setdefault(path, _Root(ChangedPaths(self._inotify)))
            with known.lock:
                written = mapped_files(path) if mapped else set()
                try:
                    snapshot = self._take(path, known, self._storage.latest_snapshot(path), written)
                except MissingObject:
                    snapshot = self._take(path, known, None, written)
                # The other names of a new hard link can be anywhere.
                return (
                    self._take(path, known, snapshot, written) if known.changed.found_hard_link else snapshot
                )

    def compare(self, root: Path, before: str, after: str) -> Differences:
        if before == after:
            return Differences()
        with as_checkpoint_error("Cannot compare the checkpoints"):
            return compare(self._trees, os.path.realpath(root), before, after)

    def versions(self, root: Path, snapshot: str, paths: Iterable[str]) -> dict[str, str | None]:
        """Returns what a snapshot has for each of these paths that it covers."""
        with as_checkpoint_error("Cannot read the checkpoint"):
            find = self._finder(root, snapshot)
            entries = {path: find(path) for path in paths}
            return {path: entry.version for path, entry in entries.items() if entry and not entry.problem}

    def reader(self, root: Path, snapshot: str) -> Callable[[str], bytes | None]:
        """Returns a function that reads a snapshot's files. It gives None where there was no file."""
        find = self._finder(root, snapshot)

        def read(path: str) -> bytes | None:
            with as_checkpoint_error("Cannot read the checkpoint"):
                if (entry := find(path) or Entry()).problem:
                    raise CheckpointError(entry.problem)
                is_file = entry.version and not is_folder(entry.version)
                return self._storage.get(split_version(entry.version or "")[1]) if is_file else None

        return read

    def first_unsaved(self, root: Path, snapshot: str, paths: Iterable[Path]) -> tuple[str, str] | None:
        """Finds a file at or below one of `paths` that a snapshot has no copy of, and says why."""
        with as_checkpoint_error("Cannot read the checkpoint"):
            trees, top = self._trees, Path(os.path.realpath(root))
            for path in (path for path in paths if path.is_relative_to(top)):
                found, entry = path, self._finder(root, snapshot)(str(path)) or Entry()
                if entry.problem and not os.path.lexists(path):
                    continue
                while entry.unsaved and entry.tree:
                    key, entry = min(each for each in trees.entries(entry.tree).items() if each[1].unsaved)
                    found /= name_of(key)
                if entry.unsaved and entry.problem:
                    return clean(str(found)), entry.problem
            return None

    def watched_roots(self) -> set[Path]:
        """Does no I/O."""
        return set(map(Path, self._roots.copy()))

    def release(self, keep: Collection[Path] = ()) -> None:
        """Frees memory, and the kernel's watches on all roots but `keep`, which other programs need too."""
        self._trees = Trees(self._storage)
        with self._lock:
            for path, known in list(self._roots.items()):
                if Path(path) not in keep and not known.lock.locked():
                    self._roots.pop(path).changed.close()

    def _finder(self, root: Path, snapshot: str) -> Callable[[str], Entry | None]:
        """Returns what finds a path's entry, or that of an unsaved folder above it. None is not covered."""
        trees, real = self._trees, os.path.realpath(root)
        tops = {real if key == ROOT else name_of(key): entry for key, entry in trees.tops(snapshot).items()}

        @cache
        def find(path: str) -> Entry | None:
            parent, name = os.path.split(path)
            if path in tops or not name:
                return tops.get(path)
            above = find(parent)
            return above if not above or above.problem else trees.find(above.tree, key_of(name)) or Entry()

        return find

    def _take(self, root: str, known: _Root, latest: str | None, written: set[str]) -> str:
        trees, limits = self._trees, self._limits()
        known.changed.begin(written)
        # The events say nothing of a snapshot other than the last one.
        known.changed.everything |= latest != known.snapshot
        old = {ROOT: Entry()} | trees.tops(latest)
        tops = {key: name_of(key) for key in old} | {ROOT: root}
        if (git_folder := own_git_folder(Path(root))) and not Path(git_folder).is_relative_to(root):
            tops[key_of(git_folder)] = git_folder
        scan = Scan(trees, known.changed, str(self._state))
        scan.run(tops, old)
        snapshot = latest
        if not snapshot or scan.files or any(folder.is_changed for folder in scan.folders):
            if time.monotonic() - known.period_began > limits.grace_seconds:
                known.copied, known.period_began = 0, time.monotonic()
            writer = SnapshotWriter(
                self._storage, root, limits.max_bytes, limits.max_bytes // 2 - known.copied
            )
            snapshot = writer.write(scan, trees, old)
            known.copied = limits.max_bytes // 2 - writer.large_allowance
            self._storage.set_latest_snapshot(root, snapshot)
        known.snapshot = snapshot
        known.changed.finish()
        return snapshot
