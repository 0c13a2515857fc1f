"""Lists a folder's files as git sees them: with hidden and tracked files, without ignored ones or `.git`."""

import os
import time
from collections.abc import Iterator, Set
from contextlib import suppress
from pathlib import Path

import rignore

from harness_server.workspace import git_index

IGNORE_FILES = (".gitignore", ".ignore")
MAX_ENTRIES = 300_000
_MAX_SECONDS = 20


class TooLarge(Exception):
    """A folder has too many entries to walk within the limits on memory and time."""


class UnsafeIgnoreFile(TooLarge):
    """An ignore file is a pipe or a device. Reading it could hang the walk, and every thread with it."""


def walk(folder: Path, depth: int | None = None) -> Iterator[str | None]:
    """Yields a folder's relative names, unsorted, with None for an unreadable entry. Follows no links."""
    shown = set()
    for name in unignored(folder, depth):
        if name:
            shown.add(name)
        yield name
    yield from tracked_but_ignored(folder, shown, depth)


def unignored(folder: Path, depth: int | None = None, top: Path | None = None) -> Iterator[str | None]:
    """Yields the names that the ignore rules let through: `walk` without tracked but ignored files.

    With `top`, a folder above, the rules are those that a walk from there would apply.
    """
    return _walk(folder, depth, None, top or folder)


def tracked_but_ignored(folder: Path, shown: Set[str], depth: int | None = None) -> Iterator[str]:
    """Yields the files that git tracks despite an ignore rule, and their folders, unless in `shown`.

    An `.ignore` file still excludes them: hiding tracked files from searches is what it is for.
    """
    names = _walk_only(folder, _tracked_not_shown(folder, shown, depth), depth)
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
        for entry, is_folder in index.names_in(f"{base}/{prefix}").items():
            name = prefix + entry
            if is_folder and (name in shown or os.path.isdir(f"{base}/{name}")):
                pending.append((f"{name}/", index))
            if name not in shown and name not in missing:
                missing.add(name)
                add_if_repository(name)
    return missing


def _walk_only(folder: Path, names: set[str], depth: int | None) -> Iterator[str | None]:
    """Walks only `names` and their parent folders, bypassing git's ignore rules."""
    paths: set[str] = set()
    for name in names:
        while name and (path := os.path.join(folder, name)) not in paths:
            paths.add(path)
            name = name.rpartition("/")[0]
    return _walk(folder, depth, paths, folder) if paths else iter(())


def ripgrep_options(folder: Path) -> list[str]:
    """Returns the options with which ripgrep, given `ripgrep_env`, walks a folder as `unignored` does."""
    return ["--hidden", "--glob=!.git", *(() if is_in_repository(folder) else ["--no-require-git"])]


def ripgrep_env() -> dict[str, str]:
    """Returns the variables through which `unignored` finds the user's own ignore rules, and no others."""
    return {name: os.environ[name] for name in ("HOME", "XDG_CONFIG_HOME") if name in os.environ}


def is_in_repository(folder: Path) -> bool:
    return any(os.path.exists(each / ".git") for each in (folder, *folder.parents))


def _walk(folder: Path, depth: int | None, only: set[str] | None, top: Path) -> Iterator[str | None]:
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
        require_git=is_in_repository(top),
        overrides=["!.git"],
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


def within_limits(names: Iterator[str | None]) -> Iterator[str | None]:
    """Passes on a walk's names, and raises `TooLarge` once there are too many or it takes too long."""
    deadline = time.monotonic() + _MAX_SECONDS
    for count, name in enumerate(names):
        if count >= MAX_ENTRIES or time.monotonic() > deadline:
            raise TooLarge
        yield name
