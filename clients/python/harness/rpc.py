"""Sends a client's JSON-RPC calls to the daemon, and retries them after a lost connection."""

import asyncio
from collections.abc import Awaitable, Callable, Coroutine
from contextlib import suppress
from typing import Any, TypeVar

from harness.connection import Connection, Disconnected
from harness.dialer import Dialer
from harness_protocol.errors import Overloaded
from harness_protocol.methods import DAEMON_STOP, SESSION_REDO, SESSION_REWIND, SESSION_UNDO, Method, P, R

T = TypeVar("T")

_NOT_IDEMPOTENT = (DAEMON_STOP, SESSION_UNDO, SESSION_REWIND, SESSION_REDO)
RETRY_SECONDS = (0, 0.1, 0.3, 1)


class RpcClient:
    def __init__(self, dialer: Dialer) -> None:
        self.dialer = dialer
        # The connections of event streams, which close with the client.
        self.streams: set[Connection] = set()
        self.closed = False
        self._tasks: set[asyncio.Task[None]] = set()
        self._connection: Connection | None = None
        self._lock = asyncio.Lock()

    async def open(self) -> None:
        self._connection = await self.dialer.dial_and_upgrade()

    def may(self, method: str) -> bool:
        """Whether this device's role allows a method."""
        info = self.dialer.server_info
        return bool(info and method in info.capabilities["methods"])

    async def close(self) -> None:
        self.closed = True
        for task in self._tasks:
            task.cancel()
        await asyncio.gather(*self._tasks, return_exceptions=True)
        await asyncio.gather(*(each.close() for each in (self._connection, *self.streams) if each))

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        """Starts a background task that is cancelled when the client closes."""
        task = asyncio.create_task(work)
        self._tasks.add(task)
        task.add_done_callback(self._tasks.discard)
        return task

    async def call(self, method: Method[P, R], params: P) -> R:
        if not method.concurrent:
            return await self.with_connection(
                lambda connection: connection.call(method, params), repeat=method not in _NOT_IDEMPOTENT
            )
        # A concurrent method may take long, so it gets a connection of its own.
        connection = await self.dialer.dial()
        try:
            return await connection.call(method, params)
        finally:
            await connection.close()

    async def with_connection(self, work: Callable[[Connection], Awaitable[T]], *, repeat: bool = True) -> T:
        async with self._lock:
            for seconds in RETRY_SECONDS if repeat else ():
                connection = await self._ensure_connected()
                with suppress(Disconnected, Overloaded):
                    return await work(connection)
                self._connection = None
                await connection.close()
                await asyncio.sleep(seconds)
            return await work(await self._ensure_connected())

    async def _ensure_connected(self) -> Connection:
        if self.closed:
            raise Disconnected("The client is closed. Use it inside its `async with` block.")
        if not self._connection:
            self._connection = await (self.dialer.redial() if self.dialer.url else self.dialer.dial())
        return self._connection
