"""Loads a session from its last compaction, so that the cost does not grow with its age."""

import asyncio
from contextlib import suppress
from functools import cache

import msgspec

from harness_protocol import VERSION
from harness_protocol.values import SessionInfo
from harness_server.state.session import SessionState
from harness_server.store.database import StorageError
from harness_server.store.records import digest
from harness_server.store.store import Store


async def save(store: Store, info: SessionInfo, state: SessionState) -> None:
    # Without one, the session is folded from its start.
    with suppress(StorageError):
        await store.save_snapshot(info.session_id, info.last_seq, _shape(), msgspec.json.encode(state))


async def load(store: Store, info: SessionInfo) -> SessionState:
    after, state = 0, SessionState()
    if (snapshot := await store.snapshot(info.session_id)) and snapshot[1] == _shape():
        after, state = snapshot[0], msgspec.json.decode(snapshot[2], type=SessionState)
    return await asyncio.to_thread(state.fold, await store.records(info.session_id, after, info.last_seq))


@cache
def _shape() -> str:
    """Another version may fold differently, so it uses only its own snapshots."""
    return f"{VERSION} {digest(msgspec.json.encode(msgspec.json.schema(SessionState)))}"
