"""A helper process that forks once for each request. It starts on first use, and exits with the daemon."""

import socket
import subprocess
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack, suppress


class ForkServer:
    """Thread-safe. The program reads sockets from its stdin, and gives each to a fork of its own."""

    def __init__(self, argv: Sequence[str], on_start: Callable[[int], object] = int) -> None:
        self._argv, self._on_start = argv, on_start
        self._lock = threading.Lock()
        self._running: tuple[subprocess.Popen[bytes], socket.socket] | None = None

    def fork(self, kind: socket.SocketKind = socket.SOCK_STREAM) -> socket.socket:
        """Returns the channel to a new fork. Blocks; raises `OSError`."""
        ours, theirs = socket.socketpair(type=kind)
        with self._lock, theirs, ExitStack() as on_failure:
            on_failure.enter_context(ours)
            socket.send_fds(self._control(), [b"."], [theirs.fileno()])
            on_failure.pop_all()
        return ours

    def close(self) -> None:
        if self._running:
            (process, control), self._running = self._running, None
            control.close()
            with suppress(subprocess.TimeoutExpired):
                process.wait(1)

    def _control(self) -> socket.socket:
        if self._running and self._running[0].poll() is not None:
            self.close()
        if not self._running:
            ours, theirs = socket.socketpair(type=socket.SOCK_SEQPACKET)
            with theirs:
                # The client that starts a daemon waits until nothing has that daemon's streams open.
                quiet = subprocess.DEVNULL
                process = subprocess.Popen(
                    self._argv,
                    cwd="/",
                    stdin=theirs.fileno(),
                    stdout=quiet,
                    stderr=quiet,
                    start_new_session=True,
                )
            self._on_start(process.pid)
            self._running = process, ours
        return self._running[1]
