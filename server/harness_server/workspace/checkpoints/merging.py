"""Takes a change out of a file that has been edited since, by a three-way merge of lines."""

import io
import stat

from harness_server.common.diff import Opcode, compare_lines, trimmed_opcodes
from harness_server.workspace.checkpoints.service import Checkpoints
from harness_server.workspace.checkpoints.values import CheckpointError, is_folder, split_version

MAX_BYTES = 8_000_000
# difflib can be quadratic.
_MAX_LINES = 50_000
_CHANGED = "it has changed since"

# A range of the base's lines, and what replaces it.
_Edit = tuple[int, int, list[str]]


class Unmergeable(Exception):
    """Raised with the reason why a change cannot be taken out of a file."""


def revert(checkpoints: Checkpoints, now: str | None, before: str | None, after: str | None) -> str | None:
    """Returns the version `now` without the change from `before` to `after`. Saves a merged content."""
    if now in (before, after):
        return before
    if now is None:
        raise Unmergeable("it has been deleted since")
    mode, key = split_version(now)
    (old_mode, old_key), (new_mode, new_key) = (split_version(v) if v else (0, "") for v in (before, after))
    if key == old_key and key != new_key:
        return now
    if stat.S_IFMT(mode) != stat.S_IFMT(new_mode):
        raise Unmergeable("it is now a folder" if is_folder(now) else _CHANGED)
    if stat.S_IFMT(mode) != stat.S_IFMT(old_mode):
        if key == new_key:
            return before
        if before:
            raise Unmergeable(_CHANGED)
    else:
        # A permission that someone has changed since stays as they set it.
        mode ^= (old_mode ^ new_mode) & ~(mode ^ new_mode)
        if new_key in (key, old_key):
            return f"{mode:o} {old_key if key == new_key else key}"
    if not stat.S_ISREG(mode):
        raise Unmergeable(_CHANGED)
    base, ours, theirs = (read_lines(checkpoints, version) for version in (after, now, before))
    merged = merge(base, ours, theirs)
    if before is None and merged == ours:
        # Nothing in the new file is the change's any more, and it cannot be deleted.
        raise Unmergeable(_CHANGED)
    return save_lines(checkpoints, merged, mode)


def merge(base: list[str], ours: list[str], theirs: list[str]) -> list[str]:
    """Applies both sides' edits of `base`. They may be next to each other, but must not overlap."""
    edits = _edits(base, ours)
    ours_at = {edit[:2]: edit for edit in edits}
    edits += [edit for edit in _edits(base, theirs) if ours_at.get(edit[:2]) != edit]
    merged: list[str] = []
    last = -1, 0
    conflict = Unmergeable(f"{_CHANGED}, in the same lines")
    for start, end, lines in sorted(edits, key=lambda edit: edit[:2]):
        if start < last[1] or (start, end) == last:
            raise conflict
        merged += base[last[1] : start] + lines
        last = start, end
    merged += base[last[1] :]
    # A last line with no line ending would run into what the other side added after it.
    if any(not line.endswith("\n") for line in merged[:-1]):
        raise conflict
    return merged


def read_lines(checkpoints: Checkpoints, version: str | None) -> list[str]:
    """Returns a text file's lines with their endings, from which `save_lines` makes the same bytes."""
    if not version:
        return []
    try:
        with checkpoints.open(version) as file:
            data = file.read(MAX_BYTES + 1)
    except CheckpointError as error:
        raise Unmergeable(f"{_CHANGED}, and no copy is kept to merge with") from error
    if len(data) > MAX_BYTES or b"\0" in data:
        raise Unmergeable(f"{_CHANGED}, and is binary or too large to merge")
    return io.StringIO(data.decode(errors="surrogateescape"), newline="\n").readlines()


def save_lines(checkpoints: Checkpoints, lines: list[str], mode: int) -> str:
    return checkpoints.save("".join(lines).encode(errors="surrogateescape"), mode)


def _edits(base: list[str], other: list[str]) -> list[_Edit]:
    opcodes = trimmed_opcodes(base, other, _compare)
    return [(start, end, other[first:last]) for tag, start, end, first, last in opcodes if tag != "equal"]


def _compare(old: list[str], new: list[str]) -> list[Opcode]:
    if min(len(old), len(new)) > _MAX_LINES:
        raise Unmergeable(f"{_CHANGED}, in too many lines to merge")
    return compare_lines(old, new, _MAX_LINES)
