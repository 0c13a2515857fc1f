"""Supervises one command, from its start until the last process that it started has ended."""

import asyncio
import os
import select
import signal
import subprocess
import threading
import time
from collections.abc import Callable, Mapping, Sequence
from contextlib import AbstractContextManager, ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from harness_server.processes import process_tree
from harness_server.processes.capture import Capture
from harness_server.processes.reaper import Reaper

_TICK = 0.05
_DRAIN_SECONDS = 0.2
_GRACE_SECONDS = 1.5
_LEFTOVER_CHECK_SECONDS = 0.5
_CHUNK = 1 << 16
_FLOOD_BYTES = 1 << 12
_GIL_YIELD_SECONDS = 0.00005
_SETUP_SECONDS = 20
# Sandbox setup is retried, because it fails if a path to be mounted over has just been deleted.
_SETUP_ATTEMPTS = 3

# A command prefix that writes a NUL, to show that the sandbox is set up, and then runs its arguments.
READY_SIGNAL = ("/bin/sh", "-c", r'printf "\000" && exec "$@"', "sh")


class Program(Struct, frozen=True):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    # Whether `argv` includes `READY_SIGNAL`. If so, the command has not run until the NUL arrives.
    signals_ready: bool = False


# Builds the program in the command's thread. Its context stays open until the last process has ended.
Prepare = Callable[[], AbstractContextManager[Program]]


class Process:
    """A running command, started on construction. Use it from the event loop.

    A dedicated thread spawns, reads and signals, so that endless output costs the loop nothing and no
    cancellation can leave a command half started or half stopped.
    """

    def __init__(self, reaper: Reaper, prepare: Prepare, output: Capture) -> None:
        self.output = output
        # The shell's exit status, or the negated number of the signal that killed it.
        self.status: int | None = None
        self.start_error: Exception | None = None
        # Set when the shell has ended, and what it printed is in `output`.
        self.exited = asyncio.Event()
        # Set when everything that the shell left running has ended too.
        self.all_exited = asyncio.Event()
        # Wall-clock times, comparable with file timestamps.
        self.began, self.ended = time.time(), float("inf")
        self._reaper = reaper
        self._loop = asyncio.get_running_loop()
        self._stopping = threading.Event()
        self._at_eof = False
        self._poller = select.poll()
        threading.Thread(target=self._run, args=(prepare,), name="command", daemon=True).start()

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

    def _run(self, prepare: Prepare) -> None:
        try:
            child, stack = self._start(prepare)
        except Exception as error:
            self.start_error, self.ended = error, self.began
            self._set_events(self.exited, self.all_exited)
            return
        with open(self._pipe, "rb", buffering=0) as pipe:
            try:
                with stack:
                    self._supervise(child)
                self._reaper.release(child.pid)
                self.output.close()
            finally:
                self.ended = time.time()
                self._set_events(self.exited, self.all_exited)
            # A program that detached itself may still hold the pipe, and closing it would kill that program.
            while pipe.read(_CHUNK):
                time.sleep(_TICK)

    def _start(self, prepare: Prepare) -> tuple[subprocess.Popen[bytes], ExitStack]:
        for _ in range(_SETUP_ATTEMPTS):
            with ExitStack() as stack:
                program = stack.enter_context(prepare())
                child = self._spawn(program)
                error_output = self._wait_until_ready() if program.signals_ready else None
                if error_output is None:
                    return child, stack.pop_all()
                process_tree.send(child.pid, signal.SIGKILL)
                child.wait()
                self._reaper.release(child.pid)
                self._poller.unregister(self._pipe)
                os.close(self._pipe)
            if not error_output:
                break
        raise OSError(f"the sandbox was not set up ({error_output or 'it gave no answer'})")

    def _wait_until_ready(self) -> str | None:
        """Waits for the sandbox's ready signal. Returns None on success, or else the error output."""
        error_output = b""
        while self._poller.poll(_SETUP_SECONDS * 1000) and (byte := os.read(self._pipe, 1)):
            if byte == b"\0":
                return None
            error_output += byte
        return error_output.decode(errors="replace").strip()

    def _spawn(self, program: Program) -> subprocess.Popen[bytes]:
        self._pipe, writing = os.pipe()
        self._poller.register(self._pipe, select.POLLIN)
        try:
            return self._reaper.spawn(program.argv, program.cwd, program.env, writing)
        except BaseException:
            os.close(self._pipe)
            raise
        finally:
            os.close(writing)

    def _supervise(self, child: subprocess.Popen[bytes]) -> None:
        def all_ended() -> bool:
            return child.poll() is not None and not process_tree.is_alive(child.pid)

        def killed() -> bool:
            # SIGKILL is resent at each check, since a process may fork while the others are looked up.
            process_tree.send(child.pid, signal.SIGKILL)
            return all_ended()

        self._pump_until(lambda: self.stopped or child.poll() is not None)
        if not self.stopped:
            self._drain()
            while not self.stopped and process_tree.is_alive(child.pid, count_dying=False):
                self.status = child.returncode
                self._set_events(self.exited)
                self._pump_until(lambda: self.stopped, _LEFTOVER_CHECK_SECONDS)
        if self.stopped:
            process_tree.send(child.pid, signal.SIGTERM)
            # A suspended process acts on SIGTERM only once it runs again.
            process_tree.send(child.pid, signal.SIGCONT)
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
