"""Runs the Python functions that a session has as tools, across lost connections and daemon restarts."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

import msgspec

from harness.connection import Connection, Disconnected
from harness.functions import Function, invoke, tool_definition
from harness.rpc import RpcClient
from harness_protocol import methods as m
from harness_protocol.errors import HarnessError, NotFound, Overloaded
from harness_protocol.limits import MAX_TOOL_OUTPUT
from harness_protocol.notifications import ClientCall
from harness_protocol.params import ServeTools, ToolAnswer


class FunctionServer:
    def __init__(self, rpc: RpcClient, session_id: str) -> None:
        self.functions: Sequence[Function] = ()
        self._rpc = rpc
        self._session_id = session_id
        self._key = secrets.token_hex(16)
        self._listener: asyncio.Task[None] | None = None
        self._connected = asyncio.Event()
        self._calls: dict[str, asyncio.Task[None]] = {}

    async def serve(self, functions: Sequence[Function]) -> None:
        """Registers the functions with the daemon. If it refuses them, the previous ones stay in use."""
        connection = await self._register(await self._rpc.dialer.dial(), functions)
        await self.stop()
        self.functions = functions
        self._listener = self._rpc.spawn(self._listen(connection))
        # Wait until the task has started, so that cancelling it closes the connection.
        await self._connected.wait()

    async def restart_if_lost(self) -> None:
        """Serves the functions again if reconnecting to the daemon had timed out."""
        if self.functions and self._listener and self._listener.done():
            await self.serve(self.functions)

    async def stop(self) -> None:
        self.functions = ()
        if self._listener:
            self._listener.cancel()
            await asyncio.wait([self._listener])

    async def _register(self, connection: Connection, functions: Sequence[Function]) -> Connection:
        connection.keep_notifications()
        names = tuple(tool_definition(each).name for each in functions)
        try:
            serving = await connection.call(m.TOOL_SERVE, ServeTools(self._session_id, names, self._key))
        except BaseException:
            await connection.close()
            raise
        # Calls that the daemon no longer awaits were cancelled, or were lost in a restart.
        for call_id in self._calls.keys() - set(serving.awaited):
            self._calls[call_id].cancel()
        return connection

    async def _listen(self, connection: Connection) -> None:
        try:
            while True:
                await self._receive_calls(connection)
                connection = await self._reconnect()
        except HarnessError as error:
            if not isinstance(error, NotFound):
                self._rpc.dialer.on_notice(f"The session's functions are no longer served. {error.message}")
        finally:
            for call in self._calls.values():
                call.cancel()

    async def _reconnect(self) -> Connection:
        while True:
            connection = await self._rpc.dialer.redial()
            with suppress(Disconnected, Overloaded):
                return await self._register(connection, self.functions)
            await asyncio.sleep(0.1)

    async def _receive_calls(self, connection: Connection) -> None:
        self._rpc.streams.add(connection)
        self._connected.set()
        try:
            with suppress(Disconnected):
                while True:
                    method, params = await connection.notification()
                    if method == "tool/call":
                        self._start_call(msgspec.convert(params, ClientCall))
                    elif method == "tool/cancel" and params["call_id"] in self._calls:
                        self._calls[params["call_id"]].cancel()
        finally:
            self._connected.clear()
            self._rpc.streams.discard(connection)
            await connection.close()

    def _start_call(self, call: ClientCall) -> None:
        function = next(each for each in self.functions if tool_definition(each).name == call.tool)
        self._calls[call.call_id] = self._rpc.spawn(self._answer(function, call))
        self._calls[call.call_id].add_done_callback(lambda _: self._calls.pop(call.call_id))

    async def _answer(self, function: Function, call: ClientCall) -> None:
        text, failed = await invoke(function, call.arguments)
        if len(text) > MAX_TOOL_OUTPUT:
            text = f"{text[: MAX_TOOL_OUTPUT // 2]}\n{text[-MAX_TOOL_OUTPUT // 4 :]}"
        output = text.encode(errors="replace").decode()
        # Answering while disconnected would start a daemon that was stopped on purpose.
        await self._connected.wait()
        # Either error means that the daemon has abandoned the call and reported that to the model.
        with suppress(NotFound, Disconnected):
            answer = ToolAnswer(self._session_id, call.call_id, self._key, output, failed)
            await self._rpc.call(m.TOOL_ANSWER, answer)
