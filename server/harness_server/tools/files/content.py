"""Opens users' files without hanging, detects binary content, and decodes text."""

import codecs
import errno
import os
import stat
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

import webencodings

from harness_server.common.safe_files import open_real
from harness_server.store.records import digest
from harness_server.tools.threads import Deadline

# How many lines one read gives by default, and how many characters of each.
DEFAULT_LINES = 2000
MAX_LINE = 2000
# Larger files are streamed, never loaded whole.
MAX_WHOLE_BYTES = 10_000_000
SNIFF_BYTES = 8192
_CHUNK = 1 << 18
UTF16_BOMS = (codecs.BOM_UTF16_LE, codecs.BOM_UTF16_BE)


def open_regular(path: Path | str) -> BinaryIO:
    """Opens a regular file, and raises `OSError` for a FIFO or device, which could block forever.

    `path` must be resolved. A symlink in it appeared after the permission check, and is refused.
    """
    mode = os.lstat(path).st_mode
    if not (stat.S_ISREG(mode) or stat.S_ISDIR(mode) or stat.S_ISLNK(mode)):
        raise OSError(errno.EINVAL, "It is a pipe, socket or device, not a regular file")
    return open(path, "rb", opener=open_real)


def is_binary(start: bytes) -> bool:
    if start.startswith(UTF16_BOMS):
        return any(start[at : at + 2] == b"\0\0" for at in range(0, len(start), 2))
    return b"\0" in start


def load(file: BinaryIO) -> tuple[bytes | None, str]:
    """Reads a file's bytes (None if it is too large), and a digest that changes when the file does."""
    status = os.fstat(file.fileno())
    if status.st_size <= MAX_WHOLE_BYTES:
        # Check the length again, since files in /proc report a size of zero.
        data = file.read(MAX_WHOLE_BYTES + 1) or b""
        if len(data) <= MAX_WHOLE_BYTES:
            return data, digest(data)
    return None, f"{status.st_size}:{status.st_mtime_ns}"


def differs(path: str, seen: str) -> bool:
    """Whether a file has been deleted or changed since the digest `seen` was taken."""
    try:
        with open_regular(path) as file:
            return seen not in ("", load(file)[1])
    except OSError:
        return True


def has_id(path: str, content_id: str | None) -> bool:
    """Whether a file has the content that checkpoints know by this id, which is the start of its digest."""
    with suppress(OSError), open_regular(path) as file:
        return content_id is not None and load(file)[1].startswith(content_id)
    return False


def decoded(file: BinaryIO, deadline: Deadline) -> Iterator[str]:
    """Decodes a file in chunks, as `text.decode` would. Raises `TimeoutError` at the deadline."""
    for piece in webencodings.iter_decode(iter(lambda: file.read(_CHUNK) or b"", b""), "utf-8")[0]:
        if deadline.expired:
            raise TimeoutError
        yield piece
