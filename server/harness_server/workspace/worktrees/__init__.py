"""Gives a session its own git worktree, and merges the changes there back into the project.

The worktree is a linked one with a detached HEAD, so git works in it as usual. Its changes are computed
separately, from the bytes on disk, in a private repository of the daemon's (`shadow.py`).
"""

from harness_server.workspace.worktrees.git import WorktreeError
from harness_server.workspace.worktrees.trash import KEPT_DAYS, Discarded
from harness_server.workspace.worktrees.worktree import (
    Merge,
    PendingChanges,
    Worktree,
    Worktrees,
    format_conflicts,
)

__all__ = [
    "KEPT_DAYS",
    "Discarded",
    "Merge",
    "PendingChanges",
    "Worktree",
    "WorktreeError",
    "Worktrees",
    "format_conflicts",
]
