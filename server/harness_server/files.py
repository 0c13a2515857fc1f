"""Writing a file so that a failure halfway leaves the old one whole."""

import errno
import os
import secrets
import shutil
import stat
from contextlib import suppress
from pathlib import Path


def write_private(path: Path, data: bytes) -> None:
    """Replaces one of the daemon's own files, readable by the owner alone."""
    _swap_in(path, data, mode=0o600)


def replace_contents(path: Path, data: bytes) -> None:
    """Writes a user's file, keeping its mode, owner, attributes and links. Raises `OSError`."""
    path = Path(os.path.realpath(path))
    try:
        old = path.stat()
    except FileNotFoundError:
        path.parent.mkdir(parents=True, exist_ok=True)
        _swap_in(path, data, mode=0o666)
        return
    if not stat.S_ISREG(old.st_mode):
        raise OSError(errno.EINVAL, "Not a regular file", str(path))
    # A rename asks only the folder for permission, and so would replace a read-only file.
    if not os.access(path, os.W_OK):
        raise PermissionError(errno.EACCES, "The file is read-only", str(path))
    if old.st_nlink > 1:
        _overwrite(path, data)
        return
    try:
        _swap_in(path, data, mode=0o600, like=old)
    except OSError as error:
        # The folder is closed to us, the owner is someone else, or the file is a mount point.
        if error.errno not in (errno.EACCES, errno.EPERM, errno.EROFS, errno.EINVAL, errno.EBUSY):
            raise
        _overwrite(path, data)


def _swap_in(path: Path, data: bytes, mode: int, like: os.stat_result | None = None) -> None:
    draft = path.with_name(f".{secrets.token_hex(6)}.tmp")
    try:
        with open(draft, "xb", opener=lambda name, flags: os.open(name, flags, mode)) as file:
            file.write(data)
            file.flush()
            if like:
                os.fchown(file.fileno(), like.st_uid, like.st_gid)
                shutil.copystat(path, draft)
                # copystat brought the old times along, which would hide the change from build tools.
                os.utime(draft)
            os.fsync(file.fileno())
        draft.replace(path)
    finally:
        draft.unlink(missing_ok=True)


def _overwrite(path: Path, data: bytes) -> None:
    """Keeps the inode. The part that needs new space goes first, so a full disk fails before any harm."""
    with open(path, "r+b", buffering=0) as file:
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
    """Writes all of `data`. A nearly full disk takes part of a write and only refuses the next."""
    done = 0
    while done < len(data):
        done += os.pwrite(descriptor, memoryview(data)[done:], offset + done)
