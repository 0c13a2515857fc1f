"""Finds sessions by their text, folder and status, with those that need a person first."""

from contextlib import suppress
from sqlite3 import Connection

import msgspec

from harness_protocol import events as ev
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
_decode_change = msgspec.json.Decoder(
    ev.TurnEnded | ev.WorktreeChanged | ev.Undone | ev.Rewound | ev.Redone
).decode
_WORKTREE_CHANGES = """
    SELECT body FROM events WHERE session_id = ?
    AND type IN ('turn_ended', 'worktree_changed', 'undone', 'rewound', 'redone')
"""


async def search_sessions(
    database: Database, index: event_index.EventIndex, params: SearchSessions
) -> FoundSessions:
    if params.cursor and params.cursor.count(" ") != 2:
        raise bad_cursor()
    terms, indexing = terms_of(params.query), False
    # With a full disk, what is indexed already can still be searched.
    with suppress(StorageError):
        indexing = bool(terms) and await index.catch_up()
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
    # By time, which also makes one of an event and a fork's copy of it.
    changes: dict[str, dict[str, ev.Event]] = {tree: {} for tree in trees.values()}
    for session_id, tree in trees.items():
        events = (_decode_change(body) for (body,) in db.execute(_WORKTREE_CHANGES, (session_id,)))
        changes[tree] |= {event.time: event for event in events}
    pending = {tree: _has_work([events[time] for time in sorted(events)]) for tree, events in changes.items()}
    return {session_id for session_id, tree in trees.items() if pending[tree]}


def _has_work(events: list[ev.Event]) -> bool:
    """Whether a worktree's events leave changes that were neither accepted, discarded nor undone."""
    # When each turn ended, and when each change that is in effect was made.
    ended: dict[str | None, str] = {}
    changes: set[str] = set()
    before_undo: list[set[str]] = []
    settled = ""
    for event in events:
        match event:
            case ev.TurnEnded():
                ended[event.turn_id] = event.time
                # A turn has a verdict only if it changed files.
                changes = changes | {event.time} if event.verdict else changes
            case ev.WorktreeChanged(action="accepted" | "discarded"):
                changes, before_undo, settled = set(), [], event.time
            case ev.WorktreeChanged(action="restored"):
                changes = {""}
            case ev.Undone() | ev.Rewound():
                before_undo.append(changes)
                turn = ended.get(event.of_turn, "")
                if event.restored and turn <= settled:
                    # Taking back accepted work is itself a change.
                    changes = changes | {""}
                elif event.restored and not event.left:
                    if isinstance(event, ev.Rewound):
                        changes = {each for each in changes if each < turn}
                    elif not event.partial:
                        changes = changes - {turn}
            case ev.Redone():
                changes = changes | (before_undo.pop() if before_undo else {""})
    return bool(changes)
