"""Showing changes as a unified diff."""

import difflib
import io
import os
import re
from collections.abc import Callable, Iterator, Sequence
from pathlib import Path

from harness_server.text import clean
from harness_server.workspace.checkpoints.storage import Missing
from harness_server.workspace.checkpoints.values import Contents, FileChange, split_version

_CONTEXT = 3
# difflib can be quadratic, so a longer changed stretch is only summed up.
_MAX_LINES = 5000
_LINE_NUMBER = re.compile(r"(?<=[-+])\d+")


def render(
    storage: Contents, root: Path, changes: Sequence[FileChange], limit: int, hide: Callable[[str], str]
) -> str:
    parts: list[str] = []
    size = 0
    for index, change in enumerate(changes):
        parts.append(clean("".join(_patch(storage, os.path.relpath(change.path, root), change, hide))))
        size += len(parts[-1])
        if size > limit:
            note = f"[The diff is cut here. Files not shown in full: {len(changes) - index}.]\n"
            text = "".join(parts)[: max(limit - len(note), 0)]
            return text[: text.rfind("\n") + 1] + note
    return "".join(parts)


def _patch(storage: Contents, name: str, change: FileChange, hide: Callable[[str], str]) -> Iterator[str]:
    if change.before == change.after:
        return
    old_mode, old_key = split_version(change.before) if change.before else (0, None)
    new_mode, new_key = split_version(change.after) if change.after else (0, None)
    a, b = _quoted(f"a/{name}"), _quoted(f"b/{name}")
    yield f"diff --git {a} {b}\n"
    if not old_key:
        yield f"new file mode {new_mode:o}\n"
    elif not new_key:
        yield f"deleted file mode {old_mode:o}\n"
    elif old_mode != new_mode:
        yield f"old mode {old_mode:o}\nnew mode {new_mode:o}\n"
    if old_key == new_key:
        return
    a, b = a if old_key else "/dev/null", b if new_key else "/dev/null"
    try:
        old, new = (storage.get(key) if key else b"" for key in (old_key, new_key))
    except Missing as error:
        yield f"Files {a} and {b} differ, but {error}\n"
        return
    summary = f"{a} and {b} differ ({len(old):,} bytes before, {len(new):,} after)\n"
    if b"\0" in old or b"\0" in new:
        yield f"Binary files {summary}"
    elif (hunks := _hunks(_lines(old, hide), _lines(new, hide))) is None:
        yield f"Large files {summary}"
    elif hunks:
        yield f"--- {a}\n+++ {b}\n"
        yield from hunks
    elif old != new:
        yield f"Files {a} and {b} differ in text that is hidden\n"


def _lines(data: bytes, hide: Callable[[str], str]) -> list[str]:
    # Bytes that are not UTF-8 stay distinct until they have been compared.
    # Secrets go before the text is cut into hunks, which can hold just the middle of a key.
    return io.StringIO(hide(data.decode(errors="surrogateescape")), newline="\n").readlines()


def _hunks(old: list[str], new: list[str]) -> list[str] | None:
    """None when there is too much to compare."""
    head = _skippable(old, new)
    tail = _skippable(old[head:][::-1], new[head:][::-1])
    old, new = old[head : len(old) - tail], new[head : len(new) - tail]
    if min(len(old), len(new)) > _MAX_LINES:
        return None
    lines = []
    for line in list(difflib.unified_diff(old, new, n=_CONTEXT))[2:]:
        if line.startswith("@@"):
            line = _LINE_NUMBER.sub(lambda number: str(int(number[0]) + head), line)
        lines.append(line if line.endswith("\n") else f"{line}\n\\ No newline at end of file\n")
    return lines


def _skippable(old: list[str], new: list[str]) -> int:
    """How many lines at the start are the same, and not needed as context."""
    differing = (index for index, (one, other) in enumerate(zip(old, new, strict=False)) if one != other)
    return max(next(differing, min(len(old), len(new))) - _CONTEXT, 0)


def _quoted(name: str) -> str:
    """As git reads it. Unquoted, a newline in a name could pass for a line of the diff."""
    escaped = re.sub(r'[\0-\x1f\x7f"\\]', lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'
