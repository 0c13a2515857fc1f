"""The background jobs of a session and its subagents, with the ports that they listen on."""

import asyncio
import socket
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime

from msgspec import Struct, field

from harness_protocol import jobs as wire
from harness_server.common.text import clip
from harness_server.processes import ports
from harness_server.processes.network.proxy import CommandProxy
from harness_server.processes.process import Child, Process
from harness_server.processes.sandbox import SessionSandbox
from harness_server.processes.sandbox.config import SandboxConfig

MAX_LISTED = 100
MAX_COMMAND = 1000
_ENDED_JOBS_KEPT = 20
# A server usually listens soon after its start, so the scan for ports starts fast and backs off.
_FIRST_SCAN_SECONDS = 0.1
_SCAN_SECONDS = 1.0
_SAMPLE_SECONDS = 0.02
_IDLE_SAMPLES = 3


class Job(Struct, eq=False):
    number: int
    session_id: str
    call_id: str
    command: str
    process: Process
    sandbox_config: SandboxConfig | None
    # The sandbox whose network it is on, or None if it is on the machine's.
    network: SessionSandbox | None
    proxy: CommandProxy | None = None
    # The address to connect to, for each port that it listens on.
    ports: dict[int, str] = field(default_factory=dict)
    # Why it was stopped, if not by the model, in words that follow "stopped".
    stop_reason: str = ""

    @property
    def running(self) -> bool:
        return not self.process.all_exited.is_set()

    @property
    def exit_code(self) -> int | None:
        """None while it runs, and if it ran on after its shell, whose status is then not the job's."""
        return None if self.running or self.process.outlived_shell else self.process.status

    async def stop(self, reason: str = "") -> None:
        if self.running and not self.process.stopped:
            self.stop_reason = reason
        await self.process.stop()

    def open_socket(self, family: socket.AddressFamily) -> socket.socket:
        """Returns a TCP socket on the job's network. Blocks; raises `OSError`."""
        return self.network.open_socket(family) if self.network else socket.socket(family)


class JobTable:
    """Numbers the jobs of a session and its subagents, tracks their ports, and reports each change."""

    def __init__(self, session_id: str = "", on_change: Callable[[], None] = lambda: None) -> None:
        self._session_id = session_id
        self._on_change = on_change
        self._watchers: set[asyncio.Task[None]] = set()
        self.last_number = 0
        self.jobs: dict[int, Job] = {}

    def add(self, job: Job) -> None:
        ended = [each for each in self.of(job.session_id).values() if not each.running]
        for old in ended[:-_ENDED_JOBS_KEPT]:
            del self.jobs[old.number]
        self.jobs[job.number] = job
        watcher = asyncio.create_task(self._watch(job))
        self._watchers.add(watcher)
        watcher.add_done_callback(self._watchers.discard)
        self._on_change()

    def of(self, session_id: str) -> dict[int, Job]:
        """Returns the jobs that one session started, by number."""
        # Copied first, since other threads call this too.
        return {number: job for number, job in self.jobs.copy().items() if job.session_id == session_id}

    def visible_to(self, session_id: str) -> list[Job]:
        """Returns a session's jobs, with those of its subagents."""
        return [job for job in self.jobs.values() if session_id in (self._session_id, job.session_id)]

    def describe(self, job: Job) -> wire.Job:
        process, running = job.process, job.running
        return wire.Job(
            job.session_id,
            None if job.session_id == self._session_id else self._session_id,
            job.number,
            clip(job.command, MAX_COMMAND),
            "running" if running else "stopped" if process.stopped else "ended",
            _timestamp(process.began),
            None if running else _timestamp(process.ended),
            job.exit_code,
            [wire.JobPort(port, direct_url(job, port)) for port in job.ports if running],
        )

    async def scan_ports(self, job: Job) -> None:
        child = job.process.child
        found: dict[int, str] = {}
        if child:
            # The job may end during the scan.
            with suppress(OSError):
                found = await asyncio.to_thread(ports.listening, child)
        if job.running and found != job.ports:
            job.ports = found
            self._on_change()

    async def wait_for_start(self, job: Job, seconds: float) -> None:
        """Waits up to `seconds` for a new job to listen on a port, for as long as it is busy starting."""
        idle = 0
        await self.scan_ports(job)
        with suppress(TimeoutError, OSError):
            async with asyncio.timeout(seconds):
                while (child := job.process.child) and idle < _IDLE_SAMPLES and not job.ports:
                    await asyncio.sleep(_SAMPLE_SECONDS)
                    idle = 0 if await asyncio.to_thread(_is_busy, child) else idle + 1
                    await self.scan_ports(job)

    async def _watch(self, job: Job) -> None:
        pause = _FIRST_SCAN_SECONDS
        while job.running:
            await self.scan_ports(job)
            with suppress(TimeoutError):
                await asyncio.wait_for(job.process.all_exited.wait(), pause)
            pause = min(pause * 1.5, _SCAN_SECONDS)
        job.ports = {}
        self._on_change()


def direct_url(job: Job, port: int) -> str | None:
    """Returns the address of a job's port on this machine, or None if only the sandbox can reach it."""
    if job.network:
        return None
    host = job.ports[port]
    return f"http://[{host}]:{port}/" if ":" in host else f"http://{host}:{port}/"


def shortlist(jobs: list[wire.Job]) -> list[wire.Job]:
    """Returns as many jobs as fit a frame, oldest first. Running and recent ones are preferred."""
    kept = sorted(jobs, key=lambda job: (job.state == "running", job.started))[-MAX_LISTED:]
    return sorted(kept, key=lambda job: (job.started, job.number))


def _is_busy(child: Child) -> bool:
    """Whether any of a command's threads is running, or waiting for the disk."""
    for pid in child.pids():
        with suppress(OSError):
            threads = (child.proc / str(pid) / "task").iterdir()
            if any((each / "stat").read_bytes().rpartition(b") ")[2][:1] in b"RD" for each in threads):
                return True
    return False


def _timestamp(seconds: float) -> str:
    return datetime.fromtimestamp(seconds, UTC).isoformat(timespec="milliseconds").replace("+00:00", "Z")
