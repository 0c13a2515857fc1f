"""Saved states of a project's files, for diffs, undo and redo.

This is a stat cache over content-addressed objects in SQLite, and git is never run. So no config, filter
or hook can take part, and a crash leaves no lock or process. A snapshot also holds two things that a git
tree cannot: permissions, and the names of what was left out, which keeps "ignored" apart from "absent".
"""

from harness_server.workspace.checkpoints.service import Checkpoints
from harness_server.workspace.checkpoints.values import CheckpointError, FileChange, Limits

__all__ = ["CheckpointError", "Checkpoints", "FileChange", "Limits"]
