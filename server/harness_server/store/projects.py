"""Updates stored grants, trust, notes and search entries when a project's folder moves."""

from sqlite3 import Connection

import msgspec

from harness_protocol.values import Grant

_SESSIONS = "root = :old AND (session_id = :session OR (:vacated AND session_id NOTNULL))"
_MOVE_NOTES_AND_SEARCH = (
    # A note whose name is taken at the new place stays under the old root.
    "UPDATE OR IGNORE notes SET root = :new WHERE root = :old AND :vacated",
    "UPDATE passages SET root = :new WHERE note_id IN (SELECT id FROM notes WHERE root = :new)",
    f"UPDATE searchable SET root = :new WHERE {_SESSIONS}",
    f"UPDATE passages SET root = :new WHERE {_SESSIONS}",
)


def move_project(db: Connection, old: str, new: str, session_id: str, *, vacated: bool) -> None:
    """Moves a session's data to a new root, and the project's too if the old one is `vacated` (gone)."""
    values = {"old": old, "new": new, "session": session_id, "vacated": vacated}
    # Copy trust, so that the project's deny rules still apply. It covers only the same text.
    for suffix in ("", "/.mcp.json", "/.claude/settings.json", "/.claude/settings.local.json"):
        copy = "INSERT OR IGNORE INTO trust SELECT ?, text FROM trust WHERE root = ?"
        db.execute(copy, (new + suffix, old + suffix))
    for (body,) in db.execute("SELECT body FROM grants").fetchall():
        grant = msgspec.json.decode(body, type=Grant)
        if grant.root == old and (grant.session_id == session_id or (vacated and not grant.session_id)):
            moved = msgspec.json.encode(msgspec.structs.replace(grant, root=new))
            db.execute("UPDATE grants SET body = ? WHERE id = ?", (moved, grant.grant_id))
    for statement in _MOVE_NOTES_AND_SEARCH:
        db.execute(statement, values)
