"""Takes one hunk of a session's diff out of the recorded changes. Does blocking I/O."""

import re
import stat
from collections.abc import Callable
from contextlib import suppress

from msgspec import Struct

from harness_protocol.errors import Conflict, InvalidParams
from harness_server.common.diff import hunks_by_header
from harness_server.sessions.changes import diffs
from harness_server.state.file_changes import FileChanges, Steps, TurnChanges, joined
from harness_server.store.values import Step
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, merging, patches
from harness_server.workspace.checkpoints.values import Open, is_folder, split_version


class Hunk(Struct, frozen=True):
    # The last turn that had a part in it.
    turn: TurnChanges
    # The hunk as a change of its own, and the file's steps without it.
    step: Step
    steps: tuple[tuple[int, str, Steps], ...]


def take_out(
    file_changes: FileChanges,
    checkpoints: Checkpoints,
    turn_id: str | None,
    path: str,
    header: str,
    hide: Callable[[str], str],
) -> Hunk | None:
    """Returns None if the hunk is the whole of a new or deleted file."""
    turns = [turn for turn in file_changes.turns if path in turn.in_effect]
    chosen = [turn for turn in turns if turn_id in (None, turn.turn_id)]
    if not chosen or not (changes := diffs.shown(file_changes, checkpoints, turn_id, path)):
        raise _stale(path, header)
    before, after = changes[0].before, changes[0].after
    lines = without_hunk(checkpoints.open, before, after, path, header, hide)
    if lines is None or not after:
        return None
    without = merging.save_lines(checkpoints, lines, split_version(after)[0])

    def rewrite(version: str | None) -> str | None:
        with suppress(merging.Unmergeable):
            if version and not is_folder(version):
                return merging.revert(checkpoints, version, without, after)
        return version

    steps, authors, uncertain = [], [], False
    for turn in turns[turns.index(chosen[0]) :]:
        rewritten: list[Step] = []
        for step in turn.in_effect[path]:
            is_first = turn is chosen[0] and not rewritten
            first, last = step.before if is_first else rewrite(step.before), rewrite(step.after)
            rewritten.append(Step(first, last, step.uncertain))
            if first == step.before and last != step.after:
                authors.append(turn)
                uncertain |= step.uncertain
        steps.append((turn.seq, path, joined(rewritten)))
    return Hunk((authors or chosen)[-1], Step(without, after, uncertain), tuple(steps))


def without_hunk(
    open_version: Open,
    before: str | None,
    after: str | None,
    path: str,
    header: str,
    hide: Callable[[str], str],
) -> list[str] | None:
    """Returns the lines of `after` without one hunk, or None if that is all of a new or deleted file."""
    try:
        old, new = patches.sides(open_version, before, after, str)
        shown_old, shown_new = patches.sides(open_version, before, after, hide)
    except (patches.NotText, CheckpointError):
        raise _stale(path, header) from None
    ranges = re.match(r"@@ [-+\d, ]+ @@", header)
    if not ranges or not (opcodes := hunks_by_header(patches.opcodes(shown_old, shown_new)).get(ranges[0])):
        raise _stale(path, header)
    if not (before and after) or not stat.S_ISREG(split_version(after)[0]):
        return None
    if (len(old), len(new)) != (len(shown_old), len(shown_new)):
        raise InvalidParams(
            f"The diff hides lines of {path}, so its hunks are not exact. Undo the whole file."
        )
    for tag, start, end, new_start, new_end in reversed(opcodes):
        if tag != "equal":
            new[new_start:new_end] = old[start:end]
    return new


def _stale(path: str, header: str) -> Conflict:
    return Conflict(f"The diff of {path} has no hunk {header} to undo. Look at the diff again.", kind="stale")
