"""Finds how a session's checks last ended, and which files have changed since they ran."""

import asyncio
import os
from collections.abc import Collection
from datetime import datetime

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.changes import LastChecks
from harness_protocol.values import SessionInfo
from harness_server.sessions.changes.diffs import MAX_DIFF
from harness_server.sessions.changes.listing import name_of
from harness_server.state.file_changes import FileChanges
from harness_server.store import metadata as md
from harness_server.store.store import Store
from harness_server.workspace.checkpoints.values import is_folder

_MAX_EVENTS = 200
_MAX_NAMED = 100


async def last_checks(
    store: Store, info: SessionInfo, file_changes: FileChanges, root: str, in_worktree: Collection[str]
) -> LastChecks:
    """`in_worktree` has the paths of a worktree's changes, which need not be the session's own."""
    ends = await store.latest(info.session_id, ev.TurnEnded, _MAX_EVENTS)
    ended = next((each for each in ends if each.verdict), None)
    verdict, reason = (ended.verdict, ended.verdict_reason) if ended else (None, None)
    if not (found := await store.latest(info.session_id, ev.CheckResult, _MAX_EVENTS)):
        return LastChecks(verdict, reason, [], [], 0)
    last = found[0]
    results = list({each.name: each for each in reversed(found) if each.turn_id == last.turn_id}.values())
    if not ended or ended.seq < last.seq:
        # The turn has not ended, and may be paused because its checks keep failing.
        verdict, reason = None if all(each.passed for each in results) else "failed", None

    changed: set[str] = set()
    for record in await store.records(info.session_id, last.seq, info.last_seq):
        event, meta = record.event, record.meta
        if isinstance(event, ev.WorktreeChanged) and event.action in ("updated", "reverted", "redone"):
            changed.update(os.path.join(info.worktree or root, name) for name in event.paths)
        saved = meta.saved if isinstance(meta, md.Writing) else None
        if wrote := saved or (meta.restored if isinstance(meta, md.FilesRestored) else None):
            changed.update(path for path, old, new in wrote.changes if not is_folder(new or old))
    ran = datetime.fromisoformat(last.time).timestamp()
    recorded = {path: after for path, _, after in file_changes.net(None)}

    def edited() -> list[str]:
        return [path for path in {*recorded, *in_worktree} if _changed_after(path, ran, recorded)]

    changed.update(await asyncio.to_thread(edited))
    names = sorted(
        name_of(path, root)
        for path in changed
        if path not in file_changes.ignored and not file_changes.git_folder(path)
    )
    room = MAX_DIFF // len(results)
    results = [replace(each, output=_tail(each.output, room)) for each in results]
    return LastChecks(verdict, reason, results, names[:_MAX_NAMED], len(names))


def _changed_after(path: str, time: float, recorded: dict[str, str | None]) -> bool:
    """Whether the disk shows a change that the log does not, such as the user's own edit."""
    if not os.path.lexists(path):
        if path in recorded and not recorded[path]:
            return False
        # A deletion leaves its time only on the folder.
        while not os.path.lexists(path):
            path = os.path.dirname(path)
    try:
        return os.lstat(path).st_mtime > time
    except OSError:
        return True


def _tail(text: str, limit: int) -> str:
    return text if len(text) <= limit else f"[The start is left out.]\n{text[-limit:]}"
