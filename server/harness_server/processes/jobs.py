"""A session's commands: the one in the foreground, background jobs, and what either left running."""

import asyncio
import itertools
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, nullcontext, suppress
from functools import cache
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from harness_server.processes import capture, sandbox
from harness_server.processes.process import Process, Program
from harness_server.processes.reaper import Reaper
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor, ScanDepth

# Nobody is there to type, so whatever would wait for a person must fail or go on at once.
_NON_INTERACTIVE_ENV = {
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    "TERM": "dumb",
    "NO_COLOR": "1",
    "PYTHONUNBUFFERED": "1",
}
_LIVE_SECONDS = 0.1
# After this many characters, live output slows to a glimpse a second.
_LIVE_BUDGET = 200_000
_LIVE_SAMPLE = 500
_ENDED_JOBS_KEPT = 20
_RECENT_SECONDS = 60
# Files are stamped from a clock that advances only every few milliseconds.
_TIMESTAMP_LAG = 0.01


class CommandSpec(Struct, frozen=True):
    call_id: str
    command: str
    cwd: Path
    env: Mapping[str, str]
    redactor: Redactor
    sandbox_config: SandboxConfig | None = None
    # How far from the known secret files it may read.
    scan: ScanDepth = ScanDepth.QUICK


class Job(Struct, frozen=True):
    number: int
    call_id: str
    command: str
    process: Process
    sandbox_config: SandboxConfig | None


class ShellManager:
    """Use it from the event loop, except for `partial_output`."""

    def __init__(self, reaper: Reaper, spill: Path) -> None:
        self._reaper = reaper
        self._spill = spill
        self._numbers = itertools.count(1)
        self.jobs: dict[int, Job] = {}
        self._recent: list[Process] = []

    @property
    def busy(self) -> bool:
        return any(not job.process.all_exited.is_set() for job in self.jobs.values())

    def start(self, spec: CommandSpec) -> Process:
        """The caller must see the process end, stop it, or pass it to `add_job`."""
        output = capture.Capture(self._spill_file(spec.call_id), spec.redactor, spec.scan)
        process = Process(self._reaper, lambda: _program(spec), output)
        self._recent = [
            *(each for each in self._recent[-200:] if each.ended > process.began - _RECENT_SECONDS),
            process,
        ]
        return process

    def ran_at(self, time: float) -> bool:
        """Whether a command or job was running at a recent time on a file's stamp."""
        processes = itertools.chain(reversed(self._recent), (job.process for job in self.jobs.values()))
        return any(each.began - _TIMESTAMP_LAG <= time <= each.ended for each in processes)

    def add_job(self, spec: CommandSpec, process: Process) -> Job:
        """Lets a process outlive its call, as a job."""
        ended = [job for job in self.jobs.values() if job.process.all_exited.is_set()]
        for old in ended[:-_ENDED_JOBS_KEPT]:
            del self.jobs[old.number]
        job = Job(next(self._numbers), spec.call_id, spec.command, process, spec.sandbox_config)
        self.jobs[job.number] = job
        return job

    async def stop_jobs(self, call_ids: Collection[str] | None = None) -> None:
        """Ends what these calls left running; with None, what any call did."""
        chosen = [job for job in self.jobs.values() if call_ids is None or job.call_id in call_ids]
        await asyncio.gather(*(job.process.stop() for job in chosen))

    def partial_output(self, call_id: str) -> str:
        """What a call's command has printed so far, even under an earlier daemon. Blocks."""
        return capture.read_spill(self._spill_file(call_id))

    def _spill_file(self, call_id: str) -> Path:
        return self._spill / f"{quote(call_id, safe='')}.log"


async def stream_output(
    process: Process, until: asyncio.Event, seconds: float, emit: Callable[[str], None]
) -> bool:
    """Passes on live output, at a bounded rate, while waiting for an event. False if time ran out."""
    loop = asyncio.get_running_loop()
    deadline = loop.time() + seconds
    sent = 0
    while True:
        flooding = sent > _LIVE_BUDGET
        with suppress(TimeoutError):
            async with asyncio.timeout_at(min(deadline, loop.time() + (1 if flooding else _LIVE_SECONDS))):
                await until.wait()
        if text := process.output.take_live():
            sent += len(text)
            emit(f"\n[...]\n{text[-_LIVE_SAMPLE:]}" if flooding and len(text) > _LIVE_SAMPLE else text)
        if until.is_set() or loop.time() >= deadline:
            return until.is_set()


def _program(spec: CommandSpec) -> AbstractContextManager[Program]:
    """The one place where a command becomes a program and its arguments."""
    program = Program([_shell(), "-c", "--", spec.command], spec.cwd, {**spec.env, **_NON_INTERACTIVE_ENV})
    return sandbox.wrap(program, spec.sandbox_config) if spec.sandbox_config else nullcontext(program)


@cache
def _shell() -> str:
    # Models write bash, whatever the user's own shell is.
    return shutil.which("bash") or "/bin/sh"
