"""Unified diffs, in a time that stays bounded for large files."""

import difflib
import io
import itertools
from collections.abc import Iterator
from typing import Literal

from harness_server.redaction import Redactor

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]

# difflib can be quadratic, so a changed stretch with more lines than this is compared crudely.
_CAREFUL_LINES = 5000


def split_lines(text: str) -> list[str]:
    """Keeps the endings. Unlike `str.splitlines`, only a newline ends a line."""
    return io.StringIO(text, newline="\n").readlines()


def opcodes(old: list[str], new: list[str]) -> list[Opcode]:
    """As `difflib.SequenceMatcher.get_opcodes`."""
    head = _shared_start(old, new)
    tail = _shared_start(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    steps: list[Opcode] = [("equal", 0, head, 0, head)]
    for tag, start, end, new_start, new_stop in _compare(old[head:old_end], new[head:new_end]):
        steps.append((tag, head + start, head + end, head + new_start, head + new_stop))
    steps.append(("equal", old_end, len(old), new_end, len(new)))
    return [step for step in steps if step[1] < step[2] or step[3] < step[4]]


def unified(name: str, old_text: str | None, new_text: str, redactor: Redactor | None = None) -> str:
    """`old_text` is None for a new file."""
    old, new = split_lines(old_text or ""), split_lines(new_text)
    steps = opcodes(old, new)
    if redactor and old_text:
        # After comparing, so that a changed secret shows as a change. Before cutting, which can divide a key.
        old, new = map(split_lines, redactor.redact_change(old_text, new_text))
    source = "/dev/null" if old_text is None else f"a/{name.lstrip('/')}"
    lines = [f"--- {source}\n", f"+++ b/{name.lstrip('/')}\n"]
    for hunk in _Hunks(steps).get_grouped_opcodes():
        lines.append(f"@@ -{_span(hunk[0][1], hunk[-1][2])} +{_span(hunk[0][3], hunk[-1][4])} @@\n")
        for tag, start, end, new_start, new_end in hunk:
            lines += _marked(" " if tag == "equal" else "-", old[start:end])
            if tag != "equal":
                lines += _marked("+", new[new_start:new_end])
    return "".join(lines)


class _Hunks(difflib.SequenceMatcher[str]):
    """Lends difflib's grouping to steps that were worked out elsewhere."""

    def __init__(self, steps: list[Opcode]) -> None:
        super().__init__()
        self._steps = steps

    def get_opcodes(self) -> list[Opcode]:
        return self._steps


def _shared_start(old: list[str], new: list[str]) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, old, new)))


def _compare(old: list[str], new: list[str]) -> list[Opcode]:
    if max(len(old), len(new)) <= _CAREFUL_LINES:
        return difflib.SequenceMatcher(None, old, new).get_opcodes()
    if len(old) != len(new):
        return [("replace", 0, len(old), 0, len(new))]
    steps: list[Opcode] = []
    start = 0
    for same, run in itertools.groupby(map(str.__eq__, old, new)):
        end = start + len(list(run))
        steps.append(("equal" if same else "replace", start, end, start, end))
        start = end
    return steps


def _span(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _marked(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield f"{mark}{line}" if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"
