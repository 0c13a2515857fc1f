"""Saved contents that are kept as files named by their id: the large ones, and those from traced commands."""

import errno
import fcntl
import hashlib
import os
import secrets
from contextlib import suppress

_CHUNK = 1 << 20
_FICLONE = 0x40049409
_ID_LENGTH = 40
# Copies stop short of a full disk, which would stall the daemon and the user's own programs.
_RESERVE_BYTES = 500_000_000
_RESERVE_SHARE = 10


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_ID_LENGTH]


def file_id(descriptor: int) -> str:
    """Returns the `content_id` of an open file, without holding it all in memory."""
    digest, offset = hashlib.sha256(), 0
    while chunk := os.pread(descriptor, _CHUNK, offset):
        digest.update(chunk)
        offset += len(chunk)
    return digest.hexdigest()[:_ID_LENGTH]


def require_room(folder: str, size: int) -> None:
    """Raises `OSError` if `size` more bytes would leave the disk of `folder` nearly full."""
    disk = os.statvfs(folder)
    reserve = min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // _RESERVE_SHARE)
    # A small file may use the reserve, so that ordinary edits go on while the disk has any room.
    if disk.f_bavail * disk.f_frsize - size < min(reserve, size * _RESERVE_SHARE):
        raise OSError(errno.ENOSPC, "the disk has no room for a copy")


def copy_into(folder: str, source: int) -> str:
    """Copies an open file to `folder`, by reflink if it can, and returns its id. Failure leaves no file."""
    draft = f"{folder}/.{secrets.token_hex(8)}"
    copy = os.open(draft, os.O_RDWR | os.O_CREAT | os.O_EXCL, 0o600)
    try:
        try:
            fcntl.ioctl(copy, _FICLONE, source)
        except OSError:
            size, offset = os.fstat(source).st_size, 0
            require_room(folder, size)
            # A file that grows meanwhile, such as a log, is copied as far as it was.
            while chunk := os.pread(source, min(_CHUNK, size - offset), offset):
                offset += os.write(copy, chunk)
        # The id comes from the copy, since the source may be changing.
        key = file_id(copy)
        os.replace(draft, f"{folder}/{key}")
        return key
    except BaseException:
        with suppress(OSError):
            os.unlink(draft)
        raise
    finally:
        os.close(copy)


def link_into(folder: str, path: str) -> None:
    """Adds the object file at `path` to `folder`, and marks it as new, so that it outlasts a collection."""
    target = f"{folder}/{os.path.basename(path)}"
    with suppress(FileExistsError):
        os.link(path, target)
    os.utime(target)
