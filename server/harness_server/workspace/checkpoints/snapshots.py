"""Saves the files that a scan found changed, as far as the budget goes, and stores the new snapshot."""

import errno
import os
import shutil
import stat
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from itertools import groupby
from pathlib import Path

from harness_server.common.safe_files import real_folder
from harness_server.workspace.checkpoints.classify import classify
from harness_server.workspace.checkpoints.object_files import file_id
from harness_server.workspace.checkpoints.scan import File, Pacer, Scan, unreadable
from harness_server.workspace.checkpoints.storage import LARGE_BYTES, Batch, Storage
from harness_server.workspace.checkpoints.trees import Entry, Trees
from harness_server.workspace.checkpoints.values import FileChange, is_git_object, make_version

OVER_BUDGET = "there is no room for it in the budget for checkpoints"
DISK_FULL = "the disk has no room for a copy of it"


class SnapshotWriter:
    """Turns one scan into a snapshot.

    A project may use half of the budget. Large and ignored files come last, smallest first, and stop at a
    quarter, so that no amount of data crowds out the ordinary files.
    """

    def __init__(self, storage: Storage, root: str, budget: int, large_allowance: int) -> None:
        self._storage = storage
        self._batch = Batch(storage)
        self._root = root
        self._budget = budget
        # The bytes of large files that may still be copied. Replaced copies stay until they are collected.
        self.large_allowance = large_allowance

    def write(self, scan: Scan, trees: Trees, old: dict[str, Entry]) -> str:
        used = sum(each.size for each in old.values()) + sum(folder.size for folder in scan.folders)
        self._save_files(scan.files, used - sum(file.old.size for file in scan.files if file.old))
        for folder in reversed(scan.folders):
            if folder.parent:
                was = folder.old if folder.old and folder.old.tree else Entry()
                tree = (
                    trees.update(self._batch, was.tree, folder.edits)
                    if folder.edits or not was.tree
                    else was.tree
                )
                size, unsaved = was.size + folder.size, was.unsaved + folder.unsaved
                folder.parent.replace(
                    folder.key, folder.old, Entry(folder.version, tree=tree, size=size, unsaved=unsaved)
                )
        snapshot = trees.update(self._batch, None, {**old, **scan.folders[0].edits})
        self._batch.flush()
        return snapshot

    def _save_files(self, files: list[File], used: int) -> None:
        if not files:
            return
        disk_limit = used + shutil.disk_usage(self._storage.path.parent).free // 2
        data_limit = min(self._budget // 4, disk_limit)
        data = {file.path for file in files if file.size > LARGE_BYTES}
        if used + sum(file.size for file in files) > data_limit:
            ignored, git_folders = classify(
                Path(self._root), [FileChange(f.path, None, "0 0") for f in files]
            )
            in_git = tuple(f"{folder}/" for folder in git_folders)
            data.update(path for path in ignored if not path.startswith(in_git) or is_git_object(path))
            files.sort(key=lambda file: (file.path in data, not is_git_object(file.path), file.size))
        else:
            files.sort(key=lambda file: file.path in data)
        pacer = Pacer()
        for path, group in groupby(files, lambda file: file.folder.path):
            with _open_folder(path) as folder:
                for file in group:
                    room = (data_limit if file.path in data else self._budget // 2) - used
                    disk_is_limit = file.path in data and data_limit == disk_limit and file.size > room
                    entry = self._save(file, folder, room, DISK_FULL if disk_is_limit else OVER_BUDGET)
                    file.folder.replace(os.path.basename(file.path), file.old, entry)
                    used += entry.size if entry else 0
                    pacer.step()

    def _save(self, file: File, folder: int | OSError, room: int, no_room: str) -> Entry | None:
        name, large = os.path.basename(file.path), file.size > LARGE_BYTES
        try:
            if isinstance(folder, OSError):
                raise folder
            if large and is_git_object(file.path) and (version := self._link(folder, name)):
                return Entry(version, None, file.stamp)
            if file.size > (min(room, self.large_allowance) if large else room):
                return Entry(None, no_room, file.stamp, unsaved=1)
            version = self._copy(folder, name)
            self.large_allowance -= (
                file.size if large and not (file.old and file.old.version == version) else 0
            )
            return Entry(version, None, file.stamp, file.racy, size=file.size)
        except (FileNotFoundError, NotADirectoryError):
            return None
        except OSError as error:
            return Entry(None, unreadable(error), file.stamp, unsaved=1)

    def _copy(self, folder: int, name: str) -> str:
        try:
            with open_file(folder, name) as (descriptor, status):
                small = status.st_size <= LARGE_BYTES
                data = os.read(descriptor, status.st_size) if small else b""
                key = "" if small else self._storage.put_file(descriptor)
        except OSError as error:
            if error.errno != errno.ELOOP:
                raise
            return make_version(stat.S_IFLNK, self._batch.add(os.readlink(os.fsencode(name), dir_fd=folder)))
        return file_version(status, key or self._batch.add(data))

    def _link(self, folder: int, name: str) -> str | None:
        """Saves a file that never changes as a hard link. Returns None if the file system refuses."""
        with suppress(OSError), open_file(folder, name) as (descriptor, status):
            key = file_id(descriptor)
            self._storage.objects.mkdir(0o700, exist_ok=True)
            try:
                os.link(name, self._storage.objects / key, src_dir_fd=folder, follow_symlinks=False)
            except FileExistsError:
                os.utime(self._storage.objects / key)
            return file_version(status, key)
        return None


def file_version(status: os.stat_result, key: str) -> str:
    return make_version(stat.S_IFREG | status.st_mode & 0o777, key)


@contextmanager
def open_file(folder: int, name: str) -> Iterator[tuple[int, os.stat_result]]:
    """Opens a regular file, without following a link or waiting on a pipe."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
    try:
        if not stat.S_ISREG((status := os.fstat(descriptor)).st_mode):
            raise OSError(errno.EINVAL, "it is not a regular file")
        yield descriptor, status
    finally:
        os.close(descriptor)


@contextmanager
def _open_folder(path: str) -> Iterator[int | OSError]:
    with ExitStack() as stack:
        folder: int | OSError
        try:
            folder = stack.enter_context(real_folder(Path(path)))
        except OSError as error:
            folder = error
        yield folder
