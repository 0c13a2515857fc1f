"""Renders changes between saved file versions as a unified diff."""

import io
import os
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from harness_server.common.diff import Opcode, compare_lines, format_hunks, quote_path, trimmed_opcodes
from harness_server.common.text import clean
from harness_server.workspace.checkpoints.storage import MissingObject
from harness_server.workspace.checkpoints.values import FileChange, Open, split_version

_CUT = "[The diff is cut here."
# In a diff of many files, a longer changed stretch is only summarised.
_MAX_LINES = 5000
_MAX_BYTES = 8_000_000


class _TooLarge(Exception):
    pass


class NotText(Exception):
    """Raised with the reason why a file's lines cannot be shown."""


def render(
    open_content: Open, root: Path, changes: Sequence[FileChange], limit: int, hide: Callable[[str], str]
) -> str:
    """Returns the diff, cut at `limit` characters. `open_content` takes a content id."""
    parts: list[str] = []
    size = 0
    for index, change in enumerate(changes):
        parts.append(clean("".join(_patch(open_content, os.path.relpath(change.path, root), change, hide))))
        size += len(parts[-1])
        if size > limit:
            note = f"{_CUT} Files not shown in full: {len(changes) - index}.]\n"
            text = "".join(parts)[: max(limit - len(note), 0)]
            return text[: text.rfind("\n") + 1] + note
    return "".join(parts)


def is_truncated(diff: str) -> bool:
    return diff.rstrip("\n").rpartition("\n")[2].startswith(_CUT)


def _patch(open_content: Open, name: str, change: FileChange, hide: Callable[[str], str]) -> Iterator[str]:
    if change.before == change.after:
        return
    old_mode, old_key = split_version(change.before) if change.before else (0, None)
    new_mode, new_key = split_version(change.after) if change.after else (0, None)
    a, b = quote_path(f"a/{name}"), quote_path(f"b/{name}")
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
        (old_size, old), (new_size, new) = (_read(open_content, key) for key in (old_key, new_key))
    except MissingObject as error:
        yield f"Files {a} and {b} differ, but {error}\n"
        return
    summary = f"{a} and {b} differ ({old_size:,} bytes before, {new_size:,} after)\n"
    if b"\0" in old or b"\0" in new:
        yield f"Binary files {summary}"
    elif (
        max(old_size, new_size) > _MAX_BYTES
        or (lines := _hunks(_lines(old, hide), _lines(new, hide))) is None
    ):
        yield f"Large files {summary}"
    elif lines:
        yield f"--- {a}\n+++ {b}\n"
        yield from lines
    elif old != new:
        yield f"Files {a} and {b} differ in text that is hidden\n"


def _read(open_content: Open, key: str | None) -> tuple[int, bytes]:
    """Returns a content's size, and its bytes unless it is too large to show."""
    if not key:
        return 0, b""
    with open_content(key) as file:
        size = file.seek(0, os.SEEK_END)
        file.seek(0)
        return size, file.read() if size <= _MAX_BYTES else b""


def _lines(data: bytes, hide: Callable[[str], str]) -> list[str]:
    # Bytes that are not UTF-8 stay distinct until they have been compared. Redaction comes before the split
    # into hunks, since a hunk can hold just the middle of a key.
    return io.StringIO(hide(data.decode(errors="surrogateescape")), newline="\n").readlines()


def _hunks(old: list[str], new: list[str]) -> list[str] | None:
    """Returns the diff hunks between two lists of lines, or None if they would crowd out other files'."""

    def compare(old: list[str], new: list[str]) -> list[Opcode]:
        if min(len(old), len(new)) > _MAX_LINES:
            raise _TooLarge
        return compare_lines(old, new, _MAX_LINES)

    try:
        return format_hunks(trimmed_opcodes(old, new, compare), old, new)
    except _TooLarge:
        return None


def opcodes(old: list[str], new: list[str]) -> list[Opcode]:
    return trimmed_opcodes(old, new, partial(compare_lines, max_gap=_MAX_LINES))


def sides(
    open_version: Open, before: str | None, after: str | None, hide: Callable[[str], str]
) -> tuple[list[str], list[str]]:
    """Returns the lines of two versions of a file. Raises `NotText` if they have none to compare."""
    (old_size, old), (new_size, new) = (_read(open_version, version) for version in (before, after))
    sizes = f"{old_size:,} bytes before, {new_size:,} after"
    if b"\0" in old or b"\0" in new:
        raise NotText(f"Binary: {sizes}")
    if max(old_size, new_size) > _MAX_BYTES:
        raise NotText(f"Too large to compare: {sizes}")
    return _lines(old, hide), _lines(new, hide)
