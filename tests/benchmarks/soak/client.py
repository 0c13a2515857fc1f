"""A client of one session, which connects and disconnects, and keeps every event that it receives."""

import asyncio
from contextlib import suppress

from websockets.asyncio.client import unix_connect
from websockets.exceptions import ConnectionClosed

from benchmarks.crash.checks import ClientRecord
from benchmarks.crash.fault import Fault
from support.rpc import Rpc


class Client:
    def __init__(self, name, world, on_event=lambda event: None):
        self.name, self._world, self._on_event = name, world, on_event
        self.record = ClientRecord()
        self.rpc = None

    @property
    def last_seq(self):
        return self.record.events[-1]["seq"] if self.record.events else 0

    async def connect(self):
        box = self._world.box
        # Not through the box, which would keep every socket of the run, and start a daemon if this one died.
        opening = unix_connect(box.address["socket"], "ws://localhost/rpc", ping_interval=None)
        self.rpc = Rpc(await opening)
        self._world.sockets.add(self.rpc.socket)
        await self.rpc.call("initialize", token=box.token, protocol=1, client={"name": self.name})
        self._world.totals["connections"] += 1

    async def join(self, session_id):
        """Subscribes from the last event received, and catches up."""
        if not self.rpc:
            await self.connect()
        await self.rpc.call("session/subscribe", session_id=session_id, after=self.last_seq)
        await self.catch_up(session_id)

    async def catch_up(self, session_id):
        seq = (await self.rpc.call("session/get", session_id=session_id))["last_seq"]
        try:
            await self.rpc.until(lambda: self._receive() or self.last_seq >= seq)
        except TimeoutError:
            raise Fault("stuck", f"{self.name} waited for event {seq}, and has {self.last_seq}") from None

    async def listen(self, seconds, until=lambda: False):
        with suppress(TimeoutError):
            async with asyncio.timeout(seconds):
                await self.rpc.until(lambda: self._receive() or until())

    def stall(self):
        self.rpc.socket.transport.pause_reading()
        self._world.totals["stalls"] += 1

    def resume_reading(self):
        self.rpc.socket.transport.resume_reading()

    async def leave(self):
        # A close waits behind whatever is still unread.
        closing = asyncio.create_task(self.rpc.socket.close())
        with suppress(ConnectionClosed):
            await self.rpc.until(self._receive)
        await closing
        self._forget()

    def drop(self):
        """Aborts the connection, with no close frame."""
        self.rpc.socket.transport.abort()
        self._world.totals["drops"] += 1
        self._forget()

    def _forget(self):
        self._receive()
        self._world.sockets.discard(self.rpc.socket)
        self.rpc = None

    def _receive(self):
        for event in self.rpc.received("session/event"):
            self.record.events.append(event)
            self._on_event(event)
        self.rpc.notifications.clear()
