"""Tracks which saved versions and snapshots each session needs, so that the checkpoints can free the rest."""

from datetime import datetime
from sqlite3 import Connection

from msgspec import Struct

from harness_server.store import metadata as md
from harness_server.store.database import Database
from harness_server.store.records import Record

_SNAPSHOT = "snapshot"
_EVENT_TIME = "json_extract(CAST(body AS TEXT), '$.time')"


class TurnVersions(Struct):
    """The versions that a session last needed in one turn."""

    session_id: str
    turn_id: str | None
    time: float = 0
    versions: list[str] = []


class SavedVersions:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def by_root(self) -> dict[str, set[str]]:
        def work(db: Connection) -> dict[str, set[str]]:
            found: dict[str, set[str]] = {}
            for root, saved_id in db.execute("SELECT root, id FROM saved"):
                found.setdefault(root, set()).add(saved_id)
            return found

        return await self._database.read(work)

    async def by_turn(self) -> list[TurnVersions]:
        def work(db: Connection) -> list[TurnVersions]:
            found: dict[tuple[str, str], TurnVersions] = {}
            query = "SELECT session_id, turn_id, time, id FROM saved WHERE key != ? ORDER BY time"
            for session_id, turn_id, time, version in db.execute(query, (_SNAPSHOT,)):
                # Each undo, and each record of a job between turns, counts as a turn of its own.
                turn = found.setdefault((session_id, turn_id or time), TurnVersions(session_id, turn_id))
                turn.time = _seconds(time)
                turn.versions.append(version)
            return list(found.values())

        return await self._database.read(work)

    async def snapshots(self) -> dict[str, tuple[str, str]]:
        """Returns the root and id of each session's latest snapshot."""
        rows = await self._database.query("SELECT session_id, root, id FROM saved WHERE key = ?", _SNAPSHOT)
        return {session_id: (root, snapshot) for session_id, root, snapshot in rows}

    async def unfinished_turns(self) -> dict[str, float]:
        """Returns when the running or paused turn began, for each session with one and for its subagents."""
        started = (
            f"SELECT {_EVENT_TIME} FROM events WHERE session_id = top.id AND type = 'turn_started' "
            "ORDER BY seq DESC LIMIT 1"
        )
        rows = await self._database.query(
            f"SELECT each.id, ({started}) FROM sessions AS top "
            "JOIN sessions AS each ON each.id = top.id OR each.parent_id = top.id "
            "WHERE json_extract(CAST(top.info AS TEXT), '$.status') != 'idle' ORDER BY 2 DESC"
        )
        return {session_id: _seconds(time) for session_id, time in rows if time}


def track_saved(db: Connection, record: Record) -> None:
    keyed: dict[str | None, str | None] = {}
    if isinstance(record.meta, md.Writing) and (saved := record.meta.saved):
        root = saved.root
        versions = [version for _, *pair in (*saved.changes, saved.editing or ("",)) for version in pair]
        keyed = {_SNAPSHOT: saved.snapshot}
    elif isinstance(record.meta, md.FilesRestored) and (restored := record.meta.restored):
        root = restored.root
        versions = [version for _, *pair in restored.changes for version in pair]
        versions += [v for _, _, steps in restored.steps for step in steps for v in (step.before, step.after)]
    elif isinstance(record.meta, md.ApprovalResolved) and record.meta.edited and record.meta.root:
        root, versions = record.meta.root, list(record.meta.edited.values())
    else:
        return
    event, keyed = record.event, keyed | {version: version for version in versions}
    rows = [
        (event.session_id, key, root, id_, event.turn_id, event.time) for key, id_ in keyed.items() if id_
    ]
    db.executemany("INSERT OR REPLACE INTO saved VALUES (?, ?, ?, ?, ?, ?)", rows)


def _seconds(time: str) -> float:
    return datetime.fromisoformat(time).timestamp()
