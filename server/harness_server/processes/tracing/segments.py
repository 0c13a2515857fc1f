"""A trace on disk: numbered folders, each with a journal and the contents that it refers to.

The tracer writes a segment, and the daemon reads it and deletes it once it is in the log. So a change
outlasts the death of either.
"""

import errno
import os
import shutil
from collections import Counter
from collections.abc import Iterator
from contextlib import suppress

import msgspec
from msgspec import Struct

from harness_server.workspace.checkpoints import object_files
from harness_server.workspace.checkpoints.values import split_version


class Line(Struct, frozen=True, array_like=True, tag=True):
    path: str


class Began(Line, frozen=True):
    """A path is about to change."""

    version: str | None


class Ended(Line, frozen=True):
    """A path's change is over."""

    version: str | None
    uncertain: bool
    commands: tuple[str, ...]


class Carried(Line, frozen=True):
    """A path's change goes on in the next segment."""


class NotSaved(Line, frozen=True):
    reason: str


class Refused(Line, frozen=True):
    """A write was failed, because the old content could not be saved."""

    reason: str


AnyLine = Began | Ended | Carried | NotSaved | Refused
_DECODER = msgspec.json.Decoder(AnyLine)


def numbers(folder: str) -> list[int]:
    try:
        return sorted(int(name) for name in os.listdir(folder) if name.isdigit())
    except FileNotFoundError:
        return []


def read(segment: str) -> Iterator[AnyLine]:
    with suppress(FileNotFoundError), open(f"{segment}/journal", "rb") as file:
        for line in file:
            # A full disk or a kill can cut a line short.
            with suppress(msgspec.DecodeError):
                yield _DECODER.decode(line)


def delete_through(folder: str, last: int) -> None:
    for number in numbers(folder):
        if number <= last:
            shutil.rmtree(f"{folder}/{number}", ignore_errors=True)


class SegmentWriter:
    """Appends to one segment, whose folder is made at the first need. Methods raise `OSError`."""

    def __init__(self, folder: str, number: int, objects: str, max_bytes: int) -> None:
        self.number, self._path = number, f"{folder}/{number}"
        self._objects, self.max_bytes = objects, max_bytes
        self._journal: int | None = None
        # The size of each content that is here, and how many versions refer to each id.
        self._sizes: dict[str, int] = {}
        self._references: Counter[str] = Counter()
        self._total = 0

    @property
    def is_used(self) -> bool:
        return self._journal is not None

    def append(self, line: AnyLine) -> None:
        data = b"\n" + msgspec.json.encode(line)
        if os.write(self._open(), data) < len(data):
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        if isinstance(line, Began | Ended) and line.version:
            self._references[split_version(line.version)[1]] += 1

    def release(self, version: str | None) -> None:
        """Drops a reference to a version that undo will not need, and the content with the last one."""
        if version:
            self._references[key := split_version(version)[1]] -= 1
            if self._references[key] <= 0 and key in self._sizes:
                self._total -= self._sizes.pop(key)
                os.unlink(f"{self._path}/{key}")

    def save_bytes(self, data: bytes) -> str:
        key = object_files.content_id(data)
        if not self._reuse(key, len(data)):
            object_files.require_room(self._path, len(data))
            path = f"{self._path}/{key}"
            try:
                with open(path, "wb", opener=lambda name, flags: os.open(name, flags, 0o600)) as file:
                    file.write(data)
            except OSError:
                with suppress(OSError):
                    os.unlink(path)
                raise
            self._add(key, len(data))
        return key

    def save_file(self, descriptor: int, size: int, link: bool) -> tuple[str, bool]:
        """Saves an open file, by a hard link if `link` and that works. Returns its id, and whether it did."""
        if size > self.max_bytes:
            raise self._over_budget()
        key = object_files.file_id(descriptor)
        if self._reuse(key, size):
            return key, False
        if link:
            with suppress(OSError):
                # `src_dir_fd` makes Python use the call that can follow /proc's link.
                os.link(f"/proc/self/fd/{descriptor}", f"{self._path}/{key}", src_dir_fd=descriptor)
                self._add(key, size)
                return key, True
        key = object_files.copy_into(self._path, descriptor)
        self._add(key, size)
        return key, False

    def unlink_from_project(self, version: str) -> None:
        """Turns a hard link to a file that was not removed after all into a copy."""
        path = f"{self._path}/{split_version(version)[1]}"
        with open(path, "rb") as file:
            object_files.copy_into(self._path, file.fileno())

    def publish(self, version: str) -> None:
        """Puts a content in the store although no change needs it, so that it need not be copied again."""
        with suppress(OSError):
            os.makedirs(self._objects, 0o700, exist_ok=True)
            object_files.link_into(self._objects, f"{self._path}/{split_version(version)[1]}")

    def carry_over(self, earlier: "SegmentWriter", path: str, version: str | None) -> None:
        """Continues a change that the segment before this one began."""
        self.append(Began(path, version))
        if version and (key := split_version(version)[1]) in earlier._sizes.keys() - self._sizes.keys():
            os.link(f"{earlier._path}/{key}", f"{self._path}/{key}")
            self._add(key, earlier._sizes[key])
        earlier.append(Carried(path))

    def close(self) -> None:
        if self._journal is not None:
            os.close(self._journal)

    def _reuse(self, key: str, size: int) -> bool:
        """Uses a content that is here, or whole in the store. Raises if a new one would be over budget."""
        self._open()
        if key in self._sizes:
            return True
        if self._total + size > self.max_bytes:
            raise self._over_budget()
        try:
            # Reading is still cheaper than copying.
            if not object_files.is_whole(stored := f"{self._objects}/{key}"):
                os.unlink(stored)
            os.link(stored, f"{self._path}/{key}")
        except OSError:
            return False
        self._add(key, size)
        return True

    def _add(self, key: str, size: int) -> None:
        self._total += size - self._sizes.get(key, 0)
        self._sizes[key] = size

    def _over_budget(self) -> OSError:
        limit = f"{self.max_bytes / 1e6:,.0f} MB"
        return OSError(errno.EDQUOT, f"the copies would be over `checkpoints.max_mb`, which is {limit}")

    def _open(self) -> int:
        if self._journal is None:
            os.makedirs(self._path, 0o700, exist_ok=True)
            self._journal = os.open(f"{self._path}/journal", os.O_WRONLY | os.O_CREAT | os.O_APPEND, 0o600)
        return self._journal
