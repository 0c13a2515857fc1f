"""Reads the version of a file, link or folder for the tracer, and saves its content. Raises `OSError`."""

import errno
import os
import stat
from contextlib import ExitStack

from harness_server.common.safe_files import open_real
from harness_server.processes.tracing.segments import SegmentWriter
from harness_server.workspace.checkpoints.object_files import content_id, file_id
from harness_server.workspace.checkpoints.values import folder_version, make_version

# What a command leaves in a larger file is not copied: undo needs only its id, and saves it for redo itself.
LARGE_BYTES = 8_000_000
_SMALL_BYTES = 1 << 16

Stamp = tuple[int, ...]


def status_of(path: str) -> os.stat_result | None:
    try:
        return os.lstat(path)
    except (FileNotFoundError, NotADirectoryError):
        return None


def stamp_of(info: os.stat_result | None) -> Stamp:
    if not info or stat.S_ISDIR(info.st_mode):
        return (info.st_mode,) if info else ()
    return info.st_ino, info.st_size, info.st_mtime_ns, info.st_ctime_ns


def open_if_regular(path: str, info: os.stat_result | None, stack: ExitStack) -> int | None:
    if not (info and stat.S_ISREG(info.st_mode)):
        return None
    try:
        descriptor = open_real(path, os.O_RDONLY)
    except PermissionError:
        descriptor = _open_unreadable(path)
    stack.callback(os.close, descriptor)
    return descriptor


def read(
    path: str, info: os.stat_result | None, descriptor: int | None, keep: SegmentWriter | None, link: bool
) -> tuple[str | None, bool]:
    """Returns a path's version, and whether its content went to `keep` by a hard link, as `link` allows."""
    if info and stat.S_ISDIR(info.st_mode):
        return folder_version(info.st_mode), False
    save = keep.save_bytes if keep else content_id
    if info and stat.S_ISLNK(info.st_mode):
        return make_version(stat.S_IFLNK, save(os.readlink(os.fsencode(path)))), False
    if not info or descriptor is None:
        # A pipe or a socket has no content to lose.
        return None, False
    mode, linked = stat.S_IFREG | info.st_mode & 0o777, False
    if not keep:
        key = file_id(descriptor)
    elif info.st_size <= _SMALL_BYTES:
        key = save(os.pread(descriptor, 2 * _SMALL_BYTES, 0))
    else:
        is_own = info.st_nlink == 1 and info.st_uid == os.geteuid() and bool(mode & stat.S_IRUSR)
        key, linked = keep.save_file(descriptor, info.st_size, link and is_own)
    return make_version(mode, key), linked


def read_result(
    path: str, info: os.stat_result | None, descriptor: int | None, keep: SegmentWriter | None
) -> str | None:
    """Returns the version that a command left. Its content is saved if it is small and there is room."""
    # Undo compares these two of git's files entry by entry, and a large project's are large.
    is_merged = os.path.basename(path) in ("index", "packed-refs")
    if keep and info and (info.st_size <= LARGE_BYTES or is_merged):
        try:
            return read(path, info, descriptor, keep, link=False)[0]
        except OSError:
            pass
    return read(path, info, descriptor, None, link=False)[0]


def _open_unreadable(path: str) -> int:
    """Opens a file that its owner has made unreadable, by lending it the permission for a moment."""
    handle = open_real(path, os.O_PATH)
    try:
        name, mode = f"/proc/self/fd/{handle}", os.fstat(handle).st_mode
        if not stat.S_ISREG(mode):
            raise PermissionError(errno.EACCES, "it has been replaced")
        os.chmod(name, mode | stat.S_IRUSR)
        try:
            return os.open(name, os.O_RDONLY)
        finally:
            os.chmod(name, mode)
    finally:
        os.close(handle)
