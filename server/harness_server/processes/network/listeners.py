"""The daemon's listening sockets on a session's loopback."""

import asyncio
import socket
import threading
from collections.abc import Callable, Coroutine, Iterator
from contextlib import ExitStack, contextmanager, suppress

# For one listener. Further connections wait in its backlog.
MAX_CONNECTIONS = 256
_BACKLOG = 1024
_RETRY_SECONDS = 0.1

Handler = Callable[[asyncio.StreamReader, asyncio.StreamWriter], Coroutine[None, None, None]]
# Returns a TCP socket on the session's network. Blocks; raises `OSError`.
OpenSocket = Callable[[socket.AddressFamily], socket.socket]


class _Listener:
    """A listening socket, whose connections go to the newest of its handlers."""

    def __init__(self, listening: socket.socket, loop: asyncio.AbstractEventLoop) -> None:
        self.port: int = listening.getsockname()[1]
        self.handlers: list[Handler] = []
        self._socket, self._loop = listening, loop
        self._connections: set[asyncio.Task[None]] = set()
        self._closed = False
        self._soon(self._resume)

    def drop_connections(self) -> None:
        for task in self._connections.copy():
            self._soon(task.cancel)

    def close(self) -> None:
        self._closed = True
        # This frees the port at once. The descriptor is closed on the loop, which still watches it.
        with suppress(OSError):
            self._socket.shutdown(socket.SHUT_RDWR)
        self.drop_connections()
        if not self._soon(self._release):
            self._socket.close()

    def _release(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._socket.close()

    def _resume(self) -> None:
        if not self._closed:
            self._loop.add_reader(self._socket.fileno(), self._accept)

    def _pause(self) -> None:
        self._loop.remove_reader(self._socket.fileno())
        self._loop.call_later(_RETRY_SECONDS, self._resume)

    def _accept(self) -> None:
        if len(self._connections) >= MAX_CONNECTIONS:
            self._pause()
            return
        try:
            accepted, _ = self._socket.accept()
        except OSError:
            # The daemon may be out of descriptors.
            self._pause()
            return
        if not (newest := self.handlers[-1:]):
            accepted.close()
            return
        task = self._loop.create_task(_handle(newest[0], accepted))
        self._connections.add(task)
        task.add_done_callback(self._connections.discard)

    def _soon(self, callback: Callable[[], object]) -> bool:
        # The loop is already closed if the daemon is shutting down.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(callback)
            return True
        return False


async def _handle(handler: Handler, accepted: socket.socket) -> None:
    with suppress(OSError):
        reader, writer = await asyncio.open_connection(sock=accepted)
        try:
            await handler(reader, writer)
        finally:
            writer.close()


class Listeners:
    """Lends listening sockets to a session's commands. Thread-safe, and its methods block."""

    def __init__(self, open_socket: OpenSocket) -> None:
        self.open_socket = open_socket
        self._lock = threading.Lock()
        # Opening a socket in the sandbox costs a fork, so those of ended commands are used again.
        self._idle: list[_Listener] = []
        self._by_port: dict[int, _Listener] = {}

    @contextmanager
    def on_any_port(self, handler: Handler, loop: asyncio.AbstractEventLoop) -> Iterator[int]:
        """Serves a port that no other running command was given, and yields its number."""
        try:
            listener = self._idle.pop()
        except IndexError:
            listener = self._listen(0, loop)
        listener.handlers.append(handler)
        try:
            yield listener.port
        finally:
            listener.handlers.clear()
            listener.drop_connections()
            self._idle.append(listener)

    @contextmanager
    def on_port(self, port: int, handler: Handler, loop: asyncio.AbstractEventLoop) -> Iterator[None]:
        """Serves a given port, which running commands share. Raises `OSError` if it cannot be bound."""
        with self._lock:
            listener = self._by_port[port] = self._by_port.get(port) or self._listen(port, loop)
            listener.handlers.append(handler)
        try:
            yield
        finally:
            with self._lock:
                listener.handlers.remove(handler)
                if not listener.handlers:
                    self._by_port.pop(port).close()

    def close(self) -> None:
        """Closes the idle sockets. Call it when no command runs, before the session's network goes."""
        while self._idle:
            self._idle.pop().close()

    def _listen(self, port: int, loop: asyncio.AbstractEventLoop) -> _Listener:
        with ExitStack() as on_failure:
            listening = on_failure.enter_context(self.open_socket(socket.AF_INET))
            listening.setsockopt(socket.SOL_SOCKET, socket.SO_REUSEADDR, 1)
            listening.bind(("127.0.0.1", port))
            listening.listen(_BACKLOG)
            listening.setblocking(False)
            on_failure.pop_all()
        return _Listener(listening, loop)
