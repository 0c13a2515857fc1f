"""What the package takes and gives.

A version is a file's mode in octal and the id of its content, as in "100644 9f86d0...". None is no file.
"""

from typing import Protocol

import msgspec


class CheckpointError(Exception):
    """Something could not be saved or read back. The message is for people."""


class Contents(Protocol):
    def get(self, key: str) -> bytes: ...


class FileChange(msgspec.Struct, frozen=True):
    # Absolute, with no link among its folders.
    path: str
    before: str | None
    after: str | None


class RestoreResult(msgspec.Struct, frozen=True):
    done: list[FileChange]
    # The reason, by path.
    left: dict[str, str]


class Limits(msgspec.Struct, frozen=True):
    file_bytes: int = 20_000_000
    tree_bytes: int = 1_000_000_000
    tree_entries: int = 100_000
    # For this long, what was saved is kept even if nobody lists it as in use.
    grace_seconds: float = 3600


def make_version(mode: int, content_id: str) -> str:
    return f"{mode:o} {content_id}"


def split_version(version: str) -> tuple[int, str]:
    mode, content_id = version.split()
    return int(mode, 8), content_id
