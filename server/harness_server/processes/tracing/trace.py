"""The daemon's side of a session's write trace: it starts the tracer, and reads what that has recorded."""

import atexit
import fcntl
import os
import socket
import sys
import threading
from collections import Counter
from collections.abc import Callable, Collection, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec
import structlog

from harness_server.processes.fork_server import ForkServer
from harness_server.processes.tracing import messages, segments
from harness_server.processes.tracing.reading import TracedChanges, read_segment, read_segments
from harness_server.workspace.checkpoints import Checkpoints, FileChange
from harness_server.workspace.checkpoints.classify import own_git_folder

log = structlog.get_logger()

_tracers = ForkServer([sys.executable, "-P", "-m", "harness_server.processes.tracing"])
atexit.register(_tracers.close)


class WriteTrace:
    """Thread-safe. `attach`, `read` and `release` block, and the first two raise `OSError`."""

    def __init__(
        self, checkpoints: Checkpoints, session_id: str, root: Path, logged_through: Callable[[], int]
    ) -> None:
        """`logged_through` returns the number of the last segment that is in the session's log."""
        self._checkpoints, self._root, self._logged_through = checkpoints, root, logged_through
        self._folder = str(checkpoints.traces / session_id)
        self._lock = threading.Lock()
        self._channel: socket.socket | None = None
        self._live: Counter[str] = Counter()
        # What each running command has written.
        self._written: dict[str, set[str]] = {}
        # The paths that the last `read` found written, even if they came out the same.
        self.touched: set[str] = set()
        # The last segment that exists. None if the tracer, perhaps an earlier daemon's, may have made more.
        self._last: int | None = None

    @property
    def has_news(self) -> bool:
        return self._last is None or self._last > self._logged_through()

    @property
    def is_active(self) -> bool:
        return self._channel is not None

    def writers_of(self, paths: Collection[str]) -> list[str]:
        """Returns the running commands that have written any of `paths`, as of the last `read`."""
        return [name for name, written in self._written.copy().items() if not written.isdisjoint(paths)]

    def unlogged(self) -> tuple[list[FileChange], set[str]]:
        """Returns the changes not yet in the log, and the paths still being written. It changes nothing."""
        found, unfinished = TracedChanges(), set[str]()
        for number in segments.numbers(self._folder) if self.has_news else ():
            if number > self._logged_through():
                unfinished.update(read_segment(f"{self._folder}/{number}", found))
        return found.changes, unfinished

    @contextmanager
    def attach(self, command: str, listener: int) -> Iterator[None]:
        """Has the tracer serve a command's seccomp listener. Keep the context open while the command runs."""
        with self._lock:
            self._last, message = None, messages.Attach(command, self._checkpoints.max_bytes)
            if self._ask(message, listener) is None:
                self._start()
                if self._ask(message, listener) is None:
                    raise OSError("its writes cannot be traced for undo; `harness daemon log` has the reason")
            self._live[command] += 1
        try:
            yield
        finally:
            with self._lock:
                self._live -= Counter([command])
                if command not in self._live:
                    self._written.pop(command, None)

    def read(self, whole: bool) -> TracedChanges:
        """Returns the changes that are not in the log. With `whole`, also those to files still open."""
        with self._lock:
            logged = self._logged_through()
            if (open_segment := self._ask(messages.Rotate(frozenset(self._live), whole))) is None:
                self._wait_for_exit()
            new = [each for each in segments.numbers(self._folder) if each > logged]
            new = [each for each in new if open_segment is None or each < open_segment]
            found = read_segments(self._folder, new, self._checkpoints, self._root)
            if not (found.changes or found.not_saved):
                logged, found.segment = max(logged, found.segment), 0
            self.touched = found.touched
            self._last = None if self._live else found.segment
            for command in self._live.keys() & found.written.keys():
                self._written[command] = self._written.get(command, set()) | found.written[command]
            segments.delete_through(self._folder, logged)
            return found

    def release(self) -> None:
        """Lets the tracer exit once no job is left, and deletes the segments that are in the log."""
        with self._lock:
            self._ask(messages.Release())
            segments.delete_through(self._folder, self._logged_through())
            if not self._live:
                self._disconnect()

    def _start(self) -> None:
        os.makedirs(self._folder, 0o700, exist_ok=True)
        objects, own = str(self._checkpoints.objects), own_git_folder(self._root)
        self._channel = _tracers.fork(socket.SOCK_SEQPACKET)
        self._ask(messages.Start(self._folder, objects, str(self._root), own, self._logged_through()))

    def _ask(self, message: messages.Message, *descriptors: int) -> int | None:
        """Sends a message and returns the answer, or None if there is no tracer."""
        if self._channel:
            with suppress(OSError):
                with suppress(BrokenPipeError):
                    socket.send_fds(self._channel, [msgspec.msgpack.encode(message)], descriptors)
                if (answer := self._channel.recv(messages.MAX_BYTES)).isdigit():
                    return int(answer)
                if answer:
                    log.error("tracer failed", exception=answer.decode())
            self._disconnect()
        return None

    def _disconnect(self) -> None:
        if self._channel:
            self._channel.close()
        self._channel = None

    def _wait_for_exit(self) -> None:
        """Waits for a tracer that has lost its daemon. It exits once its commands have died too."""
        with suppress(FileNotFoundError):
            lock = os.open(self._folder, os.O_RDONLY)
            try:
                fcntl.flock(lock, fcntl.LOCK_EX)
            finally:
                os.close(lock)
