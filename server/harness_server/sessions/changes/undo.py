"""Undoes, redoes and diffs a session's file changes, using its checkpoints. Does blocking I/O."""

from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.results import ChangedTurn, Diff
from harness_server.common.file_list import file_list
from harness_server.redaction import Redactor
from harness_server.state.file_changes import FileChanges
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, FileChange, RestoreResult

# Even with every character escaped, a diff and its lists of this size fit a frame.
MAX_DIFF = 120_000
MAX_PATHS = 1000
_KEPT = "it was moved here from where checkpoints do not reach, so it may be the only copy"
_SHARED = "someone else changed it during the turn, so only the turn's later change was undone"


def undo(file_changes: FileChanges, checkpoints: Checkpoints, root: Path) -> Record | None:
    if not (turn := file_changes.to_undo):
        return None
    outcome = _restore(checkpoints, root, turn.changes)
    restored = tuple(change.path for change in outcome.done)
    left = dict.fromkeys(turn.shared, _SHARED) | dict.fromkeys(turn.kept, _KEPT) | outcome.left
    notice = f"The user undid your last changes to these files: {file_list(restored, root)}"
    event = ev.Undone(turn.turn_id, restored, left, _removed(outcome))
    return Record(event, md.Metadata(notice=notice if restored else None))


def redo(file_changes: FileChanges, checkpoints: Checkpoints, root: Path) -> Record | None:
    if not (turn := file_changes.to_redo):
        return None
    undone = set(turn.undone or ())
    inverse = [(path, after, before) for path, before, after in turn.changes if path in undone]
    outcome = _restore(checkpoints, root, inverse)
    restored = tuple(change.path for change in outcome.done)
    notice = f"The user put your undone changes to these files back: {file_list(restored, root)}"
    event = ev.Redone(turn.turn_id, restored, outcome.left, _removed(outcome))
    return Record(event, md.Metadata(notice=notice if restored else None))


def diff(
    file_changes: FileChanges, checkpoints: Checkpoints, root: Path, turn_id: str | None, redactor: Redactor
) -> Diff:
    changes = [FileChange(*change) for change in file_changes.net(turn_id)]
    try:
        text = checkpoints.diff(root, changes, MAX_DIFF, redactor.redact) if changes else ""
    except CheckpointError as error:
        raise HarnessError(str(error), kind="checkpoint") from error
    changing = (each for each in file_changes.turns if each.changes)
    turns = [ChangedTurn(each.turn_id, len(each.changes), each.undone is not None) for each in changing]
    return Diff(text, [change.path for change in changes[:MAX_PATHS]], turns[-MAX_PATHS:])


def _removed(outcome: RestoreResult) -> tuple[str, ...]:
    return tuple(change.path for change in outcome.done if change.before is None)


def _restore(checkpoints: Checkpoints, root: Path, changes: list[Change]) -> RestoreResult:
    try:
        return checkpoints.restore(root, [FileChange(*change) for change in changes])
    except CheckpointError as error:
        raise HarnessError(f"{error} Try again when that is fixed.", kind="checkpoint") from error
