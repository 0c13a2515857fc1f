"""The daemon's side of `launcher_main.py`, which starts programs and opens sockets inside namespaces.

Everything here blocks, and raises `OSError`.
"""

import atexit
import marshal
import os
import select
import signal
import socket
import struct
import sys
import threading
from collections.abc import Callable, Sequence
from contextlib import ExitStack
from pathlib import Path
from typing import Any

from harness_server.processes.fork_server import ForkServer
from harness_server.processes.process import Program
from harness_server.processes.resources import machine
from harness_server.processes.tracing.syscalls import seccomp_filter

_ANSWER = struct.Struct("i")


class Launched:
    """A program that the launcher has started. Close it once the program has ended."""

    def __init__(self, channel: socket.socket, mark: int) -> None:
        self._channel = channel
        self._status: int | None = None
        self._poller = select.poll()
        self._poller.register(channel, select.POLLIN)
        # The UTS namespace of the program and its descendants. It stays open so that its id is not reused.
        self.mark = mark
        self.resources = ExitStack()

    def poll(self, seconds: float = 0) -> int | None:
        """The exit status, or the negated number of the fatal signal. None while the program runs."""
        if self._status is None and self._poller.poll(seconds * 1000):
            answer = self._channel.recv(_ANSWER.size)
            self._status = _ANSWER.unpack(answer)[0] if answer else -signal.SIGKILL
        return self._status

    def close(self) -> None:
        self.resources.close()
        self._channel.close()
        os.close(self.mark)


class Launcher:
    """A thread-safe client. It starts the launcher on first use, and that exits with this process."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        argv = [sys.executable, "-I", "-S", str(Path(__file__).with_name("launcher_main.py"))]
        # Every program that it starts inherits its priority for being killed when memory runs out.
        self._server = ForkServer(argv, machine.spare_daemon)
        # The channel to a fork that waits for a request.
        self._spare: socket.socket | None = None

    def prefork(self) -> None:
        """Has the launcher fork now, so that the next request need not wait for that."""
        with self._lock:
            self._spare = self._spare or self._server.fork()

    def drop_spare(self) -> None:
        with self._lock:
            if self._spare:
                self._spare.close()
            self._spare = None

    def launch(
        self, program: Program, output: int, join: Sequence[int], enter: Sequence[int], *, confined: bool
    ) -> Callable[[], Launched]:
        """Starts a program in the namespaces `join` and then `enter`, which begins with a mount namespace.

        If `confined`, the program has no capabilities and can gain none. The caller must call the result,
        which waits until the program has started.
        """
        with open(os.devnull, "rb") as nothing:
            stdin = nothing.fileno() if program.stdin is None else program.stdin
            stdio = stdin, output if program.stdout is None else program.stdout, output
            numbers = list(range(3, 3 + len(join) + len(enter)))
            request = {
                "join": numbers[: len(join)],
                "enter": numbers[len(join) :],
                "argv": list(program.argv),
                "cwd": str(program.cwd),
                "env": dict(program.env),
                "confined": confined,
                "filter": seccomp_filter(os.uname().machine) if program.trace else None,
            }
            channel = self._send(request, [*stdio, *join, *enter])

        def started() -> Launched:
            mark, *listeners = _receive(channel, 2)
            launched = Launched(channel, mark)
            try:
                if program.trace:
                    launched.resources.enter_context(program.trace(listeners[0]))
            except OSError:
                # With no listener, each of the program's writes fails.
                launched.close()
                raise
            finally:
                for listener in listeners:
                    os.close(listener)
            return launched

        return started

    def open_sockets(
        self, join: Sequence[int], family: socket.AddressFamily, count: int
    ) -> list[socket.socket]:
        """Returns new TCP sockets that belong to the network namespace in `join`."""
        request = {"join": list(range(len(join))), "family": int(family), "count": count}
        with self._send(request, join) as channel:
            return [socket.socket(fileno=descriptor) for descriptor in _receive(channel, count)]

    def mount_overlay(self, join: Sequence[int], target: Path, options: str) -> None:
        """Mounts an overlay in the namespaces `join`. Paths in `options` start from the target's parent."""
        os.close(self._call(join, target=str(target), options=options))

    def remount(self, join: Sequence[int], target: Path) -> None:
        """Remounts `target` in the namespaces `join`, so that the kernel forgets its cached names."""
        os.close(self._call(join, target=str(target), remount=True))

    def copy_mount(self, source: Sequence[int], join: Sequence[int], target: Path) -> None:
        """Gives the namespaces `join` the mount that the namespaces `source` have at `target`."""
        tree = self._call(source, clone=str(target))
        try:
            os.close(self._call(join, tree, target=str(target)))
        finally:
            os.close(tree)

    def _call(self, join: Sequence[int], *descriptors: int, **request: str | int) -> int:
        joined = {"join": list(range(len(join))), **request}
        with self._send(joined, [*join, *descriptors]) as channel:
            return _receive(channel)[0]

    def _send(self, request: dict[str, Any], descriptors: Sequence[int]) -> socket.socket:
        with self._lock:
            ours, self._spare = self._spare or self._server.fork(), None
        with ExitStack() as on_failure:
            on_failure.enter_context(ours)
            socket.send_fds(ours, [b"."], descriptors)
            ours.sendall(marshal.dumps(request))
            ours.shutdown(socket.SHUT_WR)
            on_failure.pop_all()
        return ours

    def close(self) -> None:
        self._server.close()


def _receive(channel: socket.socket, count: int = 1) -> list[int]:
    """Returns the descriptors in a request's first answer. If that is an error, it closes the channel."""
    with ExitStack() as on_failure:
        on_failure.enter_context(channel)
        # `socket.recv_fds` ignores its flags, which would leave the descriptor inheritable.
        room = socket.CMSG_SPACE(_ANSWER.size * count)
        answer, extra, _, _ = channel.recvmsg(_ANSWER.size, room, socket.MSG_CMSG_CLOEXEC)
        if not answer:
            raise OSError("the sandbox's launcher gave no answer")
        if errno := _ANSWER.unpack(answer)[0]:
            raise OSError(errno, os.strerror(errno))
        on_failure.pop_all()
    return [descriptor for (descriptor,) in _ANSWER.iter_unpack(extra[0][2])]


launcher = Launcher()
atexit.register(launcher.close)
