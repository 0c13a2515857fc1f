"""The full-text index of every session's title and events. It is updated on a search, not on a step.

It is apart from the index that the model searches, which must hold no tool output, and whose stemming would
lose a half-typed word.
"""

import asyncio
import time
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, closing, suppress
from sqlite3 import Connection
from typing import get_args

import msgspec

from harness_protocol.search import EventMatch
from harness_server.store import event_text, fts
from harness_server.store.database import Database, StorageError
from harness_server.store.event_text import Searched

# One transaction indexes about this much, since other sessions' commits wait behind it.
_BATCH_BYTES = 100_000
# What a row costs to remove, apart from its text.
_ROW_BYTES = 200
_MERGE_PAGES = 50
_CATCH_UP_SECONDS = 1
# The `seq` under which a session's title is indexed.
TITLE = 0

_decode = msgspec.json.Decoder[Searched](Searched).decode
_TYPES = ", ".join(f"'{event.__struct_config__.tag}'" for event in get_args(Searched))
_UNINDEXED = (
    f"SELECT seq, body FROM events WHERE session_id = ? AND seq > ? AND type IN ({_TYPES}) ORDER BY seq"
)
_LAST_SEQ = "(SELECT max(seq) FROM events WHERE session_id = id)"
_SESSIONS = "sessions LEFT JOIN indexed_sessions ON session_id = id"
_STALE = f"SELECT id FROM {_SESSIONS} WHERE coalesce(through, 0) < {_LAST_SEQ} ORDER BY updated"
_LAST_INDEXED = """
    SELECT id, seq, (SELECT length(text) FROM event_text WHERE rowid = indexed_events.id)
    FROM indexed_events WHERE session_id = ? ORDER BY seq DESC LIMIT 1
"""
_PROGRESS = f"""
    SELECT coalesce(through, 0), {_LAST_SEQ}, json_extract(CAST(info AS TEXT), '$.title')
    FROM {_SESSIONS} WHERE id = ?
"""


class EventIndex:
    """Changes the index one short transaction at a time, however many clients search or delete."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._lock = asyncio.Lock()
        self._purge: asyncio.Task[None] | None = None

    async def catch_up(self) -> bool:
        """Indexes for a moment, the latest sessions first. Returns whether any text is left."""
        stale = await self._database.slow_read(lambda db: [row[0] for row in db.execute(_STALE)])
        deadline = time.monotonic() + _CATCH_UP_SECONDS
        while stale and time.monotonic() < deadline:
            async with self._lock:
                del stale[await self._database.write(lambda db: _index_batch(db, stale), sync=False) :]
        return bool(stale)

    @asynccontextmanager
    async def removing(self, session_id: str) -> AsyncIterator[None]:
        """Takes a session's text out of the index, and keeps it out while the session is deleted."""
        async with self._lock:
            was_indexed = False
            while await self._database.write(lambda db: _remove_batch(db, session_id), sync=False):
                was_indexed = True
            yield
        if was_indexed:
            if self._purge:
                self._purge.cancel()
            self._purge = asyncio.create_task(self._merge_segments())

    async def _merge_segments(self) -> None:
        """Rewrites the index, which until then still holds the words of deleted rows."""
        with suppress(StorageError):
            # A negative count starts a merge of all segments, and a positive one continues it.
            await self._database.write(lambda db: _merge(db, -_MERGE_PAGES), sync=False)
            while await self._database.write(lambda db: _merge(db, _MERGE_PAGES), sync=False):
                pass


def find(db: Connection, terms: list[str]) -> dict[str, list[int]]:
    """Returns each session's events that have all the terms: messages before tools, then the latest."""
    # The index knows only words, so punctuation is looked for in the text that the words lead to.
    literal = [fts.indexed(term) for term in terms if not term.isalnum()]
    phrases = ['"' + fts.indexed(t).replace('"', '""') + '"*' for t in terms if any(map(str.isalnum, t))]
    conditions = ["instr(text, ?)"] * len(literal) + (["event_text MATCH ?"] if phrases else [])
    query = f"""
        SELECT session_id, seq FROM event_text CROSS JOIN indexed_events ON id = event_text.rowid
        WHERE {" AND ".join(conditions)} ORDER BY source = 'tool', seq DESC
    """
    found: dict[str, list[int]] = {}
    for session_id, seq in db.execute(query, [*literal, " ".join(phrases)] if phrases else literal):
        found.setdefault(session_id, []).append(seq)
    return found


def describe(db: Connection, session_id: str, seq: int, terms: list[str]) -> EventMatch:
    [(body,)] = db.execute("SELECT body FROM events WHERE session_id = ? AND seq = ?", (session_id, seq))
    source, text = event_text.text_of(event := _decode(body))
    return EventMatch(seq, event.time, source, event_text.excerpt(text, terms))


def _index_batch(db: Connection, session_ids: list[str]) -> int:
    """Indexes one batch, from the end of the list, and returns how many sessions are left."""
    room, left = _BATCH_BYTES, len(session_ids)
    while left and (room := _index_session(db, session_ids[left - 1], room)) > 0:
        left -= 1
    return left


def _index_session(db: Connection, session_id: str, room: int) -> int:
    """Indexes about `room` bytes of a session's new events, and returns the room left."""
    for after, through, title in db.execute(_PROGRESS, (session_id,)).fetchall():
        db.execute("DELETE FROM indexed_events WHERE session_id = ? AND seq = ?", (session_id, TITLE))
        _add(db, session_id, TITLE, "user", event_text.tidy(title or ""))
        with closing(db.execute(_UNINDEXED, (session_id, after))) as rows:
            for seq, body in rows:
                _add(db, session_id, seq, *event_text.text_of(_decode(body)))
                if (room := room - len(body)) <= 0:
                    break
        reached = through if room > 0 else seq
        db.execute("INSERT OR REPLACE INTO indexed_sessions VALUES (?, ?)", (session_id, reached))
    return room


def _add(db: Connection, session_id: str, seq: int, source: str, text: str) -> None:
    if text:
        row = db.execute("INSERT INTO indexed_events VALUES (NULL, ?, ?, ?)", (session_id, seq, source))
        indexed = fts.indexed(event_text.fold(text))
        db.execute("INSERT INTO event_text (rowid, text) VALUES (?, ?)", (row.lastrowid, indexed))


def _remove_batch(db: Connection, session_id: str) -> bool:
    """Removes a session's latest rows, so that what is left is a valid start. Returns whether it had any."""
    room = _BATCH_BYTES
    while room > 0 and (row := db.execute(_LAST_INDEXED, (session_id,)).fetchone()):
        row_id, seq, size = row
        db.execute("DELETE FROM indexed_events WHERE id = ?", (row_id,))
        db.execute(
            "UPDATE indexed_sessions SET through = ? WHERE session_id = ?", (max(seq - 1, 0), session_id)
        )
        room -= size + _ROW_BYTES
    return room < _BATCH_BYTES


def _merge(db: Connection, pages: int) -> bool:
    """Returns whether there was anything to merge."""
    before = db.total_changes
    db.execute("INSERT INTO event_text (event_text, rank) VALUES ('merge', ?)", (pages,))
    return db.total_changes - before > 1
