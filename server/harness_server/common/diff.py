"""Builds the hunks and file names of a unified diff, in the form that git reads."""

import bisect
import difflib
import itertools
import re
from collections import Counter
from collections.abc import Callable, Iterator
from typing import Literal

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]
# difflib can be quadratic, so longer texts are split first.
_MAX_DIFFLIB_LINES = 2000


def trimmed_opcodes(
    old: list[str], new: list[str], compare: Callable[[list[str], list[str]], list[Opcode]]
) -> list[Opcode]:
    """Computes `difflib` opcodes, calling `compare` only on what is between the common prefix and suffix."""
    head = _common_prefix_length(old, new)
    tail = _common_prefix_length(old[head:][::-1], new[head:][::-1])
    old_end, new_end = len(old) - tail, len(new) - tail
    opcodes: list[Opcode] = [("equal", 0, head, 0, head)]
    for tag, start, end, new_start, new_stop in compare(old[head:old_end], new[head:new_end]):
        opcodes.append((tag, head + start, head + end, head + new_start, head + new_stop))
    opcodes.append(("equal", old_end, len(old), new_end, len(new)))
    return [opcode for opcode in opcodes if opcode[1] < opcode[2] or opcode[3] < opcode[4]]


def compare_lines(old: list[str], new: list[str], max_gap: int) -> list[Opcode]:
    """Computes opcodes. Long texts are first split at their unique common lines, as in a patience diff.

    A stretch of over `max_gap` lines with no such line counts as replaced whole.
    """
    if min(len(old), len(new)) <= _MAX_DIFFLIB_LINES:
        return difflib.SequenceMatcher(None, old, new).get_opcodes()
    opcodes: list[Opcode] = []

    def compare_gap(old: list[str], new: list[str]) -> list[Opcode]:
        if min(len(old), len(new)) > max_gap:
            return [("replace", 0, len(old), 0, len(new))]
        return difflib.SequenceMatcher(None, old, new).get_opcodes()

    def add(opcode: Opcode) -> None:
        if opcodes and opcodes[-1][0] == opcode[0] == "equal":
            last = opcodes.pop()
            opcode = "equal", last[1], opcode[2], last[3], opcode[4]
        opcodes.append(opcode)

    start = new_start = 0
    for end, new_end in (*_anchors(old, new), (len(old), len(new))):
        if start < end or new_start < new_end:
            for tag, a, b, c, d in trimmed_opcodes(old[start:end], new[new_start:new_end], compare_gap):
                add((tag, start + a, start + b, new_start + c, new_start + d))
        if end < len(old):
            add(("equal", end, end + 1, new_end, new_end + 1))
        start, new_start = end + 1, new_end + 1
    return opcodes


def _anchors(old: list[str], new: list[str]) -> list[tuple[int, int]]:
    """Returns the positions of the most lines that occur once on each side, and in the same order."""
    in_old, in_new = Counter(old), Counter(new)
    places = {line: index for index, line in enumerate(new) if in_old[line] == in_new[line] == 1}
    pairs = [(index, places[line]) for index, line in enumerate(old) if line in places]
    # The longest increasing subsequence: `ends[n]` is the pair that best ends one of length n + 1.
    ends: list[tuple[int, int]] = []
    previous: dict[tuple[int, int], tuple[int, int]] = {}
    for pair in pairs:
        if length := bisect.bisect(ends, pair[1], key=lambda each: each[1]):
            previous[pair] = ends[length - 1]
        ends[length : length + 1] = [pair]
    found = ends[-1:]
    while found and found[-1] in previous:
        found.append(previous[found[-1]])
    return found[::-1]


def format_hunks(opcodes: list[Opcode], old: list[str], new: list[str]) -> list[str]:
    lines = []
    for header, hunk in hunks_by_header(opcodes).items():
        lines.append(f"{header}\n")
        for tag, start, end, new_start, new_end in hunk:
            lines += _prefixed_lines(" " if tag == "equal" else "-", old[start:end])
            if tag != "equal":
                lines += _prefixed_lines("+", new[new_start:new_end])
    return lines


def hunks_by_header(opcodes: list[Opcode]) -> dict[str, list[tuple[str, int, int, int, int]]]:
    return {
        f"@@ -{_range(hunk[0][1], hunk[-1][2])} +{_range(hunk[0][3], hunk[-1][4])} @@": hunk
        for hunk in _PrecomputedMatcher(opcodes).get_grouped_opcodes()
    }


def quote_path(name: str) -> str:
    """Quotes a path for a diff header as git does, so that a newline in it cannot forge a diff line."""
    escaped = re.sub(r'[\0-\x1f\x7f"\\]', lambda found: f"\\{ord(found[0]):03o}", name)
    return name if escaped == name else f'"{escaped}"'


class _PrecomputedMatcher(difflib.SequenceMatcher[str]):
    """Lets difflib group into hunks the opcodes that another algorithm computed."""

    def __init__(self, opcodes: list[Opcode]) -> None:
        super().__init__()
        self._opcodes = opcodes

    def get_opcodes(self) -> list[Opcode]:
        return self._opcodes


def _common_prefix_length(old: list[str], new: list[str]) -> int:
    return sum(itertools.takewhile(bool, map(str.__eq__, old, new)))


def _range(start: int, end: int) -> str:
    return f"{start + (end > start)},{end - start}"


def _prefixed_lines(mark: str, lines: list[str]) -> Iterator[str]:
    for line in lines:
        yield f"{mark}{line}" if line.endswith("\n") else f"{mark}{line}\n\\ No newline at end of file\n"
