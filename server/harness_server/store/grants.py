"""Stores lasting permissions: the rules granted by approvals, and trust in projects' settings."""

from sqlite3 import Connection

import msgspec

from harness_protocol.errors import InvalidParams, NotFound
from harness_protocol.events import ApprovalResolved
from harness_protocol.values import Grant
from harness_server.store import metadata as md
from harness_server.store.database import Database
from harness_server.store.records import Record, new_id


class GrantStore:
    """Reads and writes grants and trust. They are cached in memory, since every tool call checks them."""

    def __init__(self, database: Database) -> None:
        self._database = database
        self._cached: tuple[list[Grant], dict[str, str]] | None = None
        self._generation = 0

    async def grants(self) -> list[Grant]:
        return (await self._all())[0]

    async def trusted(self, root: str) -> str | None:
        """Returns the last trusted text of a project's settings, or of a `.mcp.json` if given its path."""
        return (await self._all())[1].get(root)

    def trusted_blocking(self, root: str) -> str | None:
        if cached := self._cached:
            return cached[1].get(root)
        query = "SELECT text FROM trust WHERE root = ?"
        rows = self._database.read_blocking(lambda db: db.execute(query, (root,)).fetchall())
        return rows[0][0] if rows else None

    async def revoke(self, prefix: str) -> Grant:
        found = [grant for grant in await self.grants() if grant.grant_id.startswith(prefix)]
        if not found:
            raise NotFound(f"There is no grant {prefix}. `harness permissions` lists them.")
        if len(found) > 1:
            raise InvalidParams(f"Several grants start with {prefix}. Give more of the id.", kind="ambiguous")
        await self._write("DELETE FROM grants WHERE id = ?", found[0].grant_id)
        return found[0]

    async def trust(self, root: str, text: str | None) -> None:
        if text is None:
            await self._write("DELETE FROM trust WHERE root = ?", root)
        else:
            await self._write("INSERT OR REPLACE INTO trust VALUES (?, ?)", root, text)

    def changed(self) -> None:
        self._cached = None
        self._generation += 1

    async def _write(self, query: str, *values: str) -> None:
        await self._database.execute(query, *values)
        self.changed()

    async def _all(self) -> tuple[list[Grant], dict[str, str]]:
        def read(db: Connection) -> tuple[list[Grant], dict[str, str]]:
            rows = db.execute("SELECT body FROM grants ORDER BY rowid")
            grants = [msgspec.json.decode(body, type=Grant) for (body,) in rows]
            return grants, dict(db.execute("SELECT root, text FROM trust").fetchall())

        while self._cached is None:
            generation, found = self._generation, await self._database.read(read)
            if generation == self._generation:
                self._cached = found
        return self._cached


def add_grants(db: Connection, record: Record, top_session_id: str) -> None:
    """Stores the grants that an approval added, in its transaction. Subagents share their parent's."""
    event, meta = record.event, record.meta
    if isinstance(event, ApprovalResolved) and isinstance(meta, md.ApprovalResolved) and event.scope:
        scope, session_id = ("project", None) if event.scope == "project" else ("session", top_session_id)
        for rule in meta.grants:
            grant = Grant(new_id(), rule, scope, session_id, meta.root or "", event.by, event.time)
            values = grant.grant_id, session_id, msgspec.json.encode(grant)
            db.execute("INSERT INTO grants VALUES (?, ?, ?)", values)
