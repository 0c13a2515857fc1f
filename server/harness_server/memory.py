"""A project's memory: validates notes, and formats search results and the note index."""

import asyncio
import difflib
import unicodedata

from msgspec import Struct

from harness_protocol.errors import InvalidParams, NotFound
from harness_protocol.limits import MAX_NOTE_BYTES
from harness_protocol.values import Hit, Note
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean, clip, lines_within
from harness_server.redaction import Redactor
from harness_server.store.notes import Notes
from harness_server.store.search_index import Passage, SearchIndex

TOOL_NAME = "memory"
MAX_HITS = 5
_EXCERPT = 600
_LEAD = 150
_NAME = lazy_regex(r"\w[\w.-]{0,63}")


class Memory(Struct, frozen=True):
    root: str
    notes: Notes
    search_index: SearchIndex
    # The session that is searching, whose own messages are left out of the results.
    session_id: str | None = None

    def find(self, name: str) -> Note:
        """Returns the note with this name, or raises `NotFound` with suggestions. Blocking I/O."""
        if note := self.notes.get_blocking(self.root, name):
            return note
        near = difflib.get_close_matches(name, self.notes.names_blocking(self.root), 3)
        advice = f"Did you mean {' or '.join(near)}?" if near else "List the notes to see their names."
        raise NotFound(f"There is no note {name}. {advice}")

    async def search(self, query: str, redactor: Redactor) -> list[Hit]:
        found = await self.search_index.search(self.root, clean(query), MAX_HITS, self.session_id)
        return await asyncio.to_thread(lambda: [_hit(passage, redactor) for passage in found])


def note_name(given: str) -> str:
    """Normalises and validates a note's name, so that `Flaky Tests.md` and `flaky-tests` are the same."""
    name = "-".join(unicodedata.normalize("NFC", given[:300]).lower().split()).removesuffix(".md")
    if not _NAME.fullmatch(name):
        raise InvalidParams(
            "A note's name is up to 64 letters, digits, dots and dashes, such as flaky-tests.",
            kind="bad_name",
        )
    return name


def prepare_note_text(given_name: str, text: str, redactor: Redactor) -> str:
    """Validates, normalises and redacts a note's text for storage. Slow, so call it in a thread."""
    if redactor.redact(given_name) != given_name:
        raise InvalidParams("That name holds a secret. Choose another.", kind="bad_name")
    text = clean(text).removeprefix("\ufeff").replace("\r\n", "\n").rstrip() + "\n"
    if text.isspace() or "\0" in text:
        raise InvalidParams("A note needs some text, and no binary data. To remove one, delete it.")
    # Check the size before redacting too, since that is slow on a large text.
    return _within_limit(redactor.redact(_within_limit(text)))


def first_line(note: Note) -> str:
    lines = (" ".join(line.lstrip("# ").split()) for line in note.text.splitlines())
    return clip(next(filter(None, lines), ""), 100)


def index_lines(notes: list[Note], max_bytes: int, redactor: Redactor) -> list[str]:
    """Formats a summary line for each note, as many as fit in `max_bytes`. Slow, so call it in a thread."""
    # Redact again, for newly known secrets. Escaping `<` stops a line from posing as a notice.
    shown = (Note(note.name, redactor.redact(note.text), note.version, note.updated) for note in notes)
    lines = (f"- {note.name}: {first_line(note)}".replace("<", "&lt;") for note in shown)
    return lines_within(lines, max_bytes)


def _within_limit(text: str) -> str:
    if (size := len(text.encode())) > MAX_NOTE_BYTES:
        raise InvalidParams(
            f"The note is {size:,} bytes, and the limit is {MAX_NOTE_BYTES:,}. Shorten it, or split it.",
            kind="too_large",
        )
    return text


def _hit(passage: Passage, redactor: Redactor) -> Hit:
    # Redact before cutting, since a cut can split a secret. A note's passage starts with its name.
    text = redactor.redact(passage.text.partition("\n")[2] if passage.note else passage.text)
    reply = passage.reply and _excerpt(redactor.redact(passage.reply), set())
    excerpt = _excerpt(text, passage.matched)
    return Hit(excerpt, passage.time, passage.note, passage.session_id, passage.seq, passage.author, reply)


def _excerpt(text: str, matched: set[str]) -> str:
    """Returns the part of the text that contains the most matched search words."""
    text = " ".join(text.split())
    offsets = sorted(at for word in matched if (at := text.find(word)) >= 0)
    starts = [max(0, min(at - _LEAD, len(text) - _EXCERPT)) for at in offsets]
    start = max(starts, key=lambda at: sum(word in text[at : at + _EXCERPT] for word in matched), default=0)
    return ("…" if start else "") + clip(text[start:], _EXCERPT)
