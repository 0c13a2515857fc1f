"""Edits a text file while keeping every byte outside the change.

The model sees a "view": lines that end in LF, and U+FFFD for bytes that do not decode ("stray" bytes). The
file may have CRLF, a byte order mark or UTF-16. This module maps matches in the view back to the file.
"""

import codecs
import re
from collections.abc import Iterator, Sequence
from functools import cached_property

from msgspec import Struct

from harness_server.common.diff import Opcode
from harness_server.common.regex import lazy_regex
from harness_server.tools.files import diffs
from harness_server.tools.tool import ToolError

_CODECS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_UNREADABLE = "[\ufffd\ud800-\udfff]"
_UNREADABLE_RUN = lazy_regex(f"{_UNREADABLE}+")
# Sequences that are one character in the view but several in the file.
_FOLDED = lazy_regex(f"\r\n|{_UNREADABLE}{{2,}}")
_STRAY = lazy_regex("[\ud800-\udfff]")


class LineEdit(Struct, frozen=True):
    """Replaces the lines from index `start` up to `end` with `lines`, which have no endings."""

    start: int
    end: int
    lines: list[str]


class Document(Struct, frozen=True, dict=True):
    # The decoded text, with each stray byte as a lone surrogate.
    text: str
    bom: bytes = b""
    # The odd last byte of a UTF-16 file that was cut short.
    remainder: bytes = b""

    @classmethod
    def parse(cls, data: bytes) -> "Document":
        bom = next((bom for bom in _CODECS if data.startswith(bom)), b"")
        end = len(data) - (len(data) % 2 if len(bom) == 2 else 0)
        return cls(data[len(bom) : end].decode(*_codec(bom)), bom, data[end:])

    @property
    def has_stray_bytes(self) -> bool:
        return not self.text.isascii() and _STRAY.search(self.text) is not None

    @property
    def is_legacy(self) -> bool:
        """Whether the file is neither UTF-8 nor UTF-16, so that new non-ASCII text cannot be encoded."""
        return len(self.bom) != 2 and self.has_stray_bytes

    @cached_property
    def newline(self) -> str:
        """The file's most common line ending."""
        if "\r" in self.text and "\n" not in self.text:
            return "\r"
        return "\r\n" if self.text.count("\r\n") * 2 > self.text.count("\n") else "\n"

    def encode(self, text: str) -> bytes:
        """Encodes `text` in this file's encoding, with its byte order mark."""
        return self.bom + text.encode(*_codec(self.bom)) + self.remainder

    @property
    def lines(self) -> list[str]:
        """The lines of the view, without endings."""
        return [_view(line).removesuffix(self._line_end) for line in self._split()]

    def replace_lines(self, edits: Sequence[LineEdit]) -> str:
        """Applies edits, given in the file's order. A file that has no final line ending still has none."""
        lines = self._split()
        if unended := bool(lines) and not lines[-1].endswith(self._line_end):
            lines[-1] += self.newline
        result = list(lines)
        for edit in reversed(edits):
            new = []
            for index, line in enumerate(edit.lines, edit.start):
                # A line takes the ending of the one that it replaces, or else of its neighbour.
                neighbour = lines[max(min(index, edit.end - 1), 0)] if lines else ""
                new.append(line + ("\r\n" if neighbour.endswith("\r\n") else self._line_end))
            old = "".join(lines[edit.start : edit.end])
            result[edit.start : edit.end] = [_restore_stray(old, "".join(new), self.text)]
        text = "".join(result)
        return text.removesuffix(self._line_end).removesuffix("\r") if unended else text

    @property
    def _line_end(self) -> str:
        return self.newline[-1]

    def _split(self) -> list[str]:
        return (
            diffs.split_lines(self.text)
            if self._line_end == "\n"
            else re.findall("[^\r]*\r|[^\r]+", self.text)
        )

    def lines_with(self, old: str) -> Iterator[int]:
        """Yields the line number of each match of `old`, including overlapping ones, which are ambiguous."""
        old = _view(old)
        line, counted = 1, 0
        for at in self._find(old, step=1):
            line += self.view.count("\n", counted, at)
            counted = at
            yield line

    def replace(self, old: str, new: str) -> tuple[str, int]:
        """Replaces every match, and returns the new text and the count. `old` and `new` have LF endings."""
        new_lines = diffs.split_lines(new)
        steps = diffs.opcodes(diffs.split_lines(old), new_lines)
        pieces: list[str] = []
        copied = 0
        for start, end in self._matches(old):
            pieces += self.text[copied:start], self._rewrite(start, end, steps, new_lines)
            copied = end
        return "".join([*pieces, self.text[copied:]]), len(pieces) // 2

    def drops_differing_bytes(self, old: str, new: str) -> bool:
        """Whether replacing every match would drop stray bytes that differ from one match to the next."""
        if _view(new).count("\ufffd") >= _view(old).count("\ufffd"):
            return False
        return len({tuple(_STRAY.findall(self.text, *span)) for span in self._matches(old)}) > 1

    def _matches(self, old: str) -> Iterator[tuple[int, int]]:
        old = _view(old)
        bounds = self._text_offsets(edge for at in self._find(old, len(old)) for edge in (at, at + len(old)))
        return zip(bounds, bounds, strict=True)

    @cached_property
    def view(self) -> str:
        return _view(self.text)

    def _find(self, old: str, step: int) -> Iterator[int]:
        # A regular expression could match the text itself, but on a repetitive file it would hold the
        # GIL for many seconds.
        at = self.view.find(old)
        while at >= 0:
            yield at
            at = self.view.find(old, at + step)

    def _text_offsets(self, offsets: Iterator[int]) -> Iterator[int]:
        """Converts ascending offsets in the model's view of the file to offsets in its real text."""
        folds = _FOLDED.finditer(self.text if len(self.text) != len(self.view) else "")
        fold, shift = next(folds, None), 0
        for offset in offsets:
            while fold and fold.start() < offset + shift:
                shift += len(fold[0]) - 1
                fold = next(folds, None)
            yield offset + shift

    def _rewrite(self, start: int, end: int, steps: list[Opcode], new: list[str]) -> str:
        """Builds the replacement for one match, keeping the file's own bytes in the unchanged lines."""
        match = self.text[start:end]
        found = diffs.split_lines(match)
        result: list[str] = []
        for tag, first, last, new_first, new_last in steps:
            if tag == "equal":
                result += found[first:last]
                continue
            lines = new[new_first:new_last]
            for index, line in enumerate(lines):
                if line.endswith("\n"):
                    # A line takes the ending of the one that it replaces, or else of its neighbour.
                    replaced = found[min(first + index, max(last - 1, first), len(found) - 1)]
                    lines[index] = line[:-1] + self._ending(replaced, end)
            result.append(_restore_stray("".join(found[first:last]), "".join(lines), match))
        return "".join(result)

    def _ending(self, line: str, match_end: int) -> str:
        if not line.endswith("\n"):
            at = self.text.find("\n", match_end)
            if at < 0:
                return self.newline
            line = self.text[at - 1 : at + 1]
        return "\r\n" if line.endswith("\r\n") else "\n"


def _view(text: str) -> str:
    """Converts text to the model's view: LF endings, and one U+FFFD for each run of undecodable bytes."""
    text = text.replace("\r\n", "\n")
    return text if text.isascii() else _UNREADABLE_RUN.sub("\ufffd", text)


def _restore_stray(before: str, after: str, whole_match: str) -> str:
    """Puts a file's undecodable bytes back in new text, where the model could only copy them as U+FFFD."""
    wanted = len(_UNREADABLE_RUN.findall(after))
    if not wanted or not _STRAY.search(whole_match):
        return after
    runs = _UNREADABLE_RUN.findall(before)
    if len(runs) != wanted:
        raise ToolError(
            "Each \ufffd stands for bytes that are not UTF-8, and it is unclear which of them the new "
            "text keeps. Make smaller edits, in which either every \ufffd stays in its place or none does."
        )
    remaining = iter(runs)
    return _UNREADABLE_RUN.sub(lambda _: next(remaining), after)


def _codec(bom: bytes) -> tuple[str, str]:
    name = _CODECS.get(bom, "utf-8")
    return name, "surrogateescape" if name == "utf-8" else "surrogatepass"
