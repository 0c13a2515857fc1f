"""Limits an answer to the question about uncertain changes to what the question showed.

A question's `version` is the last seq of the log when it was asked.
"""

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.values import SessionInfo
from harness_server.store import metadata as md
from harness_server.store.store import Store


async def unseen_since(version: str, info: SessionInfo, store: Store) -> frozenset[str]:
    """Returns the paths with newer uncertain changes. Raises if the answer may now mean another turn."""
    if not (version.isdecimal() and 0 < int(version) <= info.last_seq):
        raise InvalidParams("`version` must be that of an `uncertain` conflict of this session.")
    paths: set[str] = set()
    for record in await store.records(info.session_id, int(version), info.last_seq):
        if isinstance(record.event, ev.TurnStarted | ev.TurnResumed | ev.FilesRestored):
            message = "The session has moved on since the question, so nothing was touched. Try again."
            raise Conflict(message, kind="stale")
        if isinstance(record.meta, md.Writing) and record.meta.saved:
            paths.update(record.meta.saved.uncertain)
    return frozenset(paths)
