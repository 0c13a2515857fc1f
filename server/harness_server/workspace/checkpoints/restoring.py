"""Restores files to their saved versions for undo, skipping any that have changed since."""

import os
import stat
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness_server.common.safe_files import LinkInPath, real_folder
from harness_server.workspace.checkpoints.disk import LINK_MODE, read_entry
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.values import (
    CheckpointError,
    FileChange,
    Load,
    RestoreResult,
    make_version,
    split_version,
)


def restore(load: Load, root: Path, changes: Sequence[FileChange], limit: int) -> RestoreResult:
    left = {}
    files = {change.path for change in changes if change.before}
    # Deletions go first, to make way where a file became a folder or the reverse.
    for change in sorted(changes, key=lambda change: change.before is not None):
        try:
            _restore_one(load, change, limit)
        except LinkInPath as error:
            # An earlier run may have put a link back in place of this file's folder.
            if change.before or error.filename not in files:
                left[change.path] = f"{error.filename} is now a symbolic link"
        except OSError as error:
            left[change.path] = f"it could not be restored: {error.strerror}"
        except CheckpointError as error:
            left[change.path] = str(error)
    done = [change for change in changes if change.path not in left]
    for folder in {Path(change.path).parent for change in done if change.before is None}:
        _prune(root, folder)
    return RestoreResult(done, left)


def _restore_one(load: Load, change: FileChange, limit: int) -> None:
    path = Path(change.path)
    now = _current(path, limit)
    if now == change.before:
        return
    if not _same_content(now, change.after):
        if _same_content(now, change.before):
            return
        raise CheckpointError("it has changed since" if now else "it has been deleted since")
    if change.before is None:
        with real_folder(path.parent) as folder:
            os.unlink(path.name, dir_fd=folder)
        return
    mode, key = split_version(change.before)
    if now and now != change.after:
        # The permissions were changed since. Do not give back any access that was removed.
        mode &= split_version(now)[0] | ~0o077
    data = load(key)
    with real_folder(path.parent, create=True) as folder:
        _remove_empty_folder(folder, path.name)
        _replace(folder, path.name, mode, data)


def _current(path: Path, limit: int) -> str | None:
    try:
        with real_folder(path.parent) as folder:
            entry = read_entry(folder, path.name, limit)
    except (FileNotFoundError, NotADirectoryError):
        return None
    return make_version(entry[0], content_id(entry[1])) if entry else None


def _same_content(one: str | None, other: str | None) -> bool:
    """Whether two file versions are equal, apart from their read and write permissions."""
    if one is None or other is None:
        return one == other
    (mode, key), (other_mode, other_key) = split_version(one), split_version(other)
    return key == other_key and not (mode ^ other_mode) & ~0o677


def _remove_empty_folder(folder: int, name: str) -> None:
    """Removes a folder that is in the way of a restored file. Raises if it contains any file."""
    try:
        if not stat.S_ISDIR(os.lstat(name, dir_fd=folder).st_mode):
            return
    except FileNotFoundError:
        return
    if any(files for _, _, files, _ in os.fwalk(name, dir_fd=folder)):
        raise CheckpointError("it is now a folder with other files in it")
    for _, names, _, inner in os.fwalk(name, topdown=False, dir_fd=folder):
        for empty in names:
            os.rmdir(empty, dir_fd=inner)
    os.rmdir(name, dir_fd=folder)


def _replace(folder: int, name: str, mode: int, data: bytes) -> None:
    # The temporary name is deterministic, so that a rerun after a crash removes the leftover.
    draft = f".{content_id(os.fsencode(name))[:12]}.undo"
    with suppress(FileNotFoundError):
        os.unlink(draft, dir_fd=folder)
    try:
        if mode == LINK_MODE:
            os.symlink(data, draft, dir_fd=folder)
        else:
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder)
            with open(descriptor, "wb") as file:
                file.write(data)
                file.flush()
                with suppress(OSError):
                    old = os.lstat(name, dir_fd=folder)
                    os.fchown(descriptor, old.st_uid, old.st_gid)
                os.fchmod(descriptor, stat.S_IMODE(mode))
                os.fsync(descriptor)
        os.replace(draft, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(draft, dir_fd=folder)


def _prune(root: Path, path: Path) -> None:
    """Removes a folder inside the root, and then its parents, for as long as they are empty."""
    with suppress(OSError):
        while root in path.parents:
            with suppress(FileNotFoundError), real_folder(path.parent) as folder:
                os.rmdir(path.name, dir_fd=folder)
            path = path.parent
