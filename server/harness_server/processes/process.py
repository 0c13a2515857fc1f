"""One command, from its start until the last process that it started has ended."""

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
# A sandbox fails to start if a path that it was to cover has just gone.
_SETUP_ATTEMPTS = 3

# Runs the rest of its arguments after writing a NUL, which shows that the sandbox around it is in place.
READY_SIGNAL = ("/bin/sh", "-c", r'printf "\000" && exec "$@"', "sh")


class Program(Struct, frozen=True):
    argv: Sequence[str]
    cwd: Path
    env: Mapping[str, str]
    # It runs under `READY_SIGNAL`, so nothing has happened until that is heard.
    signals_ready: bool = False


# Called in the command's thread. What it gives is held until the last process has ended.
Prepare = Callable[[], AbstractContextManager[Program]]


class Process:
    """Starts at once. Use it from the event loop.

    A thread of its own spawns, reads and signals, so that endless output costs the loop nothing and no
    cancellation can leave a command half started or half stopped.
    """

    def __init__(self, reaper: Reaper, prepare: Prepare, output: Capture) -> None:
        self.output = output
        # The shell's exit status; minus the number of a signal that killed it.
        self.status: int | None = None
        self.start_error: Exception | None = None
        # The shell has ended, and what it printed is in `output`.
        self.exited = asyncio.Event()
        # So has everything that it left running.
        self.all_exited = asyncio.Event()
        # By the clock that files are stamped with.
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
        """SIGTERM, then SIGKILL. A cancellation is put off until that is done."""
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
        """None once it has come; otherwise, what was said instead."""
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
            # Each time again, since a process may have forked while the others were being looked up.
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
        # The pipe closes a moment before the exit can be seen, so the first looks come quickly.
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
            # The next read would return at once, and take the interpreter's lock back before a thread
            # that waits for it has woken. Other sessions would starve.
            time.sleep(_GIL_YIELD_SECONDS)

    def _set_events(self, *events: asyncio.Event) -> None:
        def set_all() -> None:
            for event in events:
                event.set()

        # The loop is closed if the daemon is on its way out.
        with suppress(RuntimeError):
            self._loop.call_soon_threadsafe(set_all)
