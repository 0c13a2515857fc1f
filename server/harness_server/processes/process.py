"""Supervises one command, from its start until the last process that it started has ended."""

import asyncio
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager, suppress
from pathlib import Path
from typing import Protocol

from msgspec import Struct

from harness_server.processes import process_tree
from harness_server.processes.capture import Capture
from harness_server.processes.reaper import Reaper
from harness_server.processes.resources import machine
from harness_server.processes.resources.limits import ResourceLimits
from harness_server.processes.resources.monitor import ResourceMonitor

_TICK = 0.05
_DRAIN_SECONDS = 0.2
_GRACE_SECONDS = 1.5
# A runaway's processes may be thousands, and still multiplying.
_RUNAWAY_SECONDS = 30
_LEFTOVER_CHECK_SECONDS = 0.5
_CHUNK = 1 << 16
_FLOOD_BYTES = 1 << 12
_GIL_YIELD_SECONDS = 0.00005

Trace = Callable[[int], AbstractContextManager[object]]


class Program(Struct, frozen=True):
    """What to run. `argv` starts with a full path."""

    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    # Descriptors. By default there is no input, and stdout goes to the same pipe as stderr.
    stdin: int | None = None
    stdout: int | None = None
    # Another `argv` for it, which first waits for a line of input, and does nothing if none comes.
    waiting_argv: Sequence[str] | None = None
    # In the sandbox: takes the program's seccomp listener, to trace its writes for as long as it runs.
    trace: Trace | None = None
    # Outside the sandbox: if the daemon dies, it is ended as by Ctrl-C, with time to clean up.
    interrupt: bool = False


class Child(Protocol):
    """A started program, with all the processes that it starts in turn."""

    # The /proc in which `pids` are valid.
    proc: Path

    def poll(self, seconds: float = 0) -> int | None:
        """The program's exit status, or a signal's negated number. None if it outlasts `seconds`."""

    def is_alive(self) -> bool: ...

    def pids(self) -> set[int]: ...

    def send(self, number: signal.Signals) -> None: ...


# Starts a program, given its output pipe. The context stays open until the last process has ended.
Spawn = Callable[[int], AbstractContextManager[Child]]


class _PlainChild:
    def __init__(self, popen: subprocess.Popen[bytes]) -> None:
        self._popen, self.proc = popen, process_tree.PROC

    def poll(self, seconds: float = 0) -> int | None:
        with suppress(subprocess.TimeoutExpired):
            return self._popen.wait(seconds) if seconds else self._popen.poll()
        return None

    def is_alive(self) -> bool:
        return process_tree.is_alive(self._popen.pid)

    def pids(self) -> set[int]:
        return process_tree.members(self._popen.pid)

    def send(self, number: signal.Signals) -> None:
        process_tree.send(self._popen.pid, number)


@contextmanager
def spawn(reaper: Reaper, program: Program, output: int) -> Iterator[Child]:
    """Starts a program outside any sandbox."""
    popen = reaper.spawn(
        program.argv, program.cwd, program.env, output, program.stdin, program.stdout, program.interrupt
    )
    machine.spare_daemon(popen.pid)
    yield _PlainChild(popen)
    reaper.release(popen.pid)


class Process:
    """A running command, started on construction. Use it from the event loop.

    A dedicated thread spawns, reads and signals, so that endless output costs the loop nothing and no
    cancellation can leave a command half started or half stopped.
    """

    def __init__(self, start: Spawn, output: Capture, limits: ResourceLimits | None = None) -> None:
        self.output, self._limits = output, limits
        # Why the command was killed, if it went over a resource limit.
        self.exceeded: str | None = None
        # The shell's exit status, or the negated number of the signal that killed it.
        self.status: int | None = None
        self.start_error: Exception | None = None
        # Set when the shell has started, or has failed to.
        self.started = asyncio.Event()
        # Set when the shell has ended, and what it printed is in `output`.
        self.exited = asyncio.Event()
        # Set when everything that the shell left running has ended too.
        self.all_exited = asyncio.Event()
        # Whether some of its processes ran on after the shell, so that `status` is not theirs.
        self.outlived_shell = False
        # Wall-clock times, comparable with file timestamps.
        self.began, self.ended = time.time(), float("inf")
        # Set while any of the command's processes runs.
        self.child: Child | None = None
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._at_eof = False
        self._poller = select.poll()
        threading.Thread(target=self._run, args=(start,), name="command", daemon=True).start()

    @property
    def stopped(self) -> bool:
        return self._stopping.is_set()

    async def stop(self) -> None:
        """Stops the command with SIGTERM, then SIGKILL. A cancellation is deferred until it has ended."""
        if not self.all_exited.is_set():
            self._stopping.set()
        cancelled = None
        while not self.all_exited.is_set():
            try:
                await self.all_exited.wait()
            except asyncio.CancelledError as error:
                cancelled = error
        if cancelled:
            raise cancelled

    def _run(self, start: Spawn) -> None:
        with ExitStack() as pipes, ExitStack() as stack:
            try:
                self._pipe, writing = os.pipe()
                pipes.callback(os.close, self._pipe)
                with open(writing, "wb", buffering=0):
                    self.child = child = stack.enter_context(start(writing))
            except Exception as error:
                self.start_error, self.ended = error, self.began
                self._set_events(self.started, self.exited, self.all_exited)
                return
            self._set_events(self.started)
            try:
                self._poller.register(self._pipe, select.POLLIN)
                with stack:
                    monitor = ResourceMonitor(self._limits, child.proc, child.pids)
                    self._supervise(child, stack.enter_context(closing(monitor)))
                self.output.close()
            finally:
                self.ended, self.child = time.time(), None
                self._set_events(self.exited, self.all_exited)
            # A program that detached itself may still hold the pipe, and closing it would kill that program.
            while os.read(self._pipe, _CHUNK):
                time.sleep(_TICK)

    def _supervise(self, child: Child, monitor: ResourceMonitor) -> None:
        def must_end() -> bool:
            self.exceeded = self.exceeded or monitor.exceeded()
            return self.stopped or bool(self.exceeded)

        def all_ended() -> bool:
            return child.poll() is not None and not child.is_alive()

        def killed() -> bool:
            # SIGKILL is resent at each check, since a process may fork while the others are looked up.
            child.send(signal.SIGKILL)
            return all_ended()

        self._pump_until(lambda: child.poll() is not None or must_end())
        if not (self.stopped or self.exceeded):
            self._drain()
            # What the command has just killed needs a moment to go, and is no job.
            gone = self._at_eof and self._pump_until(lambda: not child.is_alive(), _DRAIN_SECONDS)
            while not (gone or self.stopped or self.exceeded) and child.is_alive():
                self.status, self.outlived_shell = child.poll(), True
                self._set_events(self.exited)
                self._pump_until(must_end, _LEFTOVER_CHECK_SECONDS)
        if self.exceeded:
            self._pump_until(killed, _RUNAWAY_SECONDS)
        elif self.stopped:
            child.send(signal.SIGTERM)
            # A suspended process acts on SIGTERM only once it runs again.
            child.send(signal.SIGCONT)
            if not self._pump_until(all_ended, _GRACE_SECONDS):
                self._pump_until(killed, _GRACE_SECONDS)
        self._drain()
        self.status = child.poll()

    def _drain(self) -> None:
        # The first read has no deadline, so a busy machine cannot lose what is already in the pipe.
        self._pump(0)
        self._pump_until(lambda: self._at_eof, _DRAIN_SECONDS)
        self.output.flush()

    def _pump_until(self, condition: Callable[[], bool], seconds: float = float("inf")) -> bool:
        deadline = time.monotonic() + seconds
        # The pipe closes just before the exit is visible, so polling starts fast and backs off.
        pause = 0.00005
        while not condition():
            if time.monotonic() >= deadline:
                return False
            if self._at_eof:
                pause = min(pause * 2, _TICK)
            self._pump(pause if self._at_eof else _TICK)
        return True

    def _pump(self, seconds: float) -> None:
        data = b""
        if self._at_eof:
            time.sleep(seconds)
        elif self._poller.poll(seconds * 1000):
            data = os.read(self._pipe, _CHUNK)
            self._at_eof = not data
        self.output.feed(data)
        if len(data) >= _FLOOD_BYTES:
            # Yield the GIL. Otherwise the next read returns at once and retakes it before a waiting thread
            # wakes, which starves other sessions.
            time.sleep(_GIL_YIELD_SECONDS)

    def _set_events(self, *events: asyncio.Event) -> None:
        def set_all() -> None:
            for event in events:
                event.set()

        # The loop is already closed if the daemon is shutting down.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(set_all)
