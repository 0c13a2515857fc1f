"""Reads a project's files for checkpoints, without following symbolic links or blocking on pipes."""

import errno
import fcntl
import os
import signal
import stat
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness_server.common.safe_files import LinkInPath, open_real, read_at_most, real_folder
from harness_server.workspace.checkpoints.object_files import content_id, file_id
from harness_server.workspace.checkpoints.values import folder_version, make_version

LINK_MODE = stat.S_IFLNK


def read_entry(folder: int, name: str, limit: int) -> tuple[int, bytes] | None:
    """Returns the mode and bytes of a file or link, or None if absent or a folder. Raises `OSError`."""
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
    return stat.S_IFREG | mode & 0o777, read_at_most(name, limit, os.O_NOFOLLOW, folder)


def version_on_disk(path: str) -> str | None:
    """Returns the version of what is at `path`, without saving it. Raises `OSError`."""
    parent, name = os.path.split(path)
    try:
        with real_folder(Path(parent)) as folder:
            mode = os.lstat(name, dir_fd=folder).st_mode
            if stat.S_ISDIR(mode):
                return folder_version(mode)
            if stat.S_ISLNK(mode):
                return make_version(LINK_MODE, content_id(os.readlink(os.fsencode(name), dir_fd=folder)))
            if not stat.S_ISREG(mode):
                raise OSError(errno.EINVAL, "it is not a regular file")
            with owner_access(path, mode), open(path, "rb", buffering=0, opener=open_real) as file:
                return make_version(stat.S_IFREG | mode & 0o777, file_id(file.fileno()))
    except (FileNotFoundError, NotADirectoryError):
        return None


@contextmanager
def owner_access(path: str, mode: int) -> Iterator[None]:
    """Lets the owner read a file or folder of this `mode` for a moment, if a `chmod` has locked them out."""
    missing = (0o500 if stat.S_ISDIR(mode) else 0o400) & ~mode
    lent = False
    if missing:
        with suppress(OSError):
            set_permissions(path, mode | missing)
            lent = True
    try:
        yield
    finally:
        if lent:
            with suppress(OSError):
                set_permissions(path, mode)


def set_permissions(path: str, wanted: int) -> None:
    """Sets the bits that versions record, if `path` is of the type in `wanted`. Raises `OSError`."""
    with real_folder(Path(path).parent) as folder:
        name = os.path.basename(path)
        mode = os.lstat(name, dir_fd=folder).st_mode
        if stat.S_IFMT(mode) == stat.S_IFMT(wanted) and not stat.S_ISLNK(mode):
            os.chmod(name, mode & 0o7000 | wanted & 0o777, dir_fd=folder)


def is_open_for_writing(path: str) -> bool:
    """Whether any process is known to have a file open for writing. Only Linux tells."""
    if sys.platform == "linux":
        with suppress(OSError), open(path, "rb", buffering=0, opener=open_real) as file:
            # A writer that arrives during the lease signals its holder, by default with the deadly SIGIO.
            fcntl.fcntl(file, fcntl.F_SETSIG, signal.SIGURG)
            try:
                fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_RDLCK)
            except BlockingIOError:
                return True
            # A child that is being started may share the descriptor, so closing it is not enough.
            fcntl.fcntl(file, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def why_not(error: OSError) -> str:
    """Words a failure to read or write one path, as the reason for leaving it."""
    if isinstance(error, LinkInPath):
        return f"{error.filename} is now a symbolic link"
    return f"it could not be written: {error.strerror}"
