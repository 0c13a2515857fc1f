"""A client that only watches a session, and misbehaves: it stalls and drops its connection."""

import asyncio
import json
import random
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from benchmarks.crash.fault import Fault
from benchmarks.soak.client import Client


class Observer(Client):
    def __init__(self, name, world, session_id):
        super().__init__(name, world)
        self._session_id = session_id
        self._random = random.Random(f"{world.seed} {name}")

    async def come_and_go(self, finished):
        """Connects and disconnects again and again, until `finished` is set."""
        while not finished.is_set():
            await self._wait(finished)
            await self._allowing_disconnect(self._visit(finished))

    async def sleep_through(self, work):
        """Reads nothing until the work is done."""
        await self.join(self._session_id)
        self.stall()
        await work
        self.resume_reading()
        await self._allowing_disconnect(self.receive_the_rest())

    async def receive_the_rest(self):
        await (self.catch_up if self.rpc else self.join)(self._session_id)
        await self.leave()

    async def _visit(self, finished):
        await self.join(self._session_id)
        await self.rpc.call(self._random.choice(["approval/subscribe", "session/list", "daemon/status"]))
        await self.listen(self._random_delay(), finished.is_set)
        match self._random.choice(["leave", "drop", "stall", "stall and drop", "ask and drop"]):
            case "leave":
                await self.leave()
            case "drop":
                self.drop()
            case "stall":
                self.stall()
                await self._wait(finished)
                self.resume_reading()
                await self.receive_the_rest()
            case "stall and drop":
                self.stall()
                await self._wait(finished)
                self.drop()
            case "ask and drop":
                self.stall()
                params = {"session_id": self._session_id, "after": 0}
                request = json.dumps(
                    {"jsonrpc": "2.0", "id": 0, "method": "session/events", "params": params}
                )
                for _ in range(40):
                    await self.rpc.socket.send(request)
                await self._wait(finished)
                self.drop()

    async def _allowing_disconnect(self, visit):
        try:
            await visit
        except ConnectionClosed as closed:
            # A client that stalls for long enough never receives the close frame.
            if closed.rcvd and closed.rcvd.code != CloseCode.TRY_AGAIN_LATER:
                raise Fault("daemon failed", f"it dropped {self.name}: {closed}") from closed
            self._forget()

    def _random_delay(self):
        return self._random.uniform(0, 10) * self._world.pace

    async def _wait(self, finished):
        with suppress(TimeoutError):
            await asyncio.wait_for(finished.wait(), self._random_delay())
