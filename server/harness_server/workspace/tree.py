"""Walking a folder as git sees it: hidden files are in, ignored files and `.git` are out."""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

import rignore
from msgspec import Struct

MAX_ENTRIES = 300_000
_MAX_SECONDS = 20


class TooLarge(Exception):
    """The folder holds more than a walk may spend memory or time on."""


class Hazard(TooLarge):
    """An ignore file is a pipe or a device. Reading it might never end, and stops every thread meanwhile."""


class Listing(Struct, frozen=True):
    # Files, folders and links, relative to the walked folder, in the order of their bytes.
    names: list[str]
    # Folders that could not be opened, and names that are not UTF-8.
    unreadable: int


def scan(folder: Path, glob: str | None = None, depth: int | None = None) -> Listing:
    """`glob` selects what it would ignore as a line of `.gitignore`; a leading `!` selects the rest."""
    negated = glob[1:] if glob and glob.startswith("!") else None
    found = _collect(folder, negated, depth)
    names = set(filter(None, found))
    if glob and not negated:
        # Given as a positive override, a glob such as `*` would bring the ignored files back.
        names.difference_update(_collect(folder, glob, depth))
    return Listing(sorted(names), found.count(None))


def walk(folder: Path, without: str | None = None, depth: int | None = None) -> Iterator[str | None]:
    """Relative names in no order, and None for each entry that could not be read. Links are not followed."""
    for each in (folder, *folder.parents):
        _check_ignore_files(str(each))
    ahead = _checked_folders(str(folder))
    walker = rignore.walk(
        folder,
        ignore_hidden=False,
        # Inside a repository, this keeps out the rules of folders above it, such as a home folder's `*`.
        require_git=any((parent / ".git").exists() for parent in (folder, *folder.parents)),
        overrides=["!.git", *([f"!{without}"] if without else [])],
        max_depth=depth,
    )
    prefix = len(str(folder).rstrip("/")) + 1
    entries = iter(walker)
    while True:
        try:
            path = str(next(entries))
            if path in ahead and (depth is None or path[prefix:].count("/") + 1 < depth):
                ahead.remove(path)
                ahead |= _checked_folders(path)
            if name := path[prefix:]:
                yield name
        except StopIteration:
            return
        except (OSError, ValueError) as error:
            # A bad line in an ignore file hides nothing.
            if "error parsing glob" not in str(error):
                yield None


def _checked_folders(parent: str) -> set[str]:
    """The walker reads a folder's ignore files before it yields the folder, so check a level early."""
    folders: set[str] = set()
    with suppress(OSError), os.scandir(parent) as entries:
        folders = {entry.path for entry in entries if entry.is_dir(follow_symlinks=False)}
    for folder in folders:
        _check_ignore_files(folder)
    return folders


def _check_ignore_files(folder: str) -> None:
    for path in (f"{folder}/.gitignore", f"{folder}/.ignore", f"{folder}/.git/info/exclude"):
        special = os.access(path, os.F_OK) and not (os.path.isfile(path) or os.path.isdir(path))
        if special and os.path.realpath(path) != os.devnull:
            raise Hazard(f"{path} is a pipe or a device, which stops every walk of its folder. Remove it.")


def _collect(folder: Path, without: str | None, depth: int | None) -> list[str | None]:
    deadline = time.monotonic() + _MAX_SECONDS
    found = []
    for name in walk(folder, without, depth):
        found.append(name)
        if len(found) > MAX_ENTRIES or time.monotonic() > deadline:
            raise TooLarge
    return found
