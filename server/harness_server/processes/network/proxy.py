"""The proxy of one sandboxed command, which is its only way out of the session's network."""

import asyncio
from collections.abc import Collection, Mapping
from contextlib import ExitStack
from functools import partial
from typing import TYPE_CHECKING

from harness_server.processes.network import variables
from harness_server.processes.network.gate import HostGate
from harness_server.processes.network.listeners import Listeners
from harness_server.processes.network.next_hop import NextHops

if TYPE_CHECKING:
    from harness_server.processes.network.connection import ClientConnection


class CommandProxy:
    """Serves a command's HTTP proxy, and forwards `host_ports` to the machine's loopback."""

    def __init__(
        self, gate: HostGate, hops: NextHops, host_ports: Collection[int], loop: asyncio.AbstractEventLoop
    ) -> None:
        self.gate = gate
        self._hops, self._host_ports, self._loop = hops, host_ports, loop

    def listen(self, listeners: Listeners, env: Mapping[str, str], stack: ExitStack) -> dict[str, str]:
        """Listens until `stack` is closed, and returns the command's variables. Blocks; raises `OSError`."""
        for port in self._host_ports:
            try:
                forward = partial(self._forward, listeners, port)
                stack.enter_context(listeners.on_port(port, forward, self._loop))
            except OSError as error:
                note = f"Port {port} does not lead to the user's machine: in the sandbox, {error.strerror}."
                self._loop.call_soon_threadsafe(self.gate.note, note)
        port = stack.enter_context(listeners.on_any_port(partial(self._serve, listeners), self._loop))
        return variables.through_proxy(env, port)

    async def _serve(
        self, listeners: Listeners, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        await self._connection(listeners, reader, writer).serve_http()

    async def _forward(
        self, listeners: Listeners, port: int, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> None:
        await self._connection(listeners, reader, writer).forward_to_machine(port)

    def _connection(
        self, listeners: Listeners, reader: asyncio.StreamReader, writer: asyncio.StreamWriter
    ) -> "ClientConnection":
        # Most commands never connect, and h11 is slow to import.
        from harness_server.processes.network.connection import ClientConnection
        from harness_server.processes.network.streams import Stream

        return ClientConnection(Stream(reader, writer), self.gate, self._hops, listeners.open_socket)
