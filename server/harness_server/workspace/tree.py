"""Lists a folder's files as git sees them: with hidden and tracked files, without ignored ones or `.git`."""

import os
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from itertools import chain
from pathlib import Path

import rignore
from msgspec import Struct

from harness_server.workspace import git_index

MAX_ENTRIES = 300_000
_MAX_SECONDS = 20


class TooLarge(Exception):
    """A folder has too many entries to walk within the limits on memory and time."""


class UnsafeIgnoreFile(TooLarge):
    """An ignore file is a pipe or a device. Reading it could hang the walk, and every thread with it."""


class Listing(Struct, frozen=True):
    # Files, folders and links, relative to the walked folder, sorted.
    names: list[str]
    # The number of folders that could not be opened, and of names that are not UTF-8.
    unreadable: int


def scan(folder: Path, glob: str | None = None, depth: int | None = None) -> Listing:
    """Lists a folder's files, filtered by a `glob` in `.gitignore` syntax. A leading `!` inverts it."""
    negated = glob[1:] if glob and glob.startswith("!") else None
    found = _collect(unignored(folder, negated, depth))
    names = set(filter(None, found))
    tracked = _tracked_not_shown(folder, names, depth)
    names.update(filter(None, _collect(_walk_only(folder, tracked, negated, depth))))
    if glob and not negated:
        # Given as a positive override, a glob such as `*` would bring the ignored files back.
        others = chain(unignored(folder, glob, depth), _walk_only(folder, tracked, glob, depth))
        names.difference_update(_collect(others))
    return Listing(sorted(names), found.count(None))


def walk(folder: Path) -> Iterator[str | None]:
    """Yields a folder's relative names, unsorted, with None for an unreadable entry. Follows no links."""
    shown = set()
    for name in unignored(folder):
        if name:
            shown.add(name)
        yield name
    yield from tracked_but_ignored(folder, shown)


def unignored(folder: Path, without: str | None = None, depth: int | None = None) -> Iterator[str | None]:
    """Yields the names that the ignore rules let through: `walk` without tracked but ignored files."""
    return _walk(folder, without, depth, None)


def tracked_but_ignored(folder: Path, shown: Set[str], depth: int | None = None) -> Iterator[str]:
    """Yields the files that git tracks despite an ignore rule, and their folders, unless in `shown`.

    An `.ignore` file still excludes them: hiding tracked files from searches is what it is for.
    """
    names = _walk_only(folder, _tracked_not_shown(folder, shown, depth), None, depth)
    return (name for name in names if name and name not in shown)


def _tracked_not_shown(folder: Path, shown: Set[str], depth: int | None) -> set[str]:
    """Returns the names in git's index, or a nested repository's, that are not `shown`. Some may be gone."""
    base = str(folder).rstrip("/")
    top = git_index.find_top(folder)
    pending = [("", git_index.tracked(str(top)))] if top else []

    def add_if_repository(name: str) -> None:
        if os.path.lexists(f"{base}/{name}/.git"):
            pending.append((f"{name}/", git_index.tracked(f"{base}/{name}")))

    for parent in {name.rpartition("/")[0] for name in shown} - {""}:
        add_if_repository(parent)
    missing: set[str] = set()
    while pending:
        prefix, index = pending.pop()
        if depth is not None and prefix.count("/") >= depth:
            continue
        # A damaged index may hold any name.
        for entry in index.get(f"{base}/{prefix}"[:-1] or "/", set()) - {"", ".", ".."}:
            name = prefix + entry
            if f"{base}/{name}" in index:
                pending.append((f"{name}/", index))
            if name not in shown and name not in missing:
                missing.add(name)
                add_if_repository(name)
    return missing


def _walk_only(folder: Path, names: set[str], without: str | None, depth: int | None) -> Iterator[str | None]:
    """Walks only `names` and their parent folders, bypassing git's ignore rules."""
    paths: set[str] = set()
    for name in names:
        while name and (path := os.path.join(folder, name)) not in paths:
            paths.add(path)
            name = name.rpartition("/")[0]
    return _walk(folder, without, depth, paths) if paths else iter(())


def _walk(
    folder: Path, without: str | None, depth: int | None, only: set[str] | None
) -> Iterator[str | None]:
    for each in (folder, *folder.parents):
        _check_ignore_files(str(each))
    ahead = _checked_folders(str(folder))
    walker = rignore.walk(
        folder,
        ignore_hidden=False,
        read_git_ignore=only is None,
        read_global_git_ignore=only is None,
        read_git_exclude=only is None,
        # Inside a repository, this keeps out the rules of folders above it, such as a home folder's `*`.
        require_git=any(os.path.exists(parent / ".git") for parent in (folder, *folder.parents)),
        overrides=["!.git", *([f"!{without}"] if without else [])],
        max_depth=depth,
        should_exclude_entry=None if only is None else lambda path: str(path) not in only,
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
            # A bad line in an ignore file hides nothing, so it does not count as an unreadable entry.
            if "error parsing glob" not in str(error):
                yield None


def _checked_folders(parent: str) -> set[str]:
    """Returns the subfolders of `parent`, checking their ignore files before the walker opens them."""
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
            raise UnsafeIgnoreFile(f"{path} is a pipe or a device, so its folder cannot be read. Remove it.")


def _collect(names: Iterator[str | None]) -> list[str | None]:
    deadline = time.monotonic() + _MAX_SECONDS
    found = []
    for name in names:
        found.append(name)
        if len(found) > MAX_ENTRIES or time.monotonic() > deadline:
            raise TooLarge
    return found
