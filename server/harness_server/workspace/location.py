"""Finds where a project is on disk and which git branch it is on. Does blocking I/O."""

import os
import re
from contextlib import suppress
from pathlib import Path

from harness_server.common.safe_files import read_at_most
from harness_server.common.text import clean, clip
from harness_server.store.values import Location
from harness_server.workspace import git_index
from harness_server.workspace.worktrees.git import WorktreeError, git, line

# The content of HEAD in a repository that keeps its refs in a reftable.
_REFTABLE = "ref: refs/heads/.invalid"


def observe(root: Path, *, with_branch: bool = True) -> Location | None:
    """Returns a project folder's inode and branch, or None if it is no longer at that path."""
    with suppress(OSError):
        if is_present(root):
            return Location(root.stat().st_ino, branch(root) if with_branch else None)
    return None


def is_present(folder: Path) -> bool:
    """Whether a folder is still at its path. A link does not count: rules and the sandbox use real paths."""
    return os.path.isdir(path := str(folder)) and os.path.realpath(path) == path


def find_renamed(folder: Path, inode: int | None) -> str | None:
    """Returns a moved folder's new path, if a link leads there or it was renamed within its parent."""
    if os.path.isdir(folder) and not is_present(folder):
        return clean(os.path.realpath(folder))
    with suppress(OSError), os.scandir(folder.parent) as entries:
        return next((clean(each.path) for each in entries if each.inode() == inode and each.is_dir()), None)
    return None


def branch(folder: Path) -> str | None:
    """Returns the checked-out branch, a detached HEAD's short id, or None outside a repository."""
    with suppress(OSError, ValueError, WorktreeError):
        if top := git_index.find_top(folder):
            # Reading the file costs microseconds, where running git would cost each step milliseconds.
            data = read_at_most(f"{git_index.git_folder(str(top))}/HEAD", 4096)
            head = data.decode(errors="replace").partition("\n")[0].strip()
            if head == _REFTABLE:
                name = line(git(top, "branch", "--show-current"))
                return clean(name or line(git(top, "rev-parse", "HEAD"))[:8])
            name = head.removeprefix("ref: refs/heads/") if head.startswith("ref: ") else head[:8]
            return clip(name, 100) or None
    return None


def is_detached(name: str | None) -> bool:
    """Whether a name from `branch` is a commit id, meaning that HEAD is detached."""
    return bool(name and re.fullmatch("[0-9a-f]{8}", name))
