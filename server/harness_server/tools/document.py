"""A text file in a form that turns back into exactly its bytes.

The model sees lines that end in LF, and U+FFFD for bytes that are not text. The file may have CRLF, a byte
order mark, UTF-16 or stray bytes. This module matches the one against the other.
"""

import codecs
import re
from dataclasses import dataclass

from harness_server.tools import diffs
from harness_server.tools.tool import ToolError

_CODECS = {codecs.BOM_UTF8: "utf-8", codecs.BOM_UTF16_LE: "utf-16-le", codecs.BOM_UTF16_BE: "utf-16-be"}
_UNREADABLE = "[\ufffd\ud800-\udfff]"
_UNREADABLE_RUN = re.compile(f"{_UNREADABLE}+")
_STRAY = re.compile("[\ud800-\udfff]")


@dataclass(frozen=True)
class Document:
    # Stray bytes are lone surrogates here.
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
        return _STRAY.search(self.text) is not None

    @property
    def newline(self) -> str:
        """The commoner line ending."""
        return "\r\n" if self.text.count("\r\n") * 2 > self.text.count("\n") else "\n"

    def encode(self, text: str) -> bytes:
        """`text` in this file's encoding."""
        return self.bom + text.encode(*_codec(self.bom)) + self.remainder


def pattern_for(old: str) -> re.Pattern[str]:
    """Finds text with LF endings as the model would have seen it."""

    def translate(piece: str) -> str:
        if piece == "\n":
            return r"(?:\r\n|(?<!\r)\n)"
        if piece.startswith("\ufffd"):
            return f"(?<!{_UNREADABLE}){_UNREADABLE}++"
        return re.escape(piece)

    return re.compile("".join(map(translate, re.split("(\n|\ufffd+)", old))))


class Rewrite:
    """Turns a match of `old` into `new`, keeping the file's own bytes wherever the two agree."""

    def __init__(self, old: str, new: str, newline: str) -> None:
        self._new = diffs.split_lines(new)
        self._steps = diffs.opcodes(diffs.split_lines(old), self._new)
        self._newline = newline

    def __call__(self, match: re.Match[str]) -> str:
        found = diffs.split_lines(match[0])
        result: list[str] = []
        for tag, start, end, new_start, new_end in self._steps:
            if tag == "equal":
                result += found[start:end]
                continue
            lines = self._new[new_start:new_end]
            for index, line in enumerate(lines):
                # A line takes the ending of the one that it replaces, or else of its neighbour.
                model = found[min(start + index, max(end - 1, start), len(found) - 1)]
                lines[index] = line.replace("\n", self._ending(model, match))
            result.append(_restore_stray("".join(found[start:end]), "".join(lines), match[0]))
        return "".join(result)

    def _ending(self, line: str, match: re.Match[str]) -> str:
        if not line.endswith("\n"):
            at = match.string.find("\n", match.end())
            if at < 0:
                return self._newline
            line = match.string[at - 1 : at + 1]
        return "\r\n" if line.endswith("\r\n") else "\n"


def _restore_stray(before: str, after: str, whole_match: str) -> str:
    """Puts back the bytes that the model could only copy as U+FFFD."""
    wanted = len(_UNREADABLE_RUN.findall(after))
    if not wanted or not _STRAY.search(whole_match):
        return after
    runs = _UNREADABLE_RUN.findall(before)
    if len(runs) != wanted:
        raise ToolError(
            "Each \ufffd stands for bytes that are not UTF-8, and it is unclear which of them new_string "
            "keeps. Make smaller edits, in which either every \ufffd stays in its place or none does."
        )
    remaining = iter(runs)
    return _UNREADABLE_RUN.sub(lambda _: next(remaining), after)


def _codec(bom: bytes) -> tuple[str, str]:
    name = _CODECS.get(bom, "utf-8")
    return name, "surrogateescape" if name == "utf-8" else "surrogatepass"
