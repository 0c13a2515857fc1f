"""Runs a program, such as a hook, with data on stdin, and collects stdout and stderr separately."""

import asyncio
import os
import tempfile
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from functools import partial
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_server.processes.capture import Capture
from harness_server.processes.process import Child, Process, Program, spawn
from harness_server.processes.reaper import Reaper
from harness_server.processes.resources.limits import ResourceLimits
from harness_server.processes.sandbox import SessionSandbox
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor

_CHUNK = 1 << 16


class PipedResult(Struct, frozen=True):
    # The exit status, or None after a timeout.
    status: int | None
    # Raw output up to the limit. `cut` is set if there was more.
    stdout: bytes
    cut: bool
    # Error output, shortened and redacted.
    stderr: str
    # Why it was killed, if it went over a resource limit.
    exceeded: str | None = None


class PipedRunner(Struct, frozen=True):
    reaper: Reaper
    # A private folder for temporary files.
    temp: Path
    redactor: Redactor
    sandbox_config: SandboxConfig | None = None
    limits: ResourceLimits | None = None

    async def run(self, program: Program, data: bytes, seconds: float, limit: int) -> PipedResult:
        """Runs `program` with `data` on stdin, then stops all it started. Raises `OSError` if it can't."""
        self.temp.mkdir(0o700, parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=self.temp, ignore_cleanup_errors=True) as name:
            folder, stdout = Path(name), bytearray()
            errors = Capture(folder / "errors", self.redactor)
            with _collecting(folder / "out", stdout, limit + 1):
                process = Process(partial(self._spawn, program, folder, data), errors, self.limits)
                try:
                    with suppress(TimeoutError):
                        await asyncio.wait_for(process.exited.wait(), seconds)
                    status = process.status if process.exited.is_set() else None
                finally:
                    await process.stop()
        if process.start_error:
            raise OSError(str(process.start_error))
        return PipedResult(
            status, bytes(stdout[:limit]), len(stdout) > limit, errors.take_live(), process.exceeded
        )

    @contextmanager
    def _spawn(self, program: Program, folder: Path, data: bytes, errors: int) -> Iterator[Child]:
        (folder / "in").write_bytes(data)
        with ExitStack() as stack:
            with open(folder / "in", "rb") as stdin, open(folder / "out", "wb") as stdout:
                program = replace(program, stdin=stdin.fileno(), stdout=stdout.fileno())
                if self.sandbox_config:
                    # Not the session's sandbox, where a command could stop a hook or answer for it.
                    start = SessionSandbox(self.reaper).spawn(self.sandbox_config, program, errors)
                else:
                    start = spawn(self.reaper, program, errors)
                child = stack.enter_context(start)
            yield child


@contextmanager
def _collecting(path: Path, kept: bytearray, limit: int) -> Iterator[None]:
    os.mkfifo(path, 0o600)
    # The FIFO is opened for writing too, so that `open` does not block and reads never see EOF.
    pipe, loop = os.open(path, os.O_RDWR | os.O_NONBLOCK), asyncio.get_running_loop()

    def read() -> bool:
        try:
            kept.extend(os.read(pipe, _CHUNK)[: limit - len(kept)])
        except BlockingIOError:
            return False
        return len(kept) < limit

    loop.add_reader(pipe, read)
    try:
        yield
        while read():
            pass
    finally:
        loop.remove_reader(pipe)
        os.close(pipe)
