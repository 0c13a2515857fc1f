"""The types that the checkpoint API takes and returns.

A version is a file's mode in octal and the id of its content, as in "100644 9f86d0...". None is no file.
A folder's has "-" for the id. A large file's content may not have been kept.
"""

import stat
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import BinaryIO

import msgspec

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean

# Opens a content, which may be too large for memory.
Open = Callable[[str], BinaryIO]
RAISE_BUDGET = "To keep more, raise `checkpoints.max_mb` in config.toml"
_GIT_OBJECT = lazy_regex(r"\.git/(.*/)?objects/([0-9a-f]{2}/[0-9a-f]{38,}|pack/pack-[0-9a-f]{40,}\.\w+)$")


class CheckpointError(Exception):
    """A checkpoint could not be saved or read back. The message is shown to the user."""


class FileChange(msgspec.Struct, frozen=True):
    # An absolute path, with no symbolic link among its folders.
    path: str
    before: str | None
    after: str | None


class Limits(msgspec.Struct, frozen=True):
    # The budget for all saved copies.
    max_bytes: int = 10_000_000_000
    # New objects are safe from garbage collection for this long, even if nothing refers to them.
    grace_seconds: float = 3600


def make_version(mode: int, content_id: str) -> str:
    return f"{mode:o} {content_id}"


def folder_version(mode: int) -> str:
    return make_version(stat.S_IFDIR | mode & 0o777, "-")


def is_folder(version: str | None) -> bool:
    return version is not None and version.endswith("-")


def is_git_object(path: str) -> bool:
    return "/objects/" in path and bool(_GIT_OBJECT.search(path))


def split_version(version: str) -> tuple[int, str]:
    mode, content_id = version.split()
    return int(mode, 8), content_id


@contextmanager
def as_checkpoint_error(attempt: str) -> Iterator[None]:
    """Turns a failure into a `CheckpointError` whose message starts with `attempt`."""
    try:
        yield
    except (CheckpointError, OSError, ValueError, msgspec.DecodeError) as error:
        reason = getattr(error, "strerror", None) or error
        raise CheckpointError(clean(f"{attempt}: {reason}.")) from error
