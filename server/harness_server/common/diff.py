"""Builds the hunks and file names of a unified diff, in the form that git reads."""

import difflib
import itertools
import re
from collections.abc import Callable, Iterator
from typing import Literal

Opcode = tuple[Literal["replace", "delete", "insert", "equal"], int, int, int, int]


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
