"""Finds sessions by their text, folder and status, with those that need a person first."""

from contextlib import suppress
from sqlite3 import Connection

import msgspec

from harness_protocol.search import FoundSession, FoundSessions, SearchSessions
from harness_protocol.values import SessionInfo
from harness_server.store import event_index
from harness_server.store.database import Database, StorageError
from harness_server.store.event_text import terms_of
from harness_server.store.paging import bad_cursor

MAX_PAGE = 100
MAX_FOLDERS = 200
MAX_MATCHES = 3

_decode_info = msgspec.json.Decoder(SessionInfo).decode
# A turn has a verdict only if it changed files.
_LAST_WORKTREE_CHANGE = """
    SELECT json_extract(event, '$.time'), type = 'turn_ended' OR json_extract(event, '$.action') = 'restored'
    FROM (SELECT seq, type, CAST(body AS TEXT) event FROM events WHERE session_id = ?)
    WHERE (type = 'turn_ended' AND json_extract(event, '$.verdict') NOTNULL)
    OR type = 'worktree_changed' AND json_extract(event, '$.action') IN ('accepted', 'discarded', 'restored')
    ORDER BY seq DESC LIMIT 1
"""


async def search_sessions(database: Database, params: SearchSessions) -> FoundSessions:
    if params.cursor and params.cursor.count(" ") != 2:
        raise bad_cursor()
    terms, indexing = terms_of(params.query), False
    # With a full disk, what is indexed already can still be searched.
    with suppress(StorageError):
        indexing = bool(terms) and await event_index.catch_up(database)
    return await database.slow_read(lambda db: _search(db, params, terms, indexing))


def _search(db: Connection, params: SearchSessions, terms: list[str], indexing: bool) -> FoundSessions:
    # One snapshot, so that a session cannot be deleted between finding a match and quoting it.
    db.execute("BEGIN")
    infos = [_decode_info(info) for (info,) in db.execute("SELECT info FROM sessions ORDER BY updated DESC")]
    matches, unaccepted = event_index.find(db, terms) if terms else {}, _unaccepted(db, infos)

    def status(info: SessionInfo) -> str:
        return _status(info, info.session_id in unaccepted)

    def position(info: SessionInfo) -> str:
        return f"{status(info) == 'attention':d} {info.updated} {info.session_id}"

    def wanted(info: SessionInfo) -> bool:
        return (
            (not terms or info.session_id in matches)
            and params.folder in (None, info.folder)
            and params.status in (None, status(info))
            and (not params.cursor or position(info) < params.cursor)
        )

    def result(info: SessionInfo) -> FoundSession:
        seqs = [seq for seq in matches.get(info.session_id, ()) if seq != event_index.TITLE]
        shown = [event_index.describe(db, info.session_id, seq, terms) for seq in seqs[:MAX_MATCHES]]
        return FoundSession(info, status(info), info.session_id in unaccepted, shown, len(seqs))

    found = sorted(filter(wanted, infos), key=position, reverse=True)
    page = found[: min(params.limit, MAX_PAGE)]
    cursor = position(page[-1]) if len(found) > len(page) else None
    folders = list(dict.fromkeys(info.folder for info in infos if info.folder))[:MAX_FOLDERS]
    return FoundSessions([result(info) for info in page], cursor, folders, indexing)


def _status(info: SessionInfo, unaccepted: bool) -> str:
    if info.host_approvals or (info.status == "paused" and info.stop_reason != "awaiting_child"):
        return "attention"
    if info.status != "idle" or info.compacting:
        return "running"
    # A subagent's failure is for its parent to deal with.
    failed = not info.parent_id and (info.stop_reason == "error" or info.verdict == "failed")
    return "attention" if failed or unaccepted else "done"


def _unaccepted(db: Connection, infos: list[SessionInfo]) -> set[str]:
    """Finds the sessions with work to accept, from their logs alone. Forks share a worktree."""
    trees = {info.session_id: info.worktree for info in infos if info.worktree and not info.parent_id}
    changes = sorted(
        (time, tree, pending)
        for session_id, tree in trees.items()
        for time, pending in db.execute(_LAST_WORKTREE_CHANGE, (session_id,))
    )
    latest = {tree: pending for _, tree, pending in changes}
    return {session_id for session_id, tree in trees.items() if latest.get(tree)}
