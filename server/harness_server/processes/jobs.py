"""Manages a session's shell commands: the foreground one, background jobs and leftover processes."""

import asyncio
import shutil
from collections.abc import Callable, Collection, Mapping
from contextlib import AbstractContextManager, suppress
from functools import cache, partial
from pathlib import Path
from urllib.parse import quote

from msgspec import Struct

from harness_server.processes import capture
from harness_server.processes.job_table import Job, JobTable
from harness_server.processes.network.proxy import CommandProxy
from harness_server.processes.process import Child, Process, Program, Trace, spawn
from harness_server.processes.reaper import Reaper
from harness_server.processes.resources.limits import ResourceLimits
from harness_server.processes.sandbox import SessionSandbox, probe, read_only_env
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor

# Nobody can type into a command, so editors, pagers and prompts must fail or return at once.
_NON_INTERACTIVE_ENV = {
    "EDITOR": "false",
    "VISUAL": "false",
    "GIT_EDITOR": "true",
    "GIT_SEQUENCE_EDITOR": "true",
    "GIT_TERMINAL_PROMPT": "0",
    "PAGER": "cat",
    "GIT_PAGER": "cat",
    "MANPAGER": "cat",
    # Not NO_COLOR, about which Node warns wherever a test runner sets FORCE_COLOR.
    "TERM": "dumb",
    "PYTHONUNBUFFERED": "1",
}
# The command is not in the shell's arguments, where `pgrep -f` and `pkill -f` would match it.
_RUN_COMMAND = 'eval "unset HARNESS_COMMAND; $HARNESS_COMMAND"'
_WAIT = "read -r _ || exit; exec </dev/null; "
_LIVE_SECONDS = 0.1
# After this many characters, live output is throttled to one short sample a second.
_LIVE_BUDGET = 200_000
_LIVE_SAMPLE = 500


class CommandSpec(Struct, frozen=True):
    call_id: str
    command: str
    cwd: Path
    env: Mapping[str, str]
    redactor: Redactor
    sandbox_config: SandboxConfig | None = None
    # Whether it may print git's history, whose secret files must then be read before its output is redacted.
    reads_history: bool = False
    proxy: CommandProxy | None = None
    # None for the default limits.
    limits: ResourceLimits | None = None
    trace: Trace | None = None
    # Whether to remove the warnings that the sandbox causes from its output.
    denoise: bool = False


class ShellManager:
    """Starts a session's commands and tracks its jobs. Only `partial_output` is thread-safe."""

    def __init__(
        self,
        reaper: Reaper,
        spill: Path,
        sandbox: SessionSandbox | None = None,
        table: JobTable | None = None,
        session_id: str = "",
    ) -> None:
        self._reaper = reaper
        # Shared with the session's parent or subagents.
        self.sandbox = sandbox or SessionSandbox(reaper)
        # It has namespaces of its own, so that its commands cannot reach the jobs in the other.
        self._read_only_sandbox = SessionSandbox(reaper)
        self.table = table or JobTable()
        self._session_id = session_id
        self._spill = spill

    @property
    def jobs(self) -> dict[int, Job]:
        return self.table.of(self._session_id)

    @property
    def busy(self) -> bool:
        return any(job.running for job in self.jobs.values())

    def hold_sandbox(self) -> None:
        """Keeps the sandbox up between commands, as a turn does. A job keeps it up by itself."""
        self.sandbox.hold(self)
        self._read_only_sandbox.hold(self)

    async def release_sandbox(self) -> None:
        await self.sandbox.release(self)
        await self._read_only_sandbox.release(self)

    def start(self, spec: CommandSpec) -> Process:
        """Starts a command. The caller must wait for it to end, stop it, or pass it to `add_job`."""
        output = capture.Capture(
            self._spill_file(spec.call_id), spec.redactor, spec.reads_history, denoise=spec.denoise
        )
        return Process(partial(self._spawn, spec), output, spec.limits)

    def add_job(self, spec: CommandSpec, process: Process) -> Job:
        """Registers a process as a background job, so that it can outlive its tool call."""
        self.table.last_number += 1
        config, number = spec.sandbox_config, self.table.last_number
        network = self.sandbox if config and not config.settings.network and not probe.MACOS else None
        job = Job(number, self._session_id, spec.call_id, spec.command, process, config, network, spec.proxy)
        self.table.add(job)
        if spec.proxy:
            spec.proxy.gate.withdraw_on(process.all_exited)
        return job

    async def stop_jobs(self, call_ids: Collection[str] | None = None, reason: str = "") -> None:
        """Stops the jobs that these tool calls started, or every job if `call_ids` is None."""
        chosen = [job for job in self.jobs.values() if call_ids is None or job.call_id in call_ids]
        await asyncio.gather(*(job.stop(reason) for job in chosen))

    def partial_output(self, call_id: str) -> str:
        """Reads from disk what a call's command has printed so far, even under an earlier daemon."""
        return capture.read_spill(self._spill_file(call_id))

    def _spawn(self, spec: CommandSpec, output: int) -> AbstractContextManager[Child]:
        config, env = spec.sandbox_config, spec.env
        if config and config.read_only:
            env = read_only_env.variables(env, spec.command, spec.redactor)
        env = {**env, **_NON_INTERACTIVE_ENV, "HARNESS_COMMAND": spec.command}
        waiting = [_shell(), "-c", _WAIT + _RUN_COMMAND]
        program = Program(
            [_shell(), "-c", _RUN_COMMAND], spec.cwd, env, waiting_argv=waiting, trace=spec.trace
        )
        if config:
            sandbox = self._read_only_sandbox if config.read_only else self.sandbox
            return sandbox.spawn(config, program, output, spec.proxy)
        return spawn(self._reaper, program, output)

    def _spill_file(self, call_id: str) -> Path:
        return self._spill / f"{quote(call_id, safe='')}.log"


async def stream_output(
    process: Process,
    until: asyncio.Event,
    seconds: float,
    emit: Callable[[str], None],
    proxy: CommandProxy | None = None,
) -> bool:
    """Sends throttled live output to `emit` until the event `until` is set. Returns False on timeout.

    The time that `proxy` spends waiting for a person's answer does not count.
    """
    clock = proxy.gate.clock if proxy else asyncio.get_running_loop().time
    deadline = clock() + seconds
    sent = 0
    while True:
        flooding = sent > _LIVE_BUDGET
        with suppress(TimeoutError):
            async with asyncio.timeout(min(deadline - clock(), 1 if flooding else _LIVE_SECONDS)):
                await until.wait()
        if text := process.output.take_live():
            sent += len(text)
            emit(f"\n[...]\n{text[-_LIVE_SAMPLE:]}" if flooding and len(text) > _LIVE_SAMPLE else text)
        if until.is_set() or clock() >= deadline:
            return until.is_set()


@cache
def _shell() -> str:
    # Models write bash, whatever the user's own shell is.
    return shutil.which("bash") or "/bin/sh"
