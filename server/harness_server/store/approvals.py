"""An index of all sessions' approvals, updated in the same transaction as their events."""

from sqlite3 import Connection

import msgspec

from harness_protocol.errors import InvalidParams, NotFound
from harness_protocol.events import ApprovalRequested, ApprovalResolved, Event
from harness_protocol.limits import KIB
from harness_server.store.database import Database
from harness_server.store.paging import LAST_CHARACTER, bad_cursor, fitting
from harness_server.store.shorten import shorten

# The cap on one listed approval, so that a large edit does not push the others off the page.
LISTED_APPROVAL_BYTES = 256 * KIB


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
            raise NotFound(f"There is no approval {prefix}. `harness approvals` lists the pending ones.")
        if len(found) > 1 and type(found[0]) is type(found[1]):
            raise InvalidParams(
                f"Several approvals start with {prefix}. Give more of the id.", kind="ambiguous"
            )
        return found[0]


def track_approval(db: Connection, event: Event) -> None:
    match event:
        case ApprovalRequested():
            db.execute(
                "INSERT INTO approvals VALUES (?, ?, ?, NULL, ?)",
                (event.approval_id, event.session_id, event.seq, event.expires),
            )
        case ApprovalResolved():
            db.execute("UPDATE approvals SET resolved_seq = ? WHERE id = ?", (event.seq, event.approval_id))
