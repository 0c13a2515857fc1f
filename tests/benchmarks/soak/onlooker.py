"""A client that only watches, and has bad manners."""

import asyncio
import json
import random
from contextlib import suppress

from websockets.exceptions import ConnectionClosed
from websockets.frames import CloseCode

from benchmarks.crash.fault import Fault
from benchmarks.soak.client import Client


class Onlooker(Client):
    def __init__(self, name, world, session_id):
        super().__init__(name, world)
        self._session_id = session_id
        self._dice = random.Random(f"{world.seed} {name}")

    async def come_and_go(self, finished):
        """Until the event is set."""
        while not finished.is_set():
            await self._wait(finished)
            await self._bearing_a_hang_up(self._visit(finished))

    async def sleep_through(self, work):
        """Reads nothing until the work is done."""
        await self.join(self._session_id)
        self.stall()
        await work
        self.read_on()
        await self._bearing_a_hang_up(self.hear_the_rest())

    async def hear_the_rest(self):
        await (self.catch_up if self.rpc else self.join)(self._session_id)
        await self.leave()

    async def _visit(self, finished):
        await self.join(self._session_id)
        await self.rpc.call(self._dice.choice(["approval/subscribe", "session/list", "daemon/status"]))
        await self.listen(self._while(), finished.is_set)
        match self._dice.choice(["leave", "drop", "stall", "stall and drop", "ask and drop"]):
            case "leave":
                await self.leave()
            case "drop":
                self.drop()
            case "stall":
                self.stall()
                await self._wait(finished)
                self.read_on()
                await self.hear_the_rest()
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

    async def _bearing_a_hang_up(self, visit):
        try:
            await visit
        except ConnectionClosed as closed:
            # One that sleeps on for long enough does not get to read the reason.
            if closed.rcvd and closed.rcvd.code != CloseCode.TRY_AGAIN_LATER:
                raise Fault("daemon failed", f"it dropped {self.name}: {closed}") from closed
            self._forget()

    def _while(self):
        return self._dice.uniform(0, 10) * self._world.pace

    async def _wait(self, finished):
        with suppress(TimeoutError):
            await asyncio.wait_for(finished.wait(), self._while())
