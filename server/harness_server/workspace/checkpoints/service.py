"""The public interface to checkpoints: save, compare, restore and garbage-collect file versions."""

import os
import time
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from harness_server.common.safe_files import real_folder
from harness_server.workspace.checkpoints import garbage, patches, space
from harness_server.workspace.checkpoints.baselines import Baselines
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import (
    CheckpointError,
    FileChange,
    Limits,
    as_checkpoint_error,
    is_folder,
    make_version,
    split_version,
)
from harness_server.workspace.watcher.inotify import Inotify


class Checkpoints:
    """Saves, compares and restores versions of a project's files, for diff and undo.

    Every method does blocking I/O, is thread-safe and raises only `CheckpointError`.
    """

    def __init__(
        self,
        folder: Path,
        limits: Limits | Callable[[], Limits] | None = None,
        inotify: Inotify | None = None,
    ) -> None:
        """Stores checkpoints in `folder`, made on first use. It and its `state` parent are never saved."""
        self._state = _real(folder.parent if folder.parent.name == "state" else folder)
        self._storage = Storage(folder / "checkpoints.db")
        self._folder = folder
        self._read_limits = limits if callable(limits) else lambda: limits or Limits()
        self.objects = self._storage.objects
        # One folder for each session, with the traced changes that are not in its log yet.
        self.traces = folder / "traces"
        self.baselines = Baselines(self._storage, self._state, lambda: self._limits, inotify or Inotify())

    @property
    def _limits(self) -> Limits:
        return self._read_limits()

    @property
    def max_bytes(self) -> int:
        return self._limits.max_bytes

    def version(self, root: Path, path: Path, *, folders: bool = False) -> str | None:
        """Saves one file, wherever it is and however large, and returns its version, or None if it is absent.

        A link is saved as a link. A folder counts as absent, unless `folders` is set.
        """
        path = root / path
        with as_checkpoint_error(f"Cannot save {path}"):
            parent = _real(path.parent)
            if parent.is_relative_to(self._state):
                raise CheckpointError("it is part of Harness's own state")
            try:
                with real_folder(parent) as folder:
                    version = self._storage.put_entry(folder, path.name, self.max_bytes)
            except (FileNotFoundError, NotADirectoryError):
                return None
            return None if is_folder(version) and not folders else version

    def save(self, data: bytes, mode: int) -> str:
        """Stores a computed content, and returns its version as a file with `mode`."""
        with as_checkpoint_error("Cannot save the file"):
            self._storage.put({(key := content_id(data)): data})
            return make_version(mode, key)

    def why_missing(self, version: str) -> str:
        """Returns the reason to give the user for a version whose content is not stored."""
        with as_checkpoint_error("Cannot read the saved copy"):
            return self._storage.why_missing(split_version(version)[1])

    def has(self, version: str) -> bool:
        """Whether a version's content is stored. `open` also checks that it is whole."""
        with as_checkpoint_error("Cannot read the saved copy"):
            return is_folder(version) or self._storage.has(split_version(version)[1])

    def diff(
        self, root: Path, changes: Sequence[FileChange], limit: int, hide: Callable[[str], str] = str
    ) -> str:
        with as_checkpoint_error("Cannot show the changes"):
            return patches.render(self._storage.open, _real(root), changes, limit, hide)

    def open(self, version: str) -> BinaryIO:
        """Opens a version's content, which may be too large for memory."""
        with as_checkpoint_error("Cannot read the saved copy"):
            return self._storage.open(split_version(version)[1])

    def content(self, version: str) -> bytes:
        with as_checkpoint_error("Cannot show the file"):
            return self._storage.get(split_version(version)[1])

    def collect_garbage(self, live: Mapping[Path, Collection[str]]) -> None:
        """Deletes saved data, except the `live` versions and snapshots, their roots' latest, and recent."""
        self.baselines.release(keep=self.baselines.watched_roots())
        if self._folder.exists():
            with as_checkpoint_error("Cannot free old checkpoints"):
                real = {str(_real(root)): keys for root, keys in live.items()}
                garbage.collect(self._storage, real, time.time() - self._limits.grace_seconds)

    def shrink(self, turns: Sequence[garbage.SavedTurn], in_use: garbage.InUse) -> set[str]:
        """Frees space until the store fits its budget. Returns the ids of the turns' contents that went."""
        with as_checkpoint_error("Cannot free old checkpoints"):
            # Garbage is safe to delete after the usual time, however long a turn runs.
            since = max(in_use.since, time.time() - self._limits.grace_seconds)
            in_use = garbage.InUse(in_use.saved, {str(_real(Path(root))) for root in in_use.roots}, since)
            return garbage.shrink(self._storage, turns, in_use, self.max_bytes)

    def used_bytes(self) -> int:
        with as_checkpoint_error("Cannot measure the checkpoints"):
            return space.used_bytes(self._storage)

    def stamp(self) -> object:
        """Returns a value that changes when the store grows or its budget changes. It is quick to get."""
        found = [self.max_bytes]
        for path in self._storage.path, f"{self._storage.path}-wal", self.objects:
            with suppress(OSError):
                found.append(os.stat(path).st_mtime_ns if path == self.objects else os.stat(path).st_size)
        return found


def _real(path: Path) -> Path:
    return Path(os.path.realpath(path))
