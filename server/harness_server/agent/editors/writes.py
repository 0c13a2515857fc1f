"""Reads the texts of a session's own writes, with which an editor repairs one that its save overwrote."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import suppress

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.editors import EditorWrite
from harness_protocol.limits import KIB
from harness_server.redaction import Redactor
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.values import is_folder

MAX_FILES = 20
# With a request's paths, they must fit in a frame.
MAX_BYTES = 400 * KIB


def exact_changes(records: Iterable[Record]) -> Iterator[Change]:
    """Yields what edits and undos wrote. A command's result is read from the disk, so may be the user's."""
    for record in records:
        match record.event, record.meta:
            case _, md.FilesRestored(restored=restored) if restored:
                yield from restored.changes
            case _, md.Checkpoint(saved=saved, edit=True) if saved:
                yield from saved.changes
            case ev.ToolResult(diff=str()), md.ToolResult(saved=saved) if saved and not saved.uncertain:
                yield from saved.changes


class WriteTexts(Struct, frozen=True):
    checkpoints: Checkpoints
    redactor: Callable[[], Redactor]

    def read(self, changes: Sequence[Change]) -> list[EditorWrite]:
        """Does blocking I/O."""
        found, room, redactor = list[EditorWrite](), MAX_BYTES, self.redactor()
        files = [
            (path, old, new)
            for path, old, new in changes
            if old and new and not is_folder(old) and not is_folder(new)
        ]
        for path, old, new in files[:MAX_FILES]:
            with suppress(CheckpointError, OSError, UnicodeDecodeError):
                write = EditorWrite(path, self._text(old, room), self._text(new, room))
                size = len(msgspec.json.encode(write))
                # A placeholder must never be merged into a buffer.
                if size <= room and all(
                    redactor.redact(text) == text for text in (write.before, write.after)
                ):
                    found.append(write)
                    room -= size
        return found

    def _text(self, version: str, limit: int) -> str:
        with self.checkpoints.open(version) as file:
            # A text that is cut off is over the limit, so it is not sent.
            return file.read(limit + 1).decode("utf-8-sig")
