"""Saves a session's state at each compaction, so that loading it does not slow down as the log grows."""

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
    # A snapshot is optional: without one, the log is folded from its start.
    with suppress(StorageError):
        await store.save_snapshot(info.session_id, info.last_seq, _format_id(), msgspec.json.encode(state))


async def load(store: Store, info: SessionInfo) -> SessionState:
    after, state = 0, SessionState()
    if (snapshot := await store.snapshot(info.session_id)) and snapshot[1] == _format_id():
        after, state = snapshot[0], msgspec.json.decode(snapshot[2], type=SessionState)
    return await asyncio.to_thread(state.fold, await store.records(info.session_id, after, info.last_seq))


@cache
def _format_id() -> str:
    """Identifies the state's format. Another release may fold differently, so each uses only its own."""
    return f"{VERSION} {digest(msgspec.json.encode(msgspec.json.schema(SessionState)))}"
