"""Reads which files git tracks straight from its index, so that no repository config can run code."""

import functools
import glob
import os
import struct
from collections.abc import Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.common.safe_files import read_or_empty

# For each folder, by absolute path: the names in it that git tracks, or that hold something tracked.
Tracked = Mapping[str, set[str]]

_STAT_BYTES = 40
_NAME_LENGTH = 0x0FFF
_EXTENDED = 0x4000


def find_top(folder: Path) -> Path | None:
    """Returns the top of the git working tree that is, or contains, `folder`."""
    return next((each for each in (folder, *folder.parents) if os.path.lexists(each / ".git")), None)


def exclude_file(top: str) -> str:
    folder = git_folder(top)
    # A linked worktree shares the main repository's exclude file.
    return os.path.join(folder, _line(f"{folder}/commondir"), "info/exclude")


def tracked(top: str) -> Tracked:
    """Returns the names that a repository tracks, by folder. Empty if its index cannot be read."""
    folder = git_folder(top)
    try:
        info = os.stat(f"{folder}/index")
    except OSError:
        return {}
    return _read_tracked(top, folder, (info.st_ino, info.st_ctime_ns, info.st_size))


def git_folder(top: str) -> str:
    # In a submodule or a linked worktree, `.git` is a file that says where the folder is.
    return os.path.join(top, _line(f"{top}/.git").removeprefix("gitdir: ") or ".git")


def _line(path: str) -> str:
    return os.fsdecode(read_or_empty(path)).partition("\0")[0].strip()


@functools.lru_cache(maxsize=16)
def _read_tracked(top: str, folder: str, _stamp: object) -> Tracked:
    found: dict[str, set[str]] = {}
    # A split index keeps most of its names in a second file.
    for index in ("index", *glob.glob("sharedindex.*", root_dir=folder)):
        for path in _index_paths(read_or_empty(f"{folder}/{index}")):
            while path:
                path, _, name = path.rpartition("/")
                if path in found:
                    found[path].add(name)
                    break
                found[path] = {name}
    return {os.path.join(top, path) if path else top: names for path, names in found.items()}


def _index_paths(data: bytes) -> list[str]:
    # The index does not say whether it uses SHA-1 or SHA-256, but only one of them parses.
    for hash_bytes in (20, 32):
        with suppress(ValueError, IndexError, struct.error):
            return [os.fsdecode(path) for path in _entries(data, hash_bytes)]
    return []


def _entries(data: bytes, hash_bytes: int) -> Iterator[bytes]:
    """Yields the paths in a git index file, in versions 2 to 4 of gitformat-index(5)."""
    signature, version, count = struct.unpack_from(">4sII", data)
    if signature != b"DIRC" or version not in (2, 3, 4):
        raise ValueError("not an index")
    start, path = 12, b""
    for _ in range(count):
        at = start + _STAT_BYTES + hash_bytes
        flags = data[at] << 8 | data[at + 1]
        at += 4 if flags & _EXTENDED else 2
        shared = b""
        if version == 4:
            # Version 4 stores a path as a number of bytes to drop from the previous one, and a new ending.
            drop = data[at] & 0x7F
            while data[at] & 0x80 and drop <= len(path):
                at += 1
                drop = (drop + 1) << 7 | data[at] & 0x7F
            shared, at = path[: len(path) - drop], at + 1
        end = data.index(0, at)
        path = shared + data[at:end]
        if flags & _NAME_LENGTH != min(len(path), _NAME_LENGTH):
            raise ValueError("the wrong size of hash")
        yield path
        start = end + 1 if version == 4 else start + (end - start + 8) // 8 * 8
