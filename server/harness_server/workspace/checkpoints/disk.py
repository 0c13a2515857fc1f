"""Reading a project's files without being led elsewhere by a link or held up by a pipe."""

import errno
import os
import stat

LINK_MODE = stat.S_IFLNK


def read_entry(folder: int, name: str, limit: int) -> tuple[int, bytes] | None:
    """The mode and bytes of a file or link. None for nothing, or a folder. Raises `OSError`."""
    try:
        mode = os.lstat(name, dir_fd=folder).st_mode
    except FileNotFoundError:
        return None
    if stat.S_ISDIR(mode):
        return None
    if stat.S_ISLNK(mode):
        return LINK_MODE, os.readlink(os.fsencode(name), dir_fd=folder)
    if not stat.S_ISREG(mode):
        raise OSError(errno.EINVAL, "it is not a regular file")
    return stat.S_IFREG | mode & 0o777, _read(name, limit, os.O_NOFOLLOW, folder)


def read_or_empty(path: str) -> bytes:
    """For ignore files and git's own, which may be missing or links."""
    try:
        return _read(path, 100_000_000) if os.path.isfile(path) else b""
    except OSError:
        return b""


def _read(name: str, limit: int, flags: int = 0, folder: int | None = None) -> bytes:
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
