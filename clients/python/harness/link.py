"""A client's calls. One that loses its connection is made again on the next."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from harness.dialer import Dialer
from harness.wire import Disconnected, Wire
from harness_protocol.errors import Overloaded
from harness_protocol.methods import DAEMON_STOP, SESSION_REDO, SESSION_UNDO, Method, P, R

T = TypeVar("T")

_NOT_TWICE = (DAEMON_STOP, SESSION_UNDO, SESSION_REDO)
RETRY_SECONDS = (0, 0.1, 0.3, 1)


class Link:
    def __init__(self, dialer: Dialer) -> None:
        self.dialer = dialer
        # The wires of event streams, which close with the client.
        self.streams: set[Wire] = set()
        self.closed = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._wire: Wire | None = None
        self._one_at_a_time = asyncio.Lock()

    async def open(self) -> None:
        self._wire = await self.dialer.dial_newest()

    async def close(self) -> None:
        self.closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(wire.close() for wire in (self._wire, *self.streams) if wire))

    def own(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a task that ends with the client, at the latest."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def call(self, method: Method[P, R], params: P) -> R:
        if not method.concurrent:
            return await self.use(lambda wire: wire.call(method, params), repeat=method not in _NOT_TWICE)
        # It may take long, so it gets a connection of its own.
        wire = await self.dialer.dial()
        try:
            return await wire.call(method, params)
        finally:
            await wire.close()

    async def use(self, work: Callable[[Wire], Awaitable[T]], *, repeat: bool = True) -> T:
        async with self._one_at_a_time:
            for seconds in RETRY_SECONDS if repeat else ():
                wire = await self._connected()
                with suppress(Disconnected, Overloaded):
                    return await work(wire)
                self._wire = None
                await wire.close()
                await asyncio.sleep(seconds)
            return await work(await self._connected())

    async def _connected(self) -> Wire:
        if self.closed:
            raise Disconnected("The client is closed. Use it inside its `async with` block.")
        if not self._wire:
            self._wire = await (self.dialer.redial() if self.dialer.url else self.dialer.dial())
        return self._wire
