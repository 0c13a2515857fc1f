"""The full-text index of notes and messages. It is updated on a search, so that it never slows a step."""

from collections.abc import Sequence
from contextlib import closing, suppress
from sqlite3 import Connection

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_server.store import fts
from harness_server.store import metadata as md
from harness_server.store.database import Database, StorageError
from harness_server.store.records import Record

MAX_CHARACTERS = 20_000
# One transaction indexes about this much, since other sessions' commits wait behind it.
_BATCH_BYTES = 20_000

# Tool calls and output, attachments and summaries are left out: they quote files that a rule may now hide.
_Message = ev.UserMessage | ev.AssistantMessage | ev.MessageWithdrawn | ev.Rewound | ev.Redone
_decode = msgspec.json.Decoder[_Message](_Message).decode
_UNINDEXED = """
    SELECT seq, body FROM events WHERE session_id = ? AND seq > ?
    AND type IN ('user_message', 'assistant_message', 'message_withdrawn', 'rewound', 'redone') ORDER BY seq
"""
# A message is logged before the turn that it belongs to, so it goes by its delivery.
_REWIND = """
    UPDATE passages SET rewound_by = :seq WHERE session_id = :session AND rewound_by IS NULL AND (
        seq BETWEEN :since AND :seq OR item_id IN (
            SELECT json_extract(CAST(body AS TEXT), '$.message_id') FROM events
            WHERE session_id = :session AND seq BETWEEN :since AND :seq AND type = 'message_delivered'
        )
    )
"""
_STALE = """
    SELECT session_id FROM searchable s
    WHERE root = ? AND through < (SELECT max(seq) FROM events WHERE session_id = s.session_id)
"""
_MATCHES = """
    FROM passage_text CROSS JOIN passages p ON p.id = passage_text.rowid
    WHERE passage_text MATCH :words AND p.root = :root
"""
_NOTES = f"SELECT p.id {_MATCHES} AND note_id IS NOT NULL ORDER BY rank LIMIT :limit"
# A fork's messages keep their ids, so grouping by id returns each once, from the latest session.
_MESSAGES = f"""
    SELECT max(p.id) {_MATCHES} AND note_id IS NULL AND rewound_by IS NULL
    AND item_id NOT IN (SELECT item_id FROM passages WHERE session_id = :own AND rewound_by IS NULL)
    GROUP BY item_id ORDER BY rank, p.time DESC LIMIT :limit
"""
_PASSAGE = """
    SELECT highlight(passage_text, 0, :mark, :mark), name, session_id, seq, author, coalesce(time, updated)
    FROM passage_text CROSS JOIN passages p ON p.id = passage_text.rowid LEFT JOIN notes n ON n.id = note_id
    WHERE passage_text MATCH :words AND passage_text.rowid = :id
"""
_LAST_REPLY = """
    SELECT text FROM passages p JOIN passage_text t ON t.rowid = p.id
    WHERE session_id = :session AND rewound_by IS NULL AND seq > :seq AND seq < coalesce(
        (SELECT min(seq) FROM passages WHERE session_id = :session AND seq > :seq AND author = 'user'),
        1 << 62
    ) ORDER BY seq DESC LIMIT 1
"""


class Passage(Struct, frozen=True):
    text: str
    matched: set[str]
    note: str | None
    session_id: str | None
    seq: int | None
    author: str | None
    time: str
    # For a user's message: the model's last reply before the next one.
    reply: str | None


class SearchIndex:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def search(self, root: str, query: str, limit: int, own: str | None) -> list[Passage]:
        """Finds up to `limit` notes and as many messages, best first, leaving out the session `own`."""
        if not (expression := fts.expression(query)):
            return []
        # With a full disk, what is indexed already can still be searched.
        with suppress(StorageError):
            await self._catch_up(root)
        values = {"words": expression, "root": root, "limit": limit, "own": own}

        def work(db: Connection) -> list[Passage]:
            rows = [*db.execute(_NOTES, values), *db.execute(_MESSAGES, values)]
            return [passage for (row,) in rows if (passage := _passage(db, row, expression))]

        return await self._database.slow_read(work)

    async def _catch_up(self, root: str) -> None:
        stale = await self._database.slow_read(lambda db: [row[0] for row in db.execute(_STALE, (root,))])
        while stale:
            del stale[: await self._database.write(lambda db: _index_batch(db, stale), sync=False)]


def add_session(db: Connection, records: Sequence[Record]) -> None:
    """Registers a new session for indexing, unless it is bare or has no project."""
    # A fork's records may include a move of the project, so the last root counts.
    created, root = records[0].event, None
    for record in records:
        if isinstance(record.meta, md.SessionCreated | md.SessionConfigured):
            root = record.meta.root or root
    if isinstance(created, ev.SessionCreated) and root and not created.bare:
        db.execute("INSERT INTO searchable VALUES (?, ?, 0)", (created.session_id, root))


def add_note(db: Connection, root: str, note_id: int | None, text: str) -> None:
    row = db.execute("INSERT INTO passages (root, note_id) VALUES (?, ?)", (root, note_id))
    _add_text(db, row.lastrowid, text)


def _index_batch(db: Connection, session_ids: Sequence[str]) -> int:
    """Indexes one batch of messages, and returns how many of the sessions are now up to date."""
    room = _BATCH_BYTES
    for done, session_id in enumerate(session_ids):
        if (room := _index_session(db, session_id, room)) <= 0:
            return done
    return len(session_ids)


def _index_session(db: Connection, session_id: str, room: int) -> int:
    """Indexes about `room` bytes of a session's new messages, and returns the room left."""
    found = db.execute("SELECT root, through FROM searchable WHERE session_id = ?", (session_id,)).fetchall()
    if not found:
        return room
    [(root, after)] = found
    [(through,)] = db.execute("SELECT max(seq) FROM events WHERE session_id = ?", (session_id,))
    with closing(db.execute(_UNINDEXED, (session_id, after))) as rows:
        for seq, body in rows:
            _index_event(db, root, _decode(body))
            if (room := room - len(body)) <= 0:
                through = seq
                break
    db.execute("UPDATE searchable SET through = ? WHERE session_id = ?", (through, session_id))
    return room


def _index_event(db: Connection, root: str, event: _Message) -> None:
    if isinstance(event, ev.MessageWithdrawn):
        query = "DELETE FROM passages WHERE session_id = ? AND item_id = ?"
        db.execute(query, (event.session_id, event.message_id))
    elif isinstance(event, ev.Rewound):
        if event.restore != "files":
            db.execute(_REWIND, {"session": event.session_id, "since": event.since, "seq": event.seq})
    elif isinstance(event, ev.Redone):
        query = "UPDATE passages SET rewound_by = NULL WHERE session_id = ? AND rewound_by = ?"
        db.execute(query, (event.session_id, event.rewind))
    elif event.text:
        source = ("user", event.message_id) if isinstance(event, ev.UserMessage) else ("model", event.item_id)
        row = db.execute(
            "INSERT INTO passages (root, session_id, seq, time, author, item_id) VALUES (?, ?, ?, ?, ?, ?)",
            (root, event.session_id, event.seq, event.time, *source),
        )
        _add_text(db, row.lastrowid, event.text)


def _add_text(db: Connection, row: int | None, text: str) -> None:
    if len(text) > MAX_CHARACTERS:
        # Cut between words, since the redactor would not recognise half a secret.
        text = "".join(text[:MAX_CHARACTERS].rsplit(None, 1)[:1])
    db.execute("INSERT INTO passage_text (rowid, text) VALUES (?, ?)", (row, fts.indexed(text)))


def _passage(db: Connection, row: int, expression: str) -> Passage | None:
    """Loads one search hit with its matched words, or returns None if it has just been deleted."""
    found = db.execute(_PASSAGE, {"mark": fts.MARK, "words": expression, "id": row}).fetchall()
    if not found:
        return None
    [(highlighted, note, session_id, seq, author, time)] = found
    values = {"session": session_id, "seq": seq}
    replies = db.execute(_LAST_REPLY, values).fetchall() if author == "user" else ()
    reply = fts.unmarked(replies[0][0])[0] if replies else None
    return Passage(*fts.unmarked(highlighted), note, session_id, seq, author, time, reply)
