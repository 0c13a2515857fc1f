"""Shows what a session, or one of its turns, changed. Does blocking I/O."""

import os
from collections.abc import Mapping, Sequence
from datetime import UTC, datetime
from functools import cache
from itertools import islice
from pathlib import Path

from harness_protocol.errors import HarnessError
from harness_protocol.results import ChangedTurn, Diff
from harness_server.common.text import clean
from harness_server.redaction import Redactor
from harness_server.state.file_changes import FileChanges, Steps, by_turn, joined
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, FileChange, merging
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.values import is_folder
from harness_server.workspace.dependencies import is_dependency
from harness_server.workspace.worktrees import Worktree

# Even with every character escaped, a diff and its lists of this size fit a frame.
MAX_DIFF = 120_000
MAX_PATHS = 1000


def diff(
    file_changes: FileChanges, checkpoints: Checkpoints, root: Path, turn_id: str | None, redactor: Redactor
) -> Diff:
    changes, _ = listed(file_changes, checkpoints, root, turn_id)
    text = render(checkpoints, root, changes, redactor)
    return Diff(text, [change.path for change in changes[:MAX_PATHS]], changed_turns(file_changes))


def listed(
    file_changes: FileChanges, checkpoints: Checkpoints, root: Path, turn_id: str | None
) -> tuple[list[FileChange], int]:
    """Returns the changes to show, ignored files last, and how many others are in dependency folders."""

    @cache
    def in_dependencies(folder: str) -> bool:
        inside = folder.startswith(f"{root}/")
        return inside and (in_dependencies(os.path.dirname(folder)) or is_dependency(folder))

    found = shown(file_changes, checkpoints, turn_id)
    changes = [change for change in found if not in_dependencies(os.path.dirname(change.path))]
    changes.sort(key=lambda change: change.path in file_changes.ignored)
    return changes, len(found) - len(changes)


def changed_turns(file_changes: FileChanges) -> list[ChangedTurn]:
    turns = [
        ChangedTurn(entries[0].turn_id, count, all(each.undone for each in entries if each.files))
        for entries in by_turn(file_changes.turns)
        if any(each.files for each in entries) and (count := len(file_changes.net(entries[0].turn_id)))
    ]
    return turns[-MAX_PATHS:]


def restorable_until(tree: Worktree) -> str | None:
    kept = tree.restorable()
    return f"{datetime.fromtimestamp(kept[0].expires, UTC):%Y-%m-%dT%H:%M:%S.%fZ}" if kept else None


def cleaned(conflicts: Mapping[str, str]) -> dict[str, str]:
    return {clean(name): clean(reason) for name, reason in islice(conflicts.items(), MAX_PATHS)}


def shown(
    file_changes: FileChanges, checkpoints: Checkpoints, turn_id: str | None, only: str | None = None
) -> list[FileChange]:
    """Returns the net changes. What someone else wrote is on both sides, so it is not in the diff.

    The session's changes end at the files as they are now, unless those no longer hold them whole.
    """
    all_steps, changes = file_changes.steps(turn_id), []
    for path, before, after in file_changes.net(turn_id):
        if only not in (None, path):
            continue
        steps = joined(all_steps[path])
        # The file as it is now, and failing that as it was last recorded.
        for end in dict.fromkeys((after if turn_id else _on_disk(checkpoints, path, after), after)):
            start, is_whole = _without(checkpoints, end, steps)
            if is_whole or (end == after != start):
                before, after = None if is_folder(start) else start, end
                break
        if before != after:
            changes.append(FileChange(path, before, after))
    return changes


def _without(checkpoints: Checkpoints, version: str | None, steps: Steps) -> tuple[str | None, bool]:
    """Takes steps out of a version, last first. Returns how far that came, and whether it took them all."""
    try:
        for step in reversed(steps):
            version = merging.revert(checkpoints, version, step.before, step.after)
    except (merging.Unmergeable, CheckpointError):
        return version, False
    return version, True


def _on_disk(checkpoints: Checkpoints, path: str, recorded: str | None) -> str | None:
    """Saves and returns a file's version. A large or unreadable one is taken to be as `recorded`."""
    try:
        if os.lstat(path).st_size > merging.MAX_BYTES or version_on_disk(path) == recorded:
            return recorded
        return checkpoints.version(Path("/"), Path(path))
    except (FileNotFoundError, NotADirectoryError):
        return None
    except (OSError, CheckpointError):
        return recorded


def render(checkpoints: Checkpoints, root: Path, changes: Sequence[FileChange], redactor: Redactor) -> str:
    files = [FileChange(c.path, *(None if is_folder(v) else v for v in (c.before, c.after))) for c in changes]
    try:
        return checkpoints.diff(root, files, MAX_DIFF, redactor.redact) if files else ""
    except CheckpointError as error:
        raise HarnessError(str(error), kind="checkpoint") from error
