"""File reads and writes that keep the old content on failure and never follow a swapped-in symlink."""

import errno
import os
import secrets
import stat
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path, PosixPath

# O_PATH needs no permission to list the folder.
_FOLDER_FLAGS = getattr(os, "O_PATH", os.O_RDONLY) | os.O_DIRECTORY


class RealPath(PosixPath):
    """A path whose symlinks were resolved before its permission check. Opening it refuses any new link."""


class LinkInPath(OSError):
    """Raised when a path that must have no symlinks contains one. `filename` is the link."""


@contextmanager
def real_folder(path: Path, create: bool = False) -> Iterator[int]:
    """Opens a folder without following any symlink, and yields its descriptor. Raises `OSError`."""
    parts, folder = path.absolute().parts, os.open("/", _FOLDER_FLAGS)
    try:
        for depth, name in enumerate(parts[1:], 2):
            try:
                inner = _open_subfolder(folder, name, create)
            except LinkInPath as error:
                error.filename = os.path.join(*parts[:depth])
                raise
            os.close(folder)
            folder = inner
        yield folder
    finally:
        os.close(folder)


def open_real(path: Path | str, flags: int) -> int:
    """An `opener` for `open()` that follows no symlink anywhere in the path, and never waits on a FIFO."""
    path = Path(path)
    with real_folder(path.parent) as folder:
        return _open_in(folder, path.name or ".", flags)


def read_or_empty(path: str) -> bytes:
    """Reads an optional file such as `.gitignore`, following symlinks. Returns b"" if it is unreadable."""
    try:
        return read_at_most(path, 100_000_000) if os.path.isfile(path) else b""
    except OSError:
        return b""


def read_at_most(name: str, limit: int, flags: int = 0, folder: int | None = None) -> bytes:
    """Reads a whole file, raising `OSError` if it is larger than `limit` bytes."""
    descriptor = os.open(name, os.O_RDONLY | os.O_NONBLOCK | flags, dir_fd=folder)
    try:
        size = os.fstat(descriptor).st_size
        data = b""
        while max(size, len(data)) <= limit:
            if not (more := os.read(descriptor, max(size - len(data), 65536))):
                return data
            data += more
        raise OSError(errno.EFBIG, f"it is larger than {limit / 1e6:g} MB")
    finally:
        os.close(descriptor)


def write_private(path: Path, data: bytes, mode: int = 0o600) -> None:
    """Atomically writes one of the daemon's own files, readable only by its owner."""
    with real_folder(Path(os.path.realpath(path.parent))) as folder:
        _atomic_write(folder, path.name, data, mode=mode)


def replace_contents(
    path: Path, data: bytes, *, in_place: bool = True, check: Callable[[], None] = lambda: None
) -> None:
    """Writes a user's file, keeping its mode, owner, attributes and links. Raises `OSError`.

    Symbolic links are followed, unless `path` is a `RealPath`. Without `in_place` the file is always
    replaced, so that its hard links keep the old content. `check` runs at the last moment, and may raise.
    """
    if not isinstance(path, RealPath):
        path = RealPath(os.path.realpath(path))
    name = path.name or "."
    with real_folder(path.parent, create=True) as folder:
        try:
            old = os.lstat(name, dir_fd=folder)
        except FileNotFoundError:
            _atomic_write(folder, name, data, mode=0o666, check=check)
            return
        if not stat.S_ISREG(old.st_mode):
            raise OSError(errno.EINVAL, "Not a regular file", str(path))
        # A rename needs permission only on the folder, so it would replace a read-only file.
        if not os.access(name, os.W_OK, dir_fd=folder):
            raise PermissionError(errno.EACCES, "The file is read-only", str(path))
        if in_place and old.st_nlink > 1:
            check()
            _overwrite(folder, name, data)
            return
        try:
            _atomic_write(folder, name, data, mode=0o600, like=old, check=check)
        except OSError as error:
            # The folder is not writable, someone else owns the file, or the file is a mount point.
            refused = error.errno in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY)
            if not (refused and in_place):
                raise
            check()
            _overwrite(folder, name, data)


def remove_temp_files(path: Path) -> None:
    """Deletes the temporary files left by a write to this path whose process was killed."""
    with suppress(OSError), real_folder(path.parent) as folder:
        for temp in path.parent.glob(f"{_temp_prefix(path.name)}*.tmp"):
            os.unlink(temp.name, dir_fd=folder)


def _temp_prefix(name: str) -> str:
    return f".harness-{zlib.crc32(os.fsencode(name)):08x}"


def _open_subfolder(folder: int, name: str, create: bool) -> int:
    try:
        return _open_in(folder, name, _FOLDER_FLAGS)
    except FileNotFoundError:
        if not create:
            raise
    with suppress(FileExistsError):
        os.mkdir(name, dir_fd=folder)
    return _open_in(folder, name, _FOLDER_FLAGS)


def _open_in(folder: int, name: str, flags: int, mode: int = 0o666) -> int:
    try:
        return os.open(name, flags | os.O_NOFOLLOW | os.O_NONBLOCK, mode, dir_fd=folder)
    except OSError as error:
        if error.errno in (errno.ELOOP, errno.ENOTDIR) and stat.S_ISLNK(
            os.lstat(name, dir_fd=folder).st_mode
        ):
            raise LinkInPath(errno.ELOOP, "The path has a new or circular symlink", name) from None
        raise


def _atomic_write(
    folder: int,
    name: str,
    data: bytes,
    mode: int,
    like: os.stat_result | None = None,
    check: Callable[[], None] = lambda: None,
) -> None:
    temp = f"{_temp_prefix(name)}{secrets.token_hex(4)}.tmp"
    try:
        with open(temp, "xb", opener=lambda _, flags: _open_in(folder, temp, flags, mode)) as file:
            file.write(data)
            file.flush()
            if like:
                os.fchown(file.fileno(), like.st_uid, like.st_gid)
                copy_attributes(folder, name, file.fileno())
                os.fchmod(file.fileno(), stat.S_IMODE(like.st_mode))
            os.fsync(file.fileno())
        check()
        os.replace(temp, name, src_dir_fd=folder, dst_dir_fd=folder)
    finally:
        with suppress(FileNotFoundError):
            os.unlink(temp, dir_fd=folder)


def copy_attributes(folder: int, name: str, target: int) -> None:
    """Copies a file's extended attributes where that is allowed. Python supports them only on Linux."""
    if not hasattr(os, "listxattr"):
        return
    with suppress(OSError), open(_open_in(folder, name, os.O_RDONLY), "rb") as source:
        for attribute in os.listxattr(source.fileno()):
            with suppress(OSError):
                os.setxattr(target, attribute, os.getxattr(source.fileno(), attribute))


def _overwrite(folder: int, name: str, data: bytes) -> None:
    """Rewrites a file in place, keeping its inode. It grows first, so a full disk fails before any damage."""
    with open(name, "r+b", buffering=0, opener=lambda _, flags: _open_in(folder, name, flags)) as file:
        old = file.readall()
        try:
            write_at(file.fileno(), data[len(old) :], len(old))
            write_at(file.fileno(), data[: len(old)], 0)
            file.truncate(len(data))
            os.fsync(file.fileno())
        except OSError:
            with suppress(OSError):
                file.truncate(len(old))
                write_at(file.fileno(), old, 0)
            raise


def write_at(descriptor: int, data: bytes, offset: int) -> None:
    """Writes all of `data` at an offset, looping because a nearly full disk accepts partial writes."""
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
