"""Restores or removes a whole repository, or a linked worktree's folder, that a turn deleted or created."""

import os
import re

from harness_server.common.regex import lazy_regex
from harness_server.workspace.checkpoints.git_state.folder import GitFolder
from harness_server.workspace.checkpoints.git_state.index import Index
from harness_server.workspace.checkpoints.git_state.objects import is_object
from harness_server.workspace.checkpoints.git_state.refs import current_values
from harness_server.workspace.checkpoints.ref_values import PACKED, is_ref

# Files that git rewrites in passing, which hold nobody's work.
SCRATCH = lazy_regex(
    r"(worktrees/[^/]+/)?(ORIG_HEAD|FETCH_HEAD|AUTO_MERGE|\w+_EDITMSG)|gc\.(log|pid)|info/refs|rr-cache/.*"
)
_OBJECTS = lazy_regex(r"(modules/.+/)?objects/.+")
# The sandbox's placeholders, which a running command has mounted.
_PLACEHOLDERS = ("", "commondir", "config", "hooks")


def restore_whole(folder: GitFolder, top: str, what: str) -> bool:
    """Plans to bring back all that the turn deleted under `top`, and returns whether it can."""
    names = [name for name in _changed_in(folder, top) if folder.before(name) and not name.endswith(".lock")]
    if folder.exists(os.path.join(top, "HEAD")):
        if not all(folder.exists(name) and (is_object(name) or folder.is_back(name)) for name in names):
            folder.leave(top, "a new one has been made there since. Redo, move it away and undo again")
        return False
    if lost := next((name for name in names if not folder.contents.has(folder.before(name) or "")), None):
        folder.leave(top, folder.why_lost(folder.before(lost)))
        return False
    for name in names:
        folder.revert(name)
    folder.plan.done.append(what)
    return True


def remove_whole(folder: GitFolder, top: str, what: str) -> bool:
    """Plans to delete a folder that the turn made, unless it has been used since. Returns whether it goes."""
    if not folder.exists(os.path.join(top, "HEAD")):
        return True
    names = [*folder.walk(top), top]
    # The sandbox keeps the config and hooks from being deleted, so they can be older than the repository.
    older = _older_files(folder, names)
    names = [name for name in names if name not in older]
    if _is_used(folder, top, names):
        folder.leave(top, "it has been used since")
        return False
    in_sandbox = not top and folder.read(folder.now("commondir")) == b"./\n"
    kept = {*(_PLACEHOLDERS if in_sandbox else ()), *map(os.path.dirname, older), *([top] if older else [])}
    for name in names:
        if name not in kept:
            folder.write(name, None)
    folder.plan.done.append(f"{what}: removed")
    return True


def _changed_in(folder: GitFolder, top: str) -> list[str]:
    return [name for name in folder.steps if not top or f"{name}/".startswith(f"{top}/")]


def _older_files(folder: GitFolder, names: list[str]) -> set[str]:
    """Returns the config and hooks that were there before the turn made a repository around them."""
    times = {name: os.lstat(folder.full(name)).st_mtime_ns for name in names}
    # A clone's objects can be hard links, with their old times.
    made = min((times[name] for name in folder.files & times.keys() if not is_object(name)), default=0)
    guarded = (name for name in times.keys() - folder.steps.keys() if name.startswith(("config", "hooks/")))
    return {name for name in guarded if times[name] < made and not _is_placeholder(folder, name)}


def _is_used(folder: GitFolder, top: str, names: list[str]) -> bool:
    files = {name for name in names if not os.path.isdir(folder.full(name))}
    files |= folder.files.intersection(_changed_in(folder, top))
    refs = {name for name in files if name == PACKED or is_ref(name)}
    left = {name: moves[-1][1] for name, moves in folder.moves.items() if moves[-1][1]}
    if not top and (left != current_values(folder) or any(len(each) > 1 for each in folder.moves.values())):
        return True
    return not all(_is_the_turns(folder, name) for name in files - refs)


def _is_the_turns(folder: GitFolder, name: str) -> bool:
    # Later turns that were undone leave objects behind, and objects that no ref leads to are nobody's work.
    if _OBJECTS.fullmatch(name) or is_object(name) or SCRATCH.fullmatch(name):
        return True
    if os.path.basename(name) == "index":
        return Index(folder, name).is_as_left()
    if name not in folder.files:
        return _is_placeholder(folder, name)
    return len(folder.steps[name]) == 1 and folder.is_as_left(name)


def _is_placeholder(folder: GitFolder, name: str) -> bool:
    """Whether a file is one that the sandbox makes in readiness for `git init`."""
    text = folder.read(folder.now(name)) if name in _PLACEHOLDERS else b""
    return text == b"./\n" or bool(re.fullmatch(rb"\[core\]\n(\t(repositoryf|bare|logall).*\n)+", text))
