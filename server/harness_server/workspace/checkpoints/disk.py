"""Reads a project's files for checkpoints, without following symbolic links or blocking on pipes."""

import errno
import os
import stat

from harness_server.common.safe_files import read_at_most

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
