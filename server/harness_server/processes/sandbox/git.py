"""Finds a project's git folders, and the files in them that could run code outside the sandbox."""

import itertools
import os
import re
from collections.abc import Iterator
from contextlib import ExitStack, suppress
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import open_real
from harness_server.processes.sandbox.placeholders import Guard, hold, is_placeholder

# Limits on submodules and linked worktrees, each of which adds mounts, and so time, to every command.
_MAX_NESTED = 16
_MAX_SCANNED = 200
_NEW_CONFIG = b"[core]\n\trepositoryformatversion = 0\n\tbare = false\n\tlogallrefupdates = true\n"
_WORKTREE = lazy_regex(r'^[ \t]*worktree[ \t]*=[ \t]*"?(.*?)"?[ \t]*$', re.MULTILINE)
_BARE = lazy_regex(r"^[ \t]*bare[ \t]*(=[ \t]*(true|yes|on|1)[ \t]*)?$", re.MULTILINE | re.IGNORECASE)


def folder_of(root: Path) -> Path | None:
    """Returns the git folder that `.git` points to. A command can forge that, so check `claims`."""
    entry = Path(os.path.realpath(root / ".git"))
    if os.path.isdir(entry):
        return entry
    text = _read(entry)
    return _resolve(root, text.removeprefix("gitdir: ")) if text.startswith("gitdir: ") else None


def repository(folder: Path) -> Path:
    """Returns the main git folder for a git folder. It goes by path, as `commondir` can be forged."""
    return folder.parent.parent if folder.parent.name == "worktrees" else folder


def claims(folder: Path, root: Path) -> bool:
    """Whether a git folder points back to `root` as its linked worktree or submodule checkout."""
    if repository(folder) != folder:
        named = _resolve(folder, os.path.dirname(_read(folder / "gitdir")))
        return named == root and _resolve(folder, _read(folder / "commondir")) == repository(folder)
    return any(_resolve(folder, name) == root for name in _WORKTREE.findall(_read(folder / "config")))


def forbids_placeholder(main: Path) -> bool:
    """Whether a `commondir` placeholder would mislead the user's git about where the working tree is.

    That file makes git ignore `core.bare` and `core.worktree`. A submodule's `.git` file says the same.
    """
    config = _read(main / "config")
    trees = _WORKTREE.findall(config) if main.name == ".git" else ()
    return bool(_BARE.search(config)) or any(_resolve(main, name) != main.parent for name in trees)


def guards(root: Path, folder: Path | None, placeholders: bool) -> Iterator[Guard]:
    entry = root / ".git"
    if placeholders and (is_placeholder(entry) or not os.path.lexists(entry)):
        yield from _guards_before_init(entry)
        return
    if not os.path.islink(entry) and not _names(entry):
        yield Guard(entry)
    if folder is not None and _names(folder):
        for each in _with_submodules(repository(folder)):
            yield from _guards_in(each, root, own=folder)


def guards_of_added(folder: Path, root: Path) -> Iterator[Guard]:
    """Guards `.git` and `.harness` in an added folder, and those that the folders directly in it have.

    Undo does not follow git there, so a repository is read-only as a whole, unless it is the project's own.
    """
    own = repository(found) if (found := folder_of(root)) else None
    tops = [folder, *(folder / name for name in _names(folder)[:_MAX_SCANNED])]
    paths = (
        top / name for top in tops if top != root and not top.is_symlink() for name in (".git", ".harness")
    )
    wanted = (path for path in paths if path != own and (path.parent == folder or os.path.lexists(path)))
    return map(Guard, itertools.islice(wanted, _MAX_SCANNED if os.path.isdir(folder) else 0))


def remove_stale_placeholders(folder: Path) -> None:
    """Removes the mount placeholders that a killed daemon left in the project that holds `folder`."""
    for top in (folder, *folder.parents):
        stale = [Guard(top / ".harness")] if is_placeholder(top / ".harness") else []
        if is_placeholder(top / ".git"):
            stale += _guards_before_init(top / ".git")
        elif git_folder := folder_of(top):
            guards = map(_commondir, _with_submodules(repository(git_folder)))
            stale += (guard for guard in guards if os.path.isfile(guard.path))
        with ExitStack() as stack:
            for guard in stale:
                with suppress(OSError):
                    stack.enter_context(hold(guard))


def _guards_before_init(entry: Path) -> Iterator[Guard]:
    """Guards a `.git` that a command can make into a repository, but only with our config and no hooks."""
    yield Guard(entry, writable=True)
    yield Guard(entry / "config", _NEW_CONFIG, kept_by="HEAD")
    yield Guard(entry / "hooks", kept_by="HEAD")
    yield _commondir(entry)


def _commondir(main: Path) -> Guard:
    return Guard(main / "commondir", b"./\n")


def _guards_in(main: Path, root: Path, own: Path) -> Iterator[Guard]:
    yield Guard(main / "config", b"", permanent=True)
    yield Guard(main / "hooks", permanent=True)
    # `commondir` tells git to take config and hooks from elsewhere. An empty one would stop git.
    yield _commondir(main)
    linked = {main / "worktrees" / name for name in _names(main / "worktrees")[:_MAX_NESTED]}
    linked = {folder for folder in linked if not _is_commands_own(folder, root)}
    if own.parent == main / "worktrees":
        linked.add(own)
    for folder in linked:
        yield Guard(folder / "commondir", b"../..\n", permanent=True)
        yield Guard(folder / "gitdir", b"", permanent=True)
    if "worktreeconfig" in _read(main / "config").lower():
        yield from (Guard(folder / "config.worktree", b"", permanent=True) for folder in (main, *linked))


def _is_commands_own(linked: Path, root: Path) -> bool:
    """Whether a linked worktree lies in the project or the sandbox's /tmp.

    A guard would keep git from removing it, and protect nothing, since commands can write its `.git` file.
    """
    entry = Path(_read(linked / "gitdir"))
    in_private_tmp = entry.is_relative_to("/tmp") and not os.path.lexists(entry.parent)
    return ".." not in entry.parts and (in_private_tmp or root in entry.parent.parents)


def _with_submodules(main: Path) -> list[Path]:
    return [main, *itertools.islice(_submodules(main), _MAX_NESTED)]


def _submodules(main: Path) -> Iterator[Path]:
    # A submodule's name can have slashes, and it can have submodules of its own.
    waiting = [main / "modules"]
    for folder in itertools.islice(waiting, _MAX_SCANNED):
        names = [] if os.path.islink(folder) else _names(folder)
        if "HEAD" in names or "objects" in names:
            yield folder
            waiting.append(folder / "modules")
        else:
            waiting += (folder / name for name in names)


def _names(folder: Path) -> list[str]:
    try:
        return sorted(os.listdir(folder))
    except OSError:
        return []


def _resolve(start: Path, name: str) -> Path | None:
    return Path(os.path.realpath(start / name)) if name and "\0" not in name else None


def _read(path: Path) -> str:
    try:
        with open(path, "rb", opener=open_real) as file:
            return os.fsdecode(file.read(1 << 16) or b"").rstrip("\r\n")
    except OSError:
        return ""
