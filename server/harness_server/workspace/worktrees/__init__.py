"""A session's own git worktree, and the way back for its changes.

The worktree is a linked one with a detached HEAD, so git works in it as usual. What changed there is
worked out apart from that, in a repository of the daemon's own (`shadow.py`), from the bytes on disk.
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
