"""Stores each project's memory notes. Unlike a session's log, they are changed in place."""

from sqlite3 import Connection

from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.limits import MAX_NOTES
from harness_protocol.values import Note
from harness_server.store import search_index
from harness_server.store.database import Database
from harness_server.store.records import digest, now


class Notes:
    def __init__(self, database: Database) -> None:
        self._database = database

    async def all(self, root: str) -> list[Note]:
        """Returns a project's notes, newest first."""
        query = "SELECT name, text, updated FROM notes WHERE root = ? ORDER BY updated DESC"
        return await self._database.read(lambda db: [_note(*row) for row in db.execute(query, (root,))])

    async def get(self, root: str, name: str) -> Note | None:
        return await self._database.read(lambda db: _get(db, root, name))

    def names_blocking(self, root: str) -> list[str]:
        return self._database.read_blocking(lambda db: _names(db, root))

    def get_blocking(self, root: str, name: str) -> Note | None:
        return self._database.read_blocking(lambda db: _get(db, root, name))

    async def swap(self, root: str, name: str, version: str | None, text: str | None) -> Note | None:
        """Creates, replaces or deletes a note if it is still at `version`. None means no note, in both."""

        def work(db: Connection) -> Note | None:
            old = _get(db, root, name)
            # A repeat succeeds, so that a client can retry after a lost connection.
            if (old and old.text) == text:
                return old
            if (old and old.version) != version:
                how = "is gone" if not old else "has changed" if version else "exists already"
                raise Conflict(f"The note {name} {how}, so nothing was written.", kind="stale")
            if not old:
                check_room(len(_names(db, root)))
            db.execute("DELETE FROM notes WHERE root = ? AND name = ?", (root, name))
            if text is not None:
                row = db.execute("INSERT INTO notes VALUES (NULL, ?, ?, ?, ?)", (root, name, text, now()))
                search_index.add_note(db, root, row.lastrowid, f"{name}\n{text}")
            return _get(db, root, name)

        return await self._database.write(work, sync=True)


def check_room(count: int) -> None:
    if count >= MAX_NOTES:
        raise InvalidParams(
            f"This project has {MAX_NOTES} notes, which is the limit. Delete one, or add to one.",
            kind="too_many",
        )


def _names(db: Connection, root: str) -> list[str]:
    return [name for (name,) in db.execute("SELECT name FROM notes WHERE root = ?", (root,))]


def _get(db: Connection, root: str, name: str) -> Note | None:
    query = "SELECT name, text, updated FROM notes WHERE root = ? AND name = ?"
    return next((_note(*row) for row in db.execute(query, (root, name)).fetchall()), None)


def _note(name: str, text: str, updated: str) -> Note:
    return Note(name, text, digest(text.encode())[:16], updated)
