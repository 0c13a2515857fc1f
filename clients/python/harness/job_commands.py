"""The logic and wording that `/jobs` and `harness jobs` share. Not part of the Python API."""

import asyncio
import re
from collections.abc import AsyncIterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from itertools import compress

from harness.formatting import shorten
from harness.session import Session
from harness_protocol.errors import InvalidParams
from harness_protocol.jobs import Job, PreviewLink

NO_JOBS = "This session has no background jobs."
NO_OUTPUT = "The job has printed nothing."
_OUTPUT, _STOP, _OPEN = "/jobs output NUMBER [--follow]", "/jobs stop NUMBER", "/jobs open NUMBER [--port N]"
_POLL_SECONDS = 0.5
_LONGEST_HELD_LINE = 64_000


@dataclass(frozen=True)
class JobsRequest:
    """The words after `/jobs`."""

    action: str
    number: int = 0
    follow: bool = False
    port: int | None = None


def parse_request(text: str) -> JobsRequest:
    match text.replace("--port=", "--port ").split():
        case [] | ["list"]:
            return JobsRequest("list")
        case ["output" | "stop" | "open" as action, number]:
            return JobsRequest(action, _job_number(number))
        case ["output", number, "--follow" | "-f"] | ["output", "--follow" | "-f", number]:
            return JobsRequest("output", _job_number(number), follow=True)
        case ["open", number, "--port", port] | ["open", "--port", port, number]:
            if not re.fullmatch(r"[0-9]{1,5}", port) or not 1 <= int(port) <= 65535:
                raise InvalidParams("--port takes a number from 1 to 65535. /jobs lists each job's ports.")
            return JobsRequest("open", _job_number(number), port=int(port))
    raise InvalidParams(f"Write /jobs, {_OUTPUT}, {_STOP} or {_OPEN}.")


def _job_number(word: str) -> int:
    if not re.fullmatch(r"[0-9]{1,9}", word):
        raise InvalidParams(f"{shorten(word, 40)} is not a job's number. /jobs lists them.")
    return int(word)


def running(jobs: Sequence[Job]) -> list[Job]:
    return [job for job in jobs if job.state == "running"]


def format_age(job: Job) -> str:
    """Formats the time since a job started."""
    # A remote daemon's clock may be ahead of this one.
    seconds = max(0, int((datetime.now(UTC) - datetime.fromisoformat(job.started)).total_seconds()))
    if seconds < 3600:
        return f"{seconds}s" if seconds < 60 else f"{seconds // 60}m"
    return f"{seconds // 3600}h{seconds // 60 % 60:02}m"


def format_state(job: Job) -> str:
    if job.state != "ended" or job.exit_code is None:
        return job.state
    return f"killed by signal {-job.exit_code}" if job.exit_code < 0 else f"exited with {job.exit_code}"


def format_ports(job: Job) -> str:
    numbers = sorted(each.port for each in job.ports)
    return f"{'port' if len(numbers) == 1 else 'ports'} {', '.join(map(str, numbers))}" if numbers else ""


async def list_jobs(session: Session) -> str:
    """Lists a session's jobs for `/jobs`, with the commands that this device may use on them."""
    jobs, lines = await session.jobs.list(), []
    usage = compress((_OUTPUT, _STOP, _OPEN), (True, session.jobs.may_stop, session.jobs.may_preview))
    for job in jobs:
        facts = filter(None, (format_state(job), f"started {format_age(job)} ago", format_ports(job)))
        lines += [f"Job {job.number}: {' · '.join(facts)}", f"  {shorten(job.command)}"]
    return "\n".join([*lines, "", f"Use {' or '.join(usage)}."]) if jobs else NO_JOBS


def link_note(link: PreviewLink) -> str:
    return "The link works once, and expires soon. Run the command again for another." if link.expires else ""


async def stop_job(session: Session, number: int) -> str:
    """Stops a job, and returns what to show."""
    was_running = any(job.number == number for job in running(await session.jobs.list()))
    job = await session.jobs.stop(number)
    what = "Stopped job {}" if was_running else "Job {} had already ended"
    return f"{what.format(number)}: {shorten(job.command, 80)}"


async def read_output(session: Session, number: int, *, follow: bool) -> AsyncIterator[str]:
    """Yields a job's latest output as runs of lines, with no final newline. `follow` reads until it ends."""
    after, held = 0, ""
    while True:
        output = await session.jobs.output(number, after)
        after, text, last = output.end, held + output.text, not (follow and output.running)
        if output.skipped:
            yield "[Earlier output is left out.]"
            # The first line has lost its start.
            text = output.text.partition("\n")[2] or output.text
        # An unfinished line waits for its end, unless the job has gone quiet.
        waits = output.text and not last and len(held) < _LONGEST_HELD_LINE
        cut = text.rfind("\n") + 1 if waits else len(text)
        text, held = text[:cut], text[cut:]
        if text:
            # A progress bar redraws its line after a carriage return.
            lines = text.removesuffix("\n").split("\n")
            yield "\n".join(line.rstrip("\r").rpartition("\r")[2] for line in lines)
        if last:
            return
        await asyncio.sleep(_POLL_SECONDS)


class PortNotices:
    """Words a notice the first time that each job listens, so that the user learns how to open it."""

    def __init__(self) -> None:
        # Numbers start again when a session is reloaded, so a job is known by its start too.
        self._announced: set[tuple[int, str]] = set()

    def take(self, jobs: Sequence[Job], may_preview: bool) -> list[str]:
        new = [job for job in jobs if job.ports and (job.number, job.started) not in self._announced]
        self._announced.update((job.number, job.started) for job in new)
        return [
            f"Job {job.number} listens on {format_ports(job)}."
            + (f" To open it in your browser: /jobs open {job.number}" if may_preview else "")
            for job in new
        ]
