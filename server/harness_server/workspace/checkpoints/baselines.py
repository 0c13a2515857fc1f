"""Takes and compares snapshots of projects, for the calls whose writes cannot be traced."""

import os
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from pathlib import Path

import msgspec

from harness_server.common.safe_files import read_or_empty
from harness_server.common.text import clean
from harness_server.workspace.checkpoints import snapshots, trees
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import CheckpointError, FileChange, Limits
from harness_server.workspace.tree import TooLarge

_TOO_LARGE_SECONDS = 3600


class Baselines:
    def __init__(self, storage: Storage, state: Path, limits: Limits) -> None:
        self._storage = storage
        self._state = state
        self._limits = limits
        self._root_locks: dict[Path, threading.Lock] = {}
        # For each root found too large: when to try again, and the `.gitignore` that it had.
        self._too_large: dict[Path, tuple[float, bytes]] = {}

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
