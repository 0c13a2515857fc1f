"""Stores sessions and their event logs. Tables derived from an event change in the same transaction."""

from collections.abc import Sequence
from contextlib import closing
from sqlite3 import Connection
from typing import TypeVar

import msgspec

from harness_protocol.errors import NotFound
from harness_protocol.events import Event, SessionConfigured
from harness_protocol.limits import MAX_PAYLOAD
from harness_protocol.params import ListSessions
from harness_protocol.search import FoundSessions, SearchSessions
from harness_protocol.values import SessionInfo
from harness_server.store import metadata as md
from harness_server.store.approvals import Approvals, track_approval
from harness_server.store.database import Database
from harness_server.store.devices import Devices
from harness_server.store.event_index import EventIndex
from harness_server.store.grants import GrantStore, add_grants
from harness_server.store.notes import Notes
from harness_server.store.paging import LAST_CHARACTER, bad_cursor, fitting
from harness_server.store.projects import move_project
from harness_server.store.records import Record
from harness_server.store.saved import SavedVersions, track_saved
from harness_server.store.search_index import SearchIndex, add_session
from harness_server.store.session_search import search_sessions
from harness_server.store.shorten import EVENT_BLOB, shorten
from harness_server.store.usage import UsageStore, track_usage

MAX_SESSIONS_PAGE = 1000

_encode = msgspec.json.encode
_decode_event = msgspec.json.Decoder(Event).decode
_META_DECODERS = {event: msgspec.json.Decoder(meta) for event, meta in md.TYPE_FOR.items()}
_decode_info = msgspec.json.Decoder(SessionInfo).decode


def no_session(session_id: str) -> NotFound:
    return NotFound(
        f"There is no session {session_id}.", cli_advice="`harness sessions` lists them.", kind="not_found"
    )


E = TypeVar("E", bound=Event)


class Store:
    def __init__(self, database: Database) -> None:
        self._database = database
        self._event_index = EventIndex(self._database)
        self.approvals = Approvals(database)
        self.devices = Devices(database)
        self.grant_store = GrantStore(database)
        self.usage = UsageStore(database)
        self.saved = SavedVersions(database)
        self.notes = Notes(database)
        self.search_index = SearchIndex(database)

    async def create(
        self,
        info: SessionInfo,
        records: Sequence[Record],
        *,
        key: str | None = None,
        prompt: tuple[str, bytes] | None = None,
        blobs_of: str | None = None,
    ) -> str:
        """Stores a new session and returns its id, or the id of an earlier session with the same `key`."""

        def work(db: Connection) -> str:
            if earlier := _session_with_key(db, key):
                return earlier
            row = info.session_id, info.folder, _is_busy(info), info.updated, _encode(info)
            db.execute("INSERT INTO sessions VALUES (?, ?, ?, ?, ?, ?, ?)", (*row, key, info.parent_id))
            if prompt:
                db.execute("INSERT OR IGNORE INTO prompts VALUES (?, ?)", prompt)
            db.execute(
                "INSERT INTO blobs SELECT ?, id, data FROM blobs WHERE session_id = ?",
                (info.session_id, blobs_of),
            )
            for record in records:
                _insert(db, record)
            add_session(db, records)
            return info.session_id

        return await self._database.write(work, sync=True)

    async def append(self, info: SessionInfo, records: Sequence[Record], *, sync: bool) -> list[bytes]:
        """Commits records to a session's log, and returns each event's JSON as clients will get it."""

        def work(db: Connection) -> list[bytes]:
            db.execute(
                "UPDATE sessions SET at_work = ?, updated = ?, info = ? WHERE id = ?",
                (_is_busy(info), info.updated, _encode(info), info.session_id),
            )
            for record in records:
                track_approval(db, record.event)
                track_saved(db, record)
                _track_folder(db, record)
                add_grants(db, record, info.parent_id or info.session_id)
                track_usage(db, info, record.event)
            return [shorten(_insert(db, record)) for record in records]

        bodies = await self._database.write(work, sync=sync)
        if any(isinstance(record.meta, md.ApprovalResolved) and record.meta.grants for record in records):
            self.grant_store.changed()
        return bodies

    async def delete(self, session_id: str) -> None:
        async with self._event_index.removing(session_id):
            await self._database.execute("DELETE FROM sessions WHERE id = ?", session_id)
        self.grant_store.changed()

    async def move_project(self, old: str, new: str, session_id: str, *, vacated: bool) -> None:
        await self._database.write(
            lambda db: move_project(db, old, new, session_id, vacated=vacated), sync=True
        )
        self.grant_store.changed()

    async def session_with_key(self, key: str) -> str | None:
        return await self._database.read(lambda db: _session_with_key(db, key))

    async def info(self, session_id: str) -> SessionInfo:
        if not (found := await self._sessions_where("id = ?", session_id)):
            raise no_session(session_id)
        return found[0]

    async def busy_sessions(self) -> list[SessionInfo]:
        """Returns the sessions that are running a turn, compacting, or waiting for subagents."""
        return await self._sessions_where("at_work")

    async def with_host_approvals(self) -> list[SessionInfo]:
        """The sessions in which a command or job waits for approval to reach a host."""
        pending = "SELECT session_id FROM approvals WHERE resolved_seq IS NULL"
        rows = await self._column(f"SELECT info FROM sessions WHERE id IN ({pending})")
        return [info for row in rows if (info := _decode_info(row)).host_approvals]

    async def in_worktree(self, path: str) -> list[SessionInfo]:
        return await self._sessions_where("json_extract(CAST(info AS TEXT), '$.worktree') = ?", path)

    async def count_by_status(self) -> dict[str, int]:
        query = "SELECT json_extract(CAST(info AS TEXT), '$.status'), count(*) FROM sessions GROUP BY 1"
        return dict(await self._database.query(query))

    async def last_active_before(self, time: str) -> list[SessionInfo]:
        """Returns the top-level sessions that have been idle since before `time`."""
        return await self._sessions_where("updated < ? AND parent_id IS NULL", time)

    async def children(self, parent_id: str) -> list[SessionInfo]:
        return await self._sessions_where("parent_id = ?", parent_id)

    async def sessions(self, params: ListSessions) -> tuple[list[SessionInfo], str | None]:
        clauses, values = ["parent_id IS NULL" if params.top_level else "1"], []
        for column, value in (("folder", params.folder), ("parent_id", params.parent_id)):
            if value:
                clauses.append(f"{column} = ?")
                values += [value]
        if prefix := params.id_prefix:
            clauses.append("id >= ? AND id < ?")
            values += [prefix, prefix + LAST_CHARACTER]
        if cursor := params.cursor:
            if cursor.count(" ") != 1:
                raise bad_cursor()
            clauses.append("(updated, id) < (?, ?)")
            values += cursor.split(" ")
        limit = min(params.limit, MAX_SESSIONS_PAGE)
        query = f"SELECT info FROM sessions WHERE {' AND '.join(clauses)} ORDER BY updated DESC, id DESC"
        rows = await self._column(f"{query} LIMIT ?", *values, limit + 1)
        page = [_decode_info(info) for _, info in fitting(enumerate(rows[:limit]))]
        return page, f"{page[-1].updated} {page[-1].session_id}" if len(rows) > len(page) else None

    async def search(self, params: SearchSessions) -> FoundSessions:
        return await search_sessions(self._database, self._event_index, params)

    async def records(self, session_id: str, after: int, through: int) -> list[Record]:
        query = "SELECT body, private FROM events WHERE session_id = ? AND seq > ? AND seq <= ? ORDER BY seq"
        values = session_id, after, through
        return await self._database.read(lambda db: [_decode_record(*r) for r in db.execute(query, values)])

    async def save_snapshot(self, session_id: str, seq: int, shape: str, data: bytes) -> None:
        query = "INSERT OR REPLACE INTO snapshots VALUES (?, ?, ?, ?)"
        await self._database.execute(query, session_id, seq, shape, data, sync=False)

    async def snapshot(self, session_id: str) -> tuple[int, str, bytes] | None:
        query = "SELECT seq, shape, data FROM snapshots WHERE session_id = ?"
        return next(iter(await self._database.query(query, session_id)), None)

    async def page(
        self, session_id: str, after: int | None, before: int | None, limit: int, types: Sequence[str] = ()
    ) -> list[tuple[int, bytes]]:
        """Reads a frame's worth of events as (seq, JSON): those following `after`, or else the latest."""

        def work(db: Connection) -> list[tuple[int, bytes]]:
            query = (
                "SELECT seq, body FROM events WHERE session_id = ? AND seq > ? AND seq < ? "
                f"{'AND type IN (SELECT value FROM json_each(?))' if types else ''} "
                f"ORDER BY seq {'DESC' if after is None else 'ASC'} LIMIT ?"
            )
            bounds = (after or 0, 2**62 if before is None else before)
            only = [_encode(types).decode()] if types else []
            with closing(db.execute(query, (session_id, *bounds, *only, min(limit, MAX_PAYLOAD)))) as rows:
                return sorted(fitting((seq, shorten(body)) for seq, body in rows))

        return await self._database.read(work)

    async def event_with_key(self, session_id: str, key: str) -> Event | None:
        query = "SELECT body FROM events WHERE session_id = ? AND once = ?"
        rows = await self._column(query, session_id, key)
        return _decode_event(rows[0]) if rows else None

    async def latest(self, session_id: str, kind: type[E], limit: int) -> list[E]:
        """Returns a session's last events of one type, latest first."""
        query = "SELECT body FROM events WHERE session_id = ? AND type = ? ORDER BY seq DESC LIMIT ?"
        rows = await self._column(query, session_id, kind.__struct_config__.tag, limit)
        return [event for event in map(_decode_event, rows) if isinstance(event, kind)]

    async def prompt(self, prompt_id: str) -> bytes:
        return (await self._column("SELECT data FROM prompts WHERE id = ?", prompt_id))[0]

    async def blob(
        self, session_id: str, blob_id: str, offset: int = 0, length: int = -1
    ) -> tuple[bytes, int]:
        """Reads part of a blob, and returns it with the blob's total size."""
        if blob_id.startswith(EVENT_BLOB):
            table, key, column = "events", "seq", "body"
        else:
            table, key, column = "blobs", "id", "data"

        def work(db: Connection) -> tuple[bytes, int]:
            query = f"SELECT rowid FROM {table} WHERE session_id = ? AND {key} = ?"
            rows = db.execute(query, (session_id, blob_id.removeprefix(EVENT_BLOB))).fetchall()
            if not rows:
                raise NotFound(f"Session {session_id} has no blob {blob_id}. Use an id from its events.")
            with db.blobopen(table, column, rows[0][0], readonly=True) as blob:
                blob.seek(min(offset, len(blob)))
                return blob.read(length), len(blob)

        return await self._database.read(work)

    async def _column(self, query: str, *values: object) -> list[bytes]:
        return [row[0] for row in await self._database.query(query, *values)]

    async def _sessions_where(self, condition: str, *values: str) -> list[SessionInfo]:
        rows = await self._column(f"SELECT info FROM sessions WHERE {condition}", *values)
        return [_decode_info(row) for row in rows]


def _is_busy(info: SessionInfo) -> bool:
    return info.status == "running" or info.compacting or info.stop_reason == "awaiting_child"


def _session_with_key(db: Connection, key: str | None) -> str | None:
    rows = db.execute("SELECT id FROM sessions WHERE key = ?", (key,)).fetchall()
    return rows[0][0] if rows else None


def _decode_record(body: bytes, meta: bytes | None) -> Record:
    event = _decode_event(body)
    return Record(event, _META_DECODERS[type(event)].decode(meta or b"{}"))


def _insert(db: Connection, record: Record) -> bytes:
    event, body, meta = record.event, _encode(record.event), _encode(record.meta)
    row = event.session_id, event.seq, event.__struct_config__.tag, record.key
    db.execute("INSERT INTO events VALUES (?, ?, ?, ?, ?, ?)", (*row, None if meta == b"{}" else meta, body))
    for blob_id, data in record.blobs.items():
        db.execute("INSERT OR IGNORE INTO blobs VALUES (?, ?, ?)", (event.session_id, blob_id, data))
    return body


def _track_folder(db: Connection, record: Record) -> None:
    if isinstance(event := record.event, SessionConfigured) and event.folder:
        db.execute("UPDATE sessions SET folder = ? WHERE id = ?", (event.folder, event.session_id))
