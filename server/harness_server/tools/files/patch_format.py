"""Parses the patch format that OpenAI's models are trained to write."""

import re
from typing import Literal

from msgspec import Struct, field

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.tools.tool import ToolError

MAX_SECTIONS = 200
BEGIN, END, _END_OF_FILE = "*** Begin Patch", "*** End Patch", "*** End of File"
HEADER = lazy_regex(r"^\*\*\* (Add File|Delete File|Update File|Move to): *(\S.*)$", re.MULTILINE)
GRAMMAR = r"""start: "*** Begin Patch\n" (add | delete | update)+ "*** End Patch" "\n"?
add: "*** Add File: " NAME ("+" LINE)*
delete: "*** Delete File: " NAME
update: "*** Update File: " NAME ("*** Move to: " NAME)? row* "*** End of File\n"?
row: ("@@" | " " | "-" | "+") LINE
NAME: /.+\n/
LINE: /.*\n/
"""
# A shell's here-document or a Markdown fence, which models put around a patch.
_WRAPPING = lazy_regex(r"```\w*|(apply_?patch *)?<<.*|[A-Z_]+|")
_LINE_NUMBERS = lazy_regex(r"^-\d+(,\d+)? \+\d+(,\d+)? @@.*")
_HEADERS = "*** Add File: PATH, *** Update File: PATH or *** Delete File: PATH"


class Chunk(Struct):
    """One change to a file: the lines after `@@` that say where it is, and its own with their signs."""

    anchors: list[str] = field(default_factory=list)
    rows: list[tuple[str, str]] = field(default_factory=list)
    at_end: bool = False

    @property
    def old(self) -> list[str]:
        return [text for sign, text in self.rows if sign != "+"]

    @property
    def new(self) -> list[str]:
        return [text for sign, text in self.rows if sign != "-"]


class Section(Struct):
    """What a patch does to one file. The content of an added file is one chunk."""

    action: Literal["add", "delete", "update"]
    path: str
    move_to: str | None = None
    chunks: list[Chunk] = field(default_factory=list)

    @property
    def new_text(self) -> str:
        return "".join(f"{line}\n" for chunk in self.chunks for line in chunk.new)


def parse(patch: str) -> list[Section]:
    """Raises `ToolError`, which names the line that is wrong."""
    sections: list[Section] = []
    current: Section | None = None
    # Lines that lack even a sign. They count as empty lines, unless they only pad the end of a section.
    blanks = 0
    for number, line in enumerate(re.sub("\r+\n", "\n", patch).lstrip("\ufeff \n").split("\n"), 1):
        header = HEADER.match(line)
        if line.rstrip() in (BEGIN, END):
            current = None
        elif header and header[1] != "Move to":
            action = header[1].split()[0].lower()
            current = Section(action, header[2].strip())  # type: ignore[arg-type]
            sections.append(current)
            if len(sections) > MAX_SECTIONS:
                raise ToolError(f"The patch has over {MAX_SECTIONS} files. Send it in parts.")
        elif not current:
            if not _WRAPPING.fullmatch(line.strip()):
                raise _fault(number, line, f"Start with {BEGIN}, and start each file with {_HEADERS}")
        elif header and current.action == "update" and not current.move_to:
            current.move_to = header[2].strip()
        elif not line:
            blanks += 1
            continue
        elif advice := _add_line(current, line, blanks):
            raise _fault(number, line, advice)
        blanks = 0
    if current:
        raise ToolError(f"The patch has no end. Send all of it again, with {END} alone on its last line.")
    if not sections:
        raise ToolError(f"The patch names no file. Between {BEGIN} and {END}, start each with {_HEADERS}.")
    for section in sections:
        section.chunks = [chunk for chunk in section.chunks if chunk.rows]
        changes = any(chunk.old != chunk.new for chunk in section.chunks)
        if section.action == "update" and not (changes or section.move_to):
            raise ToolError(
                f"The patch changes nothing in {clip(section.path, 200)}, so nothing was written. "
                "Start the lines to remove with -, and those to add with +."
            )
    return sections


def _add_line(section: Section, line: str, blanks: int) -> str | None:
    """Adds a line to a section, after `blanks` empty ones. Returns advice if it does not belong there."""
    sign, chunks = line[0], section.chunks
    if line.startswith("\\ No newline"):
        return None
    if section.action == "delete":
        return None if sign == "-" else "Nothing follows *** Delete File but the next file"
    if line.rstrip() == _END_OF_FILE:
        if chunks:
            chunks[-1].at_end = True
        return None
    if section.action == "add" and sign != "+":
        return "Every line of an added file starts with +"
    is_anchor = line.startswith("@@")
    if not is_anchor and sign not in " -+":
        return "Start each line with a space (kept), - (removed), + (added) or @@"
    if not chunks or chunks[-1].at_end or (is_anchor and chunks[-1].rows):
        chunks.append(Chunk())
    if not is_anchor:
        empty = ("+" if section.action == "add" else " ", "")
        chunks[-1].rows += [*[empty] * blanks, (sign, line[1:])]
    elif (anchor := _LINE_NUMBERS.sub("", line[2:].removeprefix(" ")).removesuffix("@@")).strip():
        chunks[-1].anchors.append(anchor)
    return None


def _fault(number: int, line: str, advice: str) -> ToolError:
    return ToolError(
        f"Nothing was written: line {number} of the patch is not valid: {clip(line, 120)!r}. "
        f"{advice}. Send the whole patch again."
    )
