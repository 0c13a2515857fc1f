"""Builds the stand-in that bubblewrap mounts over a denied project path: same names, none readable.

An empty folder would suggest to the model that there are no files, and to git that they were deleted. A
folder that cannot be entered would stop tools that only pass through, as pytest does.
"""

import itertools
import os
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from harness_server.workspace.git_index import find_top, tracked

# Each stand-in file slows every command, so untracked ones are capped. Tracked ones are all shown.
_MAX_UNTRACKED = 200


def names_in(path: Path) -> frozenset[str] | None:
    """Returns the files to show in a folder's stand-in, or None if `path` is no folder."""
    if not os.path.isdir(path):
        return None
    return frozenset((*_tracked_files(path), *itertools.islice(_files(path), _MAX_UNTRACKED)))


def make(stand_in: Path, names: frozenset[str] | None) -> None:
    if names is None:
        _make_file(stand_in)
        return
    stand_in.mkdir()
    for name in names:
        # A name can be a file in git's index and a folder on disk.
        with suppress(FileExistsError, NotADirectoryError):
            (stand_in / name).parent.mkdir(parents=True, exist_ok=True)
            _make_file(stand_in / name)


def _make_file(path: Path) -> None:
    descriptor = os.open(path, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0)
    # Some programs, git among them, do not open a file of size zero, and take it to be empty.
    os.ftruncate(descriptor, 1)
    os.close(descriptor)


def _files(folder: Path) -> Iterator[str]:
    for parent, folders, names in os.walk(folder):
        folders[:] = (name for name in folders if name != ".git")
        yield from (os.path.relpath(os.path.join(parent, name), folder) for name in names)


def _tracked_files(folder: Path) -> Iterator[str]:
    if not (top := find_top(folder.parent)):
        return
    index, waiting = tracked(str(top)), [str(folder)]
    for parent in waiting:
        for name, is_folder in index.names_in(parent).items():
            if is_folder:
                waiting.append(f"{parent}/{name}")
            else:
                yield os.path.relpath(f"{parent}/{name}", folder)
