"""From what became of each file to what the model and the user are told."""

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
from harness_server.common.text import clean
from harness_server.instructions import disk
from harness_server.instructions.markdown import Document
from harness_server.instructions.place import Place, real_path

Item = TypeVar("Item")

_CLOSING_TAG = re.compile(r"</(?=\s*INSTRUCTIONS\s*>)", re.IGNORECASE)
_MAX_NAMED = 50
# As JSON. With two full default budgets of text, a report still fits one frame.
_FILES_BYTES = 300_000
_WARNINGS_BYTES = 50_000


class Block(Struct, frozen=True):
    # Empty when there is no block.
    text: str
    files: tuple[InstructionFile, ...]
    warnings: tuple[str, ...]
    # The whole source of each file that `text` tells, by real path.
    sources: dict[str, str]
    # The real paths of files that a limit cut or left out, which read_file may read without asking.
    readable: tuple[str, ...]


@dataclasses.dataclass
class Candidate:
    """A file under the name that it was found by. It is left out until it is told."""

    path: Path
    scope: str
    importer: Path | None = None
    status: str = "left_out"
    reason: str | None = None
    warnings: tuple[str, ...] = ()
    # Only a file that is fit to be told has one.
    document: Document | None = None
    # What the model gets of it.
    text: str = ""

    def __post_init__(self) -> None:
        self.real = real_path(self.path)
        self.key = clean(str(self.real))

    @property
    def sent(self) -> bool:
        return self.status != "left_out"

    @property
    def over_limit(self) -> bool:
        return self.document is not None and self.status != "read"


def assemble(
    place: Place, directory: Path | None, candidates: Sequence[Candidate], sent: Collection[str]
) -> Block:
    """`told` holds the real paths of everything told so far, those of `candidates` included."""
    candidates = _deduplicate(candidates, sent)
    sections = (
        _format_section(place, [candidate for candidate in candidates if candidate.scope == "user"]),
        _format_section(place, [candidate for candidate in candidates if candidate.scope != "user"]),
    )
    text = "\n\n--- project-doc ---\n\n".join(filter(None, sections))
    if text:
        text = _wrap(text, directory)
    files = tuple(map(_to_report, candidates))
    warnings = tuple(clean(warning) for candidate in candidates for warning in candidate.warnings)
    sources = {
        candidate.key: candidate.document.source
        for candidate in candidates
        if candidate.sent and candidate.document
    }
    return Block(
        clean(text),
        files,
        warnings,
        sources,
        tuple(candidate.key for candidate in candidates if candidate.over_limit),
    )


def with_client_text(block: Block, text: str) -> Block:
    """Adds a client's own text, framed as a file's is, so that trying a line out shows what it would do."""
    return replace(block, text="\n\n".join(filter(None, (block.text, _wrap(text.strip(), None)))))


def _wrap(text: str, directory: Path | None) -> str:
    header = "# AGENTS.md instructions" + (f" for {directory}" if directory else "")
    return _CLOSING_TAG.sub(r"<\\/", f"{header}\n\n<INSTRUCTIONS>\n{text}") + "\n</INSTRUCTIONS>"


def fit_to_frame(block: Block) -> Block:
    """With as many files and warnings as a frame can carry, and a warning about the rest."""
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
    """One entry for each name. A file passed over on one way may have been told on another."""
    sent_paths = {candidate.key: candidate.path for candidate in candidates if candidate.sent}
    named = set(sent_paths.values())
    unique = []
    for candidate in candidates:
        if candidate.sent:
            unique.append(candidate)
        elif candidate.path not in named:
            named.add(candidate.path)
            if candidate.key in sent:
                other = sent_paths.get(candidate.key, candidate.real)
                reason = (
                    "it is already told" if other == candidate.path else f"it is the same file as {other}"
                )
                unique.append(dataclasses.replace(candidate, reason=reason, warnings=(), document=None))
            else:
                unique.append(candidate)
    return unique


def _format_section(place: Place, candidates: Sequence[Candidate]) -> str:
    parts = [
        f"(from {place.label(candidate.path)})\n{candidate.text}"
        for candidate in candidates
        if candidate.sent
    ]
    if missed := [
        quoted(candidate.path) for candidate in candidates if candidate.over_limit and not candidate.sent
    ]:
        more = f" and {len(missed) - _MAX_NAMED:,} more" if len(missed) > _MAX_NAMED else ""
        parts.append(f"[Left out for length: {', '.join(missed[:_MAX_NAMED])}{more}. Read with read_file.]")
    return "\n\n".join(parts)


def quoted(path: Path) -> str:
    """As the model would write it in a call. Absolute, since labels start at the root and tools do not."""
    return json.dumps(str(path), ensure_ascii=False)


def _to_report(candidate: Candidate) -> InstructionFile:
    return InstructionFile(
        path=clean(str(candidate.path)),
        scope=candidate.scope,
        status=candidate.status,
        bytes=disk.size(candidate.path),
        reason=candidate.reason and clean(candidate.reason),
        imported_by=clean(str(candidate.importer)) if candidate.importer else None,
    )
