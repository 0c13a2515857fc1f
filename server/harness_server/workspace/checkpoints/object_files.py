"""Saved contents that are kept as files named by their id: the large ones, and those from traced commands."""

import errno
import fcntl
import hashlib
import os
import secrets
from collections.abc import Iterator
from contextlib import suppress

_CHUNK = 1 << 20
_FICLONE = 0x40049409
_ID_LENGTH = 40
# Copies stop short of a full disk, which would stall the daemon and the user's own programs.
_RESERVE_BYTES = 500_000_000
_RESERVE_SHARE = 10
_MIN_RESERVE_BYTES = 4_000_000


def content_id(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:_ID_LENGTH]


def file_id(descriptor: int) -> str:
    """Returns the `content_id` of an open file, without holding it all in memory."""
    digest, offset = hashlib.sha256(), 0
    while chunk := os.pread(descriptor, _CHUNK, offset):
        digest.update(chunk)
        offset += len(chunk)
    return digest.hexdigest()[:_ID_LENGTH]


def is_whole(path: str) -> bool:
    """Whether an object file still has the content that its name says. Raises `OSError`."""
    with open(path, "rb", buffering=0) as file:
        return file_id(file.fileno()) == os.path.basename(path)


def require_room(folder: str, size: int) -> None:
    """Raises `OSError` if `size` more bytes would leave the disk of `folder` nearly full."""
    disk = os.statvfs(folder)
    reserve = min(_RESERVE_BYTES, disk.f_blocks * disk.f_frsize // _RESERVE_SHARE)
    # A small file may use most of the reserve, so that ordinary edits go on.
    if disk.f_bavail * disk.f_frsize - size < min(reserve, max(size * _RESERVE_SHARE, _MIN_RESERVE_BYTES)):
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
    try:
        os.utime(target)
    except FileNotFoundError:
        os.utime(path)
        with suppress(FileExistsError):
            os.link(path, target)


def statuses(folder: str) -> Iterator[tuple[str, os.stat_result]]:
    """Yields the name and `stat` of each file in `folder` and below it, drafts included."""
    with suppress(FileNotFoundError), os.scandir(folder) as entries:
        for entry in entries:
            with suppress(FileNotFoundError):
                if entry.is_dir(follow_symlinks=False):
                    yield from statuses(entry.path)
                else:
                    yield entry.name, entry.stat(follow_symlinks=False)


def last_used(status: os.stat_result) -> float:
    # A new hard link to a project's file has that file's old mtime.
    return max(status.st_mtime, status.st_ctime) if status.st_nlink > 1 else status.st_mtime


def delete_unless_used(folder: str, name: str, cutoff: float) -> bool:
    """Deletes an object file that has not been saved again since `cutoff`, and returns whether it is gone."""
    path, aside = f"{folder}/{name}", f"{folder}/.{secrets.token_hex(8)}"
    with suppress(FileNotFoundError):
        if last_used(os.lstat(path)) >= cutoff:
            return False
        # Once it is moved, a save can no longer renew it. A full disk may refuse the new name.
        try:
            os.rename(path, aside)
        except OSError:
            aside = path
        if os.lstat(aside).st_mtime >= cutoff:
            os.rename(aside, path)
            return False
        os.unlink(aside)
    return True
