"""Finds what has changed in a project since its last snapshot, by `stat` alone."""

import glob
import os
import stat
import time
from collections.abc import Iterator, Mapping
from contextlib import suppress

from msgspec import Struct, field

from harness_server.common.safe_files import read_or_empty
from harness_server.common.text import clean
from harness_server.workspace import dependencies
from harness_server.workspace.checkpoints.changed_paths import ChangedPaths
from harness_server.workspace.checkpoints.trees import Entry, Trees, key_of, name_of
from harness_server.workspace.checkpoints.values import folder_version, is_git_object

NOT_UTF8 = "its name is not UTF-8"
_SECOND = 1_000_000_000
_FINE_TICK = _SECOND // 20
_COARSE_TICK = 2 * _SECOND
# A reported file up to this size is read even if its stamp is the same, as it can be after `mmap`.
_REREAD_BYTES = 8_000_000
_SLICE_SECONDS = 0.003
_PAUSE_SECONDS = 0.0002


class Folder(Struct):
    """A folder that the scan entered, and the entries to replace in it."""

    path: str
    parent: "Folder | None"
    key: str
    old: Entry | None
    version: str | None
    # Whether to look at everything below it, and not only at what was reported.
    deep: bool
    edits: dict[str, Entry | None] = field(default_factory=dict)
    # By how much the edits change the folder's totals.
    size: int = 0
    unsaved: int = 0

    @property
    def is_changed(self) -> bool:
        return bool(self.edits) or self.version != (self.old.version if self.old else None)

    def replace(self, key: str, old: Entry | None, new: Entry | None) -> None:
        if old != new:
            self.edits[key] = new
            self.size += (new.size if new else 0) - (old.size if old else 0)
            self.unsaved += (new.unsaved if new else 0) - (old.unsaved if old else 0)


class File(Struct, gc=False):
    """A file or link whose content must be saved."""

    path: str
    folder: Folder
    old: Entry | None
    size: int
    stamp: int
    racy: bool


class Pacer:
    """Pauses a long task often, as a `stat` frees the GIL too briefly for the event loop to take it."""

    def __init__(self) -> None:
        self._due = time.monotonic() + _SLICE_SECONDS

    def step(self) -> None:
        if time.monotonic() > self._due:
            time.sleep(_PAUSE_SECONDS)
            self._due = time.monotonic() + _SLICE_SECONDS


class Scan:
    def __init__(self, trees: Trees, changed: ChangedPaths, state: str) -> None:
        self._trees = trees
        self._changed = changed
        self._state = state
        self._started = time.time_ns()
        self._pacer = Pacer()
        self._installed = dependencies.installed_software()
        # The top tree first, and parents before their children.
        self.folders: list[Folder] = []
        self.files: list[File] = []

    def run(self, tops: Mapping[str, str], old: Mapping[str, Entry]) -> None:
        """Scans the folders in `tops`, which has their paths by their keys in the top tree."""
        top = Folder("", None, "", None, None, self._changed.everything)
        self.folders.append(top)
        for key, path in tops.items():
            if os.path.isdir(path):
                self._visit(top, key, path, old.get(key))
            else:
                # It keeps an entry, so that its removal is a change.
                top.replace(key, old.get(key), Entry())
        # The list grows meanwhile.
        for folder in self.folders:
            if folder is not top:
                self._enter(folder)

    def _enter(self, folder: Folder) -> None:
        tree = folder.old.tree if folder.old else None
        if folder.deep:
            old = self._trees.entries(tree)
            try:
                keys = {*old, *map(key_of, os.listdir(folder.path))}
            except (FileNotFoundError, NotADirectoryError):
                keys = set(old)
            entries = [(key, old.get(key)) for key in keys]
        else:
            keys = set(map(key_of, self._changed.names.get(folder.path, ())))
            entries = [(key, self._trees.find(tree, key)) for key in keys]
        prefix = folder.path.rstrip("/")
        for key, entry in entries:
            self._visit(folder, key, f"{prefix}/{name_of(key)}", entry)
            self._pacer.step()

    def _visit(self, parent: Folder, key: str, path: str, old: Entry | None) -> None:
        try:
            status = os.lstat(path)
        except (FileNotFoundError, NotADirectoryError):
            parent.replace(key, old, None)
            return
        except OSError as error:
            parent.replace(key, old, Entry(problem=unreadable(error), unsaved=1))
            return
        if self._is_placeholder(key, path, status):
            parent.replace(key, old, None)
        elif stat.S_ISREG(status.st_mode) or stat.S_ISLNK(status.st_mode):
            self._visit_file(parent, key, path, old, status)
        elif stat.S_ISDIR(status.st_mode) and path != self._state and path not in dependencies.KERNEL:
            self._visit_folder(parent, key, path, old, status)
        else:
            parent.replace(key, old, None)

    def _is_placeholder(self, key: str, path: str, status: os.stat_result) -> bool:
        """Whether a sandbox made this to mount on: see `processes/sandbox/placeholders.py`."""
        if key == "commondir":
            return status.st_size == 3 and read_or_empty(path) == b"./\n"
        if key not in (".git", ".harness") or not status.st_mode & stat.S_ISVTX:
            return False
        self._changed.watch(path, status)
        with suppress(OSError):
            return "HEAD" not in os.listdir(path) if key == ".git" else not os.listdir(path)
        return False

    def _visit_file(
        self, parent: Folder, key: str, path: str, old: Entry | None, status: os.stat_result
    ) -> None:
        stamp, changed = stamp_of(path, status), status.st_ctime_ns
        if status.st_nlink > 1 and not is_git_object(path):
            self._changed.add_hard_link(path, status.st_ino)
        reported = path in self._changed.reported and status.st_size <= _REREAD_BYTES
        if old and old.stamp == stamp and not old.racy and not reported and not self._retries(old):
            return
        if clean(path) != path:
            parent.replace(key, old, Entry(None, NOT_UTF8, stamp, unsaved=1))
            return
        # A whole second indicates a file system with a coarse clock.
        racy = self._started - changed < (_FINE_TICK if changed % _SECOND else _COARSE_TICK)
        self.files.append(File(path, parent, old, status.st_size, stamp, racy))

    def _retries(self, old: Entry) -> bool:
        return bool(old.problem) and self._changed.first

    def _visit_folder(
        self, parent: Folder, key: str, path: str, old: Entry | None, status: os.stat_result
    ) -> None:
        if parent.parent and self._is_dependency(path):
            known = old.stamp if old and old.problem == dependencies.NOT_SAVED else 0
            stamp = max(known, status.st_ctime_ns, *self._dependency_times(path, status))
            parent.replace(key, old, Entry(None, dependencies.NOT_SAVED, stamp))
        elif not os.access(path, os.R_OK | os.X_OK):
            parent.replace(key, old, Entry(None, "it cannot be read", stamp_of(path, status), unsaved=1))
        else:
            # The watch comes before the listing, so that no write falls between the two.
            deep = self._changed.watch(path, status) or parent.deep or not (old and old.tree)
            self.folders.append(Folder(path, parent, key, old, folder_version(status.st_mode), deep))

    def _is_dependency(self, path: str) -> bool:
        return path in self._installed or ("/.git/" not in path and dependencies.is_dependency(path))

    def _dependency_times(self, top: str, status: os.stat_result) -> Iterator[int]:
        """Yields the change times of what was written in a dependency folder, without reading all of it."""
        self._changed.watch(top, status)
        # Where nothing is watched, these still show that a package was added or removed.
        inner = glob.glob(f"{glob.escape(top)}/lib/*/site-packages") if os.path.isdir(f"{top}/lib") else []
        pending, visited = [top, *inner], set()
        for path in pending:
            with suppress(OSError):
                found = os.lstat(path)
                yield found.st_ctime_ns
                if stat.S_ISDIR(found.st_mode) and path not in visited:
                    visited.add(path)
                    pending += (f"{path}/{name}" for name in self._changed.names.get(path, ()))
                    if self._changed.watch_dependency(path):
                        with os.scandir(path) as entries:
                            pending += (each.path for each in entries if each.is_dir(follow_symlinks=False))
            self._pacer.step()


def stamp_of(path: str, status: os.stat_result) -> int:
    identity = status.st_size, status.st_ino, status.st_mode
    # Git never rewrites an object, but it renews its times, and so does a new hard link.
    return hash(identity if is_git_object(path) else (*identity, status.st_ctime_ns, status.st_mtime_ns))


def unreadable(error: OSError) -> str:
    return f"it could not be copied ({error.strerror or error})"
