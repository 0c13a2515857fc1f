"""An index of all sessions' approvals, updated in the same transaction as their events."""

from contextlib import closing
from sqlite3 import Connection

import msgspec

from harness_protocol.errors import InvalidParams, NotFound
from harness_protocol.events import ApprovalRequested, ApprovalResolved, Event
from harness_protocol.limits import KIB
from harness_protocol.results import Approval
from harness_server.store.database import Database
from harness_server.store.paging import LAST_CHARACTER, bad_cursor, fitting
from harness_server.store.shorten import shorten

# The cap on one listed approval, so that a large edit does not push the others off the page.
LISTED_APPROVAL_BYTES = 256 * KIB
# The cap on each event of an answered approval, so that the longest list of them fits a frame.
ANSWERED_EVENT_BYTES = 16 * KIB


_Latest = ApprovalRequested | ApprovalResolved
_decode = msgspec.json.Decoder[_Latest](_Latest).decode


class Approvals:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def pending(self, session_id: str | None, cursor: str | None) -> tuple[list[bytes], str | None]:
        if cursor and not (cursor.isascii() and cursor.isdigit() and len(cursor) < 18):
            raise bad_cursor()

        def work(db: Connection) -> tuple[list[bytes], str | None]:
            rows = db.execute(
                "SELECT a.rowid, body FROM approvals a INDEXED BY approvals_pending "
                "JOIN events e ON e.session_id = a.session_id AND seq = requested_seq "
                "WHERE resolved_seq IS NULL AND a.rowid > :after AND (:id IS NULL OR a.session_id = :id) "
                "ORDER BY a.rowid",
                {"after": int(cursor or 0), "id": session_id},
            )
            pending = [(position, shorten(body, LISTED_APPROVAL_BYTES)) for position, body in rows]
            page = fitting(pending)
            return [body for _, body in page], str(page[-1][0]) if len(pending) > len(page) else None

        return await self._database.read(work)

    async def get(self, approval_id: str) -> Approval:
        query = "SELECT session_id, requested_seq, resolved_seq FROM approvals WHERE id = ?"

        def work(db: Connection) -> Approval:
            if not (row := db.execute(query, (approval_id,)).fetchone()):
                raise NotFound(f"There is no approval {approval_id}. Its session may have been deleted.")
            session_id, asked, settled = row
            return _read(db, session_id, asked, settled, LISTED_APPROVAL_BYTES)

        return await self._database.read(work)

    async def answered(self, limit: int) -> list[Approval]:
        """Returns the approvals that were settled last, the latest first."""
        query = (
            "SELECT json_extract(CAST(body AS TEXT), '$.time'), e.session_id, seq, requested_seq "
            "FROM (SELECT * FROM approvals WHERE session_id = ? ORDER BY resolved_seq DESC LIMIT ?) a "
            "JOIN events e ON e.session_id = a.session_id AND seq = resolved_seq"
        )

        def work(db: Connection) -> list[Approval]:
            found: list[tuple[str, str, int, int]] = []
            sessions = db.execute("SELECT id, updated FROM sessions ORDER BY updated DESC")
            with closing(sessions):
                for session_id, updated in sessions:
                    # No answer is later than its session's last change.
                    if len(found) == limit and updated < found[-1][0]:
                        break
                    found = sorted([*found, *db.execute(query, (session_id, limit))], reverse=True)[:limit]
            return [
                _read(db, each, asked, settled, ANSWERED_EVENT_BYTES) for _, each, settled, asked in found
            ]

        return await self._database.read(work)

    async def count_pending(self) -> int:
        query = "SELECT count(*) FROM approvals WHERE resolved_seq IS NULL"
        return int((await self._database.query(query))[0][0])

    async def sessions_with_expired(self, time: str) -> list[str]:
        query = "SELECT session_id FROM approvals WHERE resolved_seq IS NULL AND expires <= ?"
        return [session_id for (session_id,) in await self._database.query(query, time)]

    async def latest(self, prefix: str) -> _Latest:
        """Returns the latest event of the approval with this id prefix, preferring a pending approval."""
        query = (
            "SELECT body FROM approvals a JOIN events e "
            "ON e.session_id = a.session_id AND seq = coalesce(resolved_seq, requested_seq) "
            "WHERE id >= ? AND id < ? ORDER BY resolved_seq IS NOT NULL LIMIT 2"
        )
        bounds = prefix, prefix + LAST_CHARACTER
        found = await self._database.read(lambda db: [_decode(body) for (body,) in db.execute(query, bounds)])
        if not found:
            raise NotFound(
                f"There is no approval {prefix}.", cli_advice="`harness approvals` lists the pending ones."
            )
        if len(found) > 1 and type(found[0]) is type(found[1]):
            raise InvalidParams(
                f"Several approvals start with {prefix}. Give more of the id.", kind="ambiguous"
            )
        return found[0]


def _read(
    db: Connection, session_id: str, requested_seq: int, resolved_seq: int | None, limit: int
) -> Approval:
    def body(seq: int) -> bytes:
        query = "SELECT body FROM events WHERE session_id = ? AND seq = ?"
        return shorten(db.execute(query, (session_id, seq)).fetchone()[0], limit)

    resolution = msgspec.json.decode(body(resolved_seq), type=ApprovalResolved) if resolved_seq else None
    return Approval(msgspec.json.decode(body(requested_seq), type=ApprovalRequested), resolution)


def track_approval(db: Connection, event: Event) -> None:
    match event:
        case ApprovalRequested():
            db.execute(
                "INSERT INTO approvals VALUES (?, ?, ?, NULL, ?)",
                (event.approval_id, event.session_id, event.seq, event.expires),
            )
        case ApprovalResolved():
            db.execute("UPDATE approvals SET resolved_seq = ? WHERE id = ?", (event.seq, event.approval_id))
