"""Assembles instruction files into the text for the model and the report for the user."""

import dataclasses
import json
import re
from collections.abc import Collection, Sequence
from pathlib import Path
from typing import TypeVar

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.values import InstructionFile
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.instructions import disk, path_patterns
from harness_server.instructions.markdown import Document
from harness_server.instructions.place import Place, real_path

Item = TypeVar("Item")

_CLOSING_TAG = lazy_regex(r"</(?=\s*INSTRUCTIONS\s*>)", re.IGNORECASE)
_MAX_NAMED = 50
# Limits on the report's JSON size, so that it fits one frame beside two full default budgets of text.
_FILES_BYTES = 300_000
_WARNINGS_BYTES = 50_000


class Block(Struct, frozen=True):
    """The instruction text to send to the model for one directory, and a report on each file."""

    # Empty when there are no instructions to send.
    text: str
    files: tuple[InstructionFile, ...]
    warnings: tuple[str, ...]
    # The full source of each file included in `text`, by real path.
    sources: dict[str, str]
    # The real paths of files that a limit cut or left out, which read_file may read without asking.
    readable: tuple[str, ...]


@dataclasses.dataclass
class Candidate:
    """An instruction file that was found or imported. Its status is `left_out` until it is rendered."""

    path: Path
    scope: str
    importer: Path | None = None
    status: str = "left_out"
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    # None unless the file was readable and may be sent.
    document: Document | None = None
    # The part of the file that the model receives.
    text: str = ""
    is_rule: bool = False
    # The patterns of a rule that is sent only at a touch of a matching file.
    paths: tuple[str, ...] = ()

    def __post_init__(self) -> None:
        self.real = real_path(self.path)
        self.key = clean(str(self.real))

    @property
    def sent(self) -> bool:
        return self.status in ("read", "cut")

    @property
    def over_limit(self) -> bool:
        return self.document is not None and self.status != "read"


def assemble(
    place: Place, directory: Path | None, candidates: Sequence[Candidate], sent: Collection[str]
) -> Block:
    """Builds a block from rendered files. `sent` has the real path of every file sent, including these."""
    candidates = _deduplicate(candidates, sent)
    sections = (
        _format_section(place, [file for file in candidates if file.scope == "user"]),
        _format_section(place, [file for file in candidates if file.scope != "user"]),
    )
    text = "\n\n--- project-doc ---\n\n".join(filter(None, sections))
    if text:
        text = _wrap(text, directory)
    reports = tuple(map(_to_report, candidates))
    warnings = tuple(clean(warning) for file in candidates for warning in file.warnings)
    sources = {file.key: file.document.source for file in candidates if file.sent and file.document}
    readable = tuple(file.key for file in candidates if file.over_limit)
    return Block(clean(text), reports, warnings, sources, readable)


def with_client_text(block: Block, text: str) -> Block:
    """Appends a client's own instructions, wrapped like a file's so that they have the same effect."""
    return replace(block, text="\n\n".join(filter(None, (block.text, _wrap(text.strip(), None)))))


def _wrap(text: str, directory: Path | None) -> str:
    header = "# AGENTS.md instructions" + (f" for {directory}" if directory else "")
    return _CLOSING_TAG.sub(r"<\\/", f"{header}\n\n<INSTRUCTIONS>\n{text}") + "\n</INSTRUCTIONS>"


def fit_to_frame(block: Block) -> Block:
    """Trims a block's file list and warnings to fit a protocol frame, and warns about what was cut."""
    listed, unlisted = _take_fitting(list(block.files), _FILES_BYTES)
    shown, unshown = _take_fitting(list(dict.fromkeys(block.warnings)), _WARNINGS_BYTES)
    if unshown:
        shown.append(f"{unshown:,} more warnings about instruction files are not shown.")
    if unlisted:
        shown.append(f"{unlisted:,} more instruction files are not listed.")
    return replace(block, files=tuple(listed), warnings=tuple(shown))


def _take_fitting(items: list[Item], room: int) -> tuple[list[Item], int]:
    for count, item in enumerate(items):
        room -= len(msgspec.json.encode(item)) + 1
        if room < 0:
            return items[:count], len(items) - count
    return items, 0


def _deduplicate(candidates: Sequence[Candidate], sent: Collection[str]) -> list[Candidate]:
    """Keeps one entry per path. A file that was skipped by one route may have been sent by another."""
    sent_paths = {file.key: file.path for file in candidates if file.sent}
    named = set(sent_paths.values())
    unique = []
    for file in candidates:
        if file.sent:
            unique.append(file)
        elif file.path not in named:
            named.add(file.path)
            if file.key in sent:
                other = sent_paths.get(file.key, file.real)
                reason = "it is already sent" if other == file.path else f"it is the same file as {other}"
                file = dataclasses.replace(file, status="left_out", reason=reason, warnings=(), document=None)
            unique.append(file)
    return unique


def _format_section(place: Place, candidates: Sequence[Candidate]) -> str:
    parts = [
        f"(from {place.label(file.path)})\n{_scope_line(file)}{file.text}" for file in candidates if file.sent
    ]
    if missed := [quoted(file.path) for file in candidates if file.over_limit and not file.sent]:
        more = f" and {len(missed) - _MAX_NAMED:,} more" if len(missed) > _MAX_NAMED else ""
        parts.append(f"[Left out for length: {', '.join(missed[:_MAX_NAMED])}{more}. Read with read_file.]")
    return "\n\n".join(parts)


def _scope_line(file: Candidate) -> str:
    return f"[For files that match: {path_patterns.describe(file.paths)}]\n" if file.paths else ""


def quoted(path: Path) -> str:
    """Quotes an absolute path for a tool call. Labels will not do: tools do not start at the root."""
    return json.dumps(str(path), ensure_ascii=False)


def _to_report(file: Candidate) -> InstructionFile:
    return InstructionFile(
        path=clean(str(file.path)),
        scope=file.scope,
        status=file.status,
        bytes=disk.size(file.path),
        reason=file.reason and clean(file.reason),
        imported_by=clean(str(file.importer)) if file.importer else None,
    )
