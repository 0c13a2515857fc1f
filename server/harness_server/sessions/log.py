"""The only writer of one session's log: decide, commit, fold, then publish."""

import asyncio
from collections.abc import Callable, Sequence

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import DeltaKind, SessionInfo
from harness_server.sessions import snapshots
from harness_server.sessions.broadcast import Broadcaster
from harness_server.state.journal import Decide
from harness_server.state.session import SessionState
from harness_server.state.summary import summarise
from harness_server.store.database import StorageError
from harness_server.store.records import Record, now
from harness_server.store.store import Store, no_session

STALL_SECONDS = 0.5


def stamp(records: Sequence[Record], session_id: str, last_seq: int, turn_id: str | None) -> list[Record]:
    """Gives each record its session id, sequence number, time and turn id."""
    stamped, time = [], now()
    for seq, record in enumerate(records, last_seq + 1):
        if isinstance(record.event, ev.TurnStarted):
            turn_id = record.event.turn_id
        # A queued message belongs to no turn yet.
        queued = isinstance(record.event, ev.UserMessage) and record.event.delivery == "queue"
        in_turn = None if queued else turn_id
        event = replace(record.event, session_id=session_id, seq=seq, time=time, turn_id=in_turn)
        stamped.append(replace(record, event=event))
        if isinstance(event, ev.TurnEnded):
            turn_id = None
    return stamped


class SessionLog:
    def __init__(
        self,
        info: SessionInfo,
        state: SessionState,
        store: Store,
        broadcaster: Broadcaster,
        on_commit: Callable[[Sequence[Record]], None],
    ) -> None:
        self.info = info
        self.state = state
        self._store = store
        self._broadcaster = broadcaster
        self._on_commit = on_commit
        self._lock = asyncio.Lock()
        self._folded = asyncio.Event()
        self.deleted = False
        self.writes: set[asyncio.Task[list[ev.Event]]] = set()

    async def write(self, what: Sequence[Record] | Decide, *, sync: bool = True) -> list[ev.Event]:
        """Commits records, even if the caller is cancelled meanwhile. Raises `StorageError`."""
        task = asyncio.create_task(self._write(what, sync))
        self.writes.add(task)
        task.add_done_callback(self.writes.discard)
        return await asyncio.shield(task)

    async def record(self, what: Sequence[Record] | Decide, *, sync: bool = False) -> bool:
        """Commits records, retrying while the disk is full, and returns whether there were any."""
        while True:
            try:
                return bool(await self.write(what, sync=sync))
            except StorageError as error:
                self._broadcaster.stalled(self.info.session_id, error.message)
            await asyncio.sleep(STALL_SECONDS)

    async def until(self, holds: Callable[[SessionState], bool]) -> None:
        while not holds(self.state):
            await self._folded.wait()

    def delta(self, item_id: str, kind: DeltaKind, text: str) -> None:
        self._broadcaster.delta(self.info.session_id, item_id, kind, text)

    async def events(self, after: int, through: int) -> list[ev.Event]:
        return [record.event for record in await self._store.records(self.info.session_id, after, through)]

    def is_rewound(self, event: ev.Event) -> bool:
        """Whether an event is outside the conversation: rewound, or a waiting or withdrawn message."""
        state = self.state
        if isinstance(event, ev.UserMessage) and (
            event.message_id in state.inbox or event.message_id in state.hooks.withdrawn
        ):
            return True
        return state.timeline.is_rewound(event)

    async def blob(self, blob_id: str) -> bytes:
        return (await self._store.blob(self.info.session_id, blob_id))[0]

    async def delete(self) -> None:
        async with self._lock:
            await self._store.delete(self.info.session_id)
            self.deleted = True
        self._broadcaster.changed(self.info, deleted=True)

    async def _write(self, what: Sequence[Record] | Decide, sync: bool) -> list[ev.Event]:
        async with self._lock:
            before, turn = self.info, self.state.turn
            if self.deleted:
                raise no_session(before.session_id)
            decided = what(self.state) if callable(what) else what
            if not decided:
                return []
            records = stamp(decided, before.session_id, before.last_seq, turn.id if turn else None)
            info = summarise(before, records)
            bodies = await self._store.append(info, records, sync=sync)
            self.info = info
            self.state.fold(records)
            self._folded.set()
            self._folded.clear()
            events = [record.event for record in records]
            self._broadcaster.publish(events, bodies)
            if replace(before, last_seq=info.last_seq, updated=info.updated) != info:
                self._broadcaster.changed(info)
            self._on_commit(records)
            if any(isinstance(event, ev.Compacted) for event in events):
                await snapshots.save(self._store, info, self.state)
            return events
