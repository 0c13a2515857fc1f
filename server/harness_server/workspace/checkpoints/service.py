"""The public interface to checkpoints: save, compare, restore and garbage-collect file versions."""

import io
import os
import threading
import time
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

import msgspec

from harness_server.common.safe_files import read_or_empty, real_folder
from harness_server.common.text import clean
from harness_server.workspace.checkpoints import patches, restoring, snapshots, trees
from harness_server.workspace.checkpoints.disk import read_entry
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import (
    CheckpointError,
    FileChange,
    Limits,
    RestoreResult,
    make_version,
    split_version,
)
from harness_server.workspace.tree import TooLarge

_TOO_LARGE_SECONDS = 3600


class Checkpoints:
    """Saves, compares and restores versions of a project's files, for diff and undo.

    Every method does blocking I/O, is thread-safe and raises only `CheckpointError`.
    """

    def __init__(self, folder: Path, limits: Limits | None = None) -> None:
        """Stores checkpoints in `folder`, made on first use. It and its `state` parent are never saved."""
        self._state = _real(folder.parent if folder.parent.name == "state" else folder)
        self._storage = Storage(folder / "checkpoints.db")
        self._limits = limits or Limits()
        self.objects = self._storage.objects
        # One folder for each session, with the traced changes that are not in its log yet.
        self.traces = folder / "traces"
        self._root_locks: dict[Path, threading.Lock] = {}
        # For each root found too large: when to try again, and the `.gitignore` that it had.
        self._too_large: dict[Path, tuple[float, bytes]] = {}

    @property
    def max_bytes(self) -> int:
        return self._limits.max_bytes

    def version(self, root: Path, path: Path) -> str | None:
        """Saves one file, wherever it is, and returns its version, or None if it is absent or a folder.

        A link is saved as a link. A file that cannot be saved, such as one over the limit, raises an error.
        """
        path = root / path
        with _as_checkpoint_error(f"Cannot save {path}"):
            parent = _real(path.parent)
            if parent.is_relative_to(self._state):
                raise CheckpointError("it is part of Harness's own state")
            try:
                with real_folder(parent) as folder:
                    entry = read_entry(folder, path.name, self._limits.file_bytes)
            except (FileNotFoundError, NotADirectoryError):
                return None
            if entry is None:
                return None
            mode, data = entry
            key = content_id(data)
            self._storage.put({key: data})
            return make_version(mode, key)

    def snapshot(self, root: Path, misnamed: Callable[[str], object] = str) -> str:
        """Saves every file under `root` that is tracked or not ignored, and returns the snapshot's id.

        `misnamed` is given each path that is left out for not being UTF-8.
        """
        with _as_checkpoint_error(f"Cannot take a checkpoint of {root}"):
            root = _real(root)
            if root.is_relative_to(self._state):
                raise CheckpointError("it is part of Harness's own state")
            with self._lock(root):
                rules = read_or_empty(f"{root}/.gitignore")
                until, old_rules = self._too_large.get(root, (0, b""))
                if time.monotonic() >= until or rules != old_rules:
                    try:
                        return snapshots.take(
                            self._storage, str(root), str(self._state), self._limits, misnamed
                        )
                    except TooLarge:
                        self._too_large[root] = time.monotonic() + _TOO_LARGE_SECONDS, rules
            raise CheckpointError(
                f"it holds more than {self._limits.tree_entries:,} files and folders or "
                f"{self._limits.tree_bytes / 1e9:g} GB. Work in a smaller folder, or list the bulk in its "
                ".gitignore"
            )

    def changes(self, root: Path, before: str, after: str) -> list[FileChange]:
        """Lists the files that differ between two snapshots, by path, except those that either left out."""
        with _as_checkpoint_error("Cannot compare the checkpoints"):
            found = trees.compare(self._storage, str(_real(root)), before, after)
            return sorted(found, key=lambda change: change.path)

    def diff(
        self, root: Path, changes: Sequence[FileChange], limit: int, hide: Callable[[str], str] = str
    ) -> str:
        with _as_checkpoint_error("Cannot show the changes"):
            return patches.render(self._storage.get, _real(root), changes, limit, hide)

    def open(self, version: str) -> BinaryIO:
        """Opens a version's content, which may be too large for memory."""
        with _as_checkpoint_error("Cannot read the saved copy"):
            key = split_version(version)[1]
            with suppress(FileNotFoundError):
                return open(self.objects / key, "rb")
            return io.BytesIO(self._storage.get(key))

    def content(self, version: str) -> bytes:
        with _as_checkpoint_error("Cannot show the file"):
            return self._storage.get(split_version(version)[1])

    def restore(self, root: Path, changes: Sequence[FileChange]) -> RestoreResult:
        """Reverts each file to `before` if it is still `after`. Idempotent; takes one change per path."""
        with _as_checkpoint_error("Cannot restore the files"):
            root = _real(root)
            with self._lock(root):
                return restoring.restore(self._storage.get, root, changes, self._limits.file_bytes)

    def collect_garbage(self, live: Mapping[Path, Collection[str]]) -> None:
        """Deletes saved data, except the `live` versions and snapshots, their roots' latest, and recent."""
        if not os.path.exists(self._storage.path):
            return
        with _as_checkpoint_error("Cannot free old checkpoints"):
            cutoff = time.time() - self._limits.grace_seconds
            starts = self._storage.drop_caches({str(_real(root)) for root in live}, cutoff)
            # A recent snapshot is mostly made of old objects, which must be kept too.
            starts += self._storage.trees_since(cutoff)
            starts += [key for keys in live.values() for key in keys]
            self._storage.sweep(trees.reachable(self._storage, starts), cutoff)

    def _lock(self, root: Path) -> threading.Lock:
        return self._root_locks.setdefault(root, threading.Lock())


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))


@contextmanager
def _as_checkpoint_error(attempt: str) -> Iterator[None]:
    try:
        yield
    except (CheckpointError, OSError, ValueError, msgspec.DecodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CheckpointError(clean(f"{attempt}: {reason}.")) from error
