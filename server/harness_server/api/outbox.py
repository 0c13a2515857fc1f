"""One connection's bounded queue of outgoing frames."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.limits import MIB
from harness_protocol.notifications import Delta
from harness_server.sessions.broadcast import MAX_DELTA

# A queue overflows if it is over the first limit and has not moved for a while, or is over the second at all.
STALLED_BYTES = 4 * MIB
STALLED_SECONDS = 1
MAX_BYTES = 64 * MIB
ROOM_BYTES = MIB


class _OpenDelta(Struct):
    delta: Delta


class Outbox:
    def __init__(self, send: Callable[[str], Awaitable[None]], on_overflow: Callable[[], None]) -> None:
        self._send = send
        self._on_overflow = on_overflow
        self._queue: deque[bytes | _OpenDelta] = deque()
        # The deltas at the end of the queue, to which more text can still be added.
        self._open_deltas: dict[tuple[str, str], _OpenDelta] = {}
        self._bytes = 0
        self._frames_sent = 0
        self._stall_timer: asyncio.TimerHandle | None = None
        self._closed = False
        self._has_frames = asyncio.Event()
        self._has_room = asyncio.Event()
        self._has_room.set()

    def put(self, frame: bytes) -> None:
        self._open_deltas.clear()
        self._append(frame, len(frame))

    def notify(self, method: str, params: bytes) -> None:
        self.put(_notification(method, params))

    def delta(self, delta: Delta) -> None:
        waiting = self._open_deltas.get((delta.item_id, delta.kind))
        if waiting and len(waiting.delta.text) + len(delta.text) <= MAX_DELTA:
            waiting.delta = replace(waiting.delta, text=waiting.delta.text + delta.text)
            self._grow(len(delta.text))
        elif not self._closed:
            waiting = self._open_deltas[delta.item_id, delta.kind] = _OpenDelta(delta)
            self._append(waiting, len(delta.text))

    async def room(self) -> None:
        await self._has_room.wait()

    async def drain(self) -> None:
        """Sends frames as fast as the peer takes them, until cancelled."""
        while True:
            await self._has_frames.wait()
            while self._queue:
                await self._send(self._take().decode())
                self._frames_sent += 1
            self._has_frames.clear()

    def close(self) -> None:
        self._closed = True
        self._queue.clear()
        self._open_deltas.clear()
        self._has_room.set()
        if self._stall_timer:
            self._stall_timer.cancel()

    def _take(self) -> bytes:
        item = self._queue.popleft()
        self._bytes -= len(item) if isinstance(item, bytes) else len(item.delta.text)
        if self._bytes < ROOM_BYTES:
            self._has_room.set()
        if isinstance(item, bytes):
            return item
        if self._open_deltas.get(key := (item.delta.item_id, item.delta.kind)) is item:
            del self._open_deltas[key]
        return _notification("session/delta", msgspec.json.encode(item.delta))

    def _append(self, item: bytes | _OpenDelta, size: int) -> None:
        if not self._closed:
            self._queue.append(item)
            self._has_frames.set()
            self._grow(size)

    def _grow(self, size: int) -> None:
        self._bytes += size
        if self._bytes >= ROOM_BYTES:
            self._has_room.clear()
        if self._bytes > MAX_BYTES:
            self._overflow()
        elif not self._stall_timer:
            self._check_stalled(None)

    def _check_stalled(self, sent_before: int | None) -> None:
        self._stall_timer = None
        if self._bytes <= STALLED_BYTES:
            return
        if sent_before == self._frames_sent:
            self._overflow()
        else:
            loop = asyncio.get_running_loop()
            self._stall_timer = loop.call_later(STALLED_SECONDS, self._check_stalled, self._frames_sent)

    def _overflow(self) -> None:
        self.close()
        self._on_overflow()


def _notification(method: str, params: bytes) -> bytes:
    return b'{"jsonrpc":"2.0","method":"%s","params":%s}' % (method.encode(), params)
