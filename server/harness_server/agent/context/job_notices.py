"""Builds the notices that tell the model how its background jobs ended."""

import asyncio

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import ShellManager
from harness_server.state.jobs import JobState
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import StartedJob
from harness_server.tools.builtin.job import describe_state
from harness_server.tools.command_notes import with_note

MAX_OUTPUT = 2000
# If many jobs have ended at once, only the latest have their output quoted.
MAX_QUOTED = 5
_FORKED = "belongs to the session that this one was forked from, and does not run here"
_LOST = "no longer runs; its exit status is unknown. Jobs end when the daemon stops, and are not restarted"


async def pending_records(state: JobState, shells: ShellManager) -> list[Record]:
    """Returns a record for each job that has ended without the model's knowing."""
    jobs = {job.call_id: job for job in shells.jobs.values()}
    ended = [each for key, each in state.open.items() if key not in jobs or not jobs[key].running]
    records = []
    for started in ended:
        job, output = jobs.get(started.call_id), ""
        if started in ended[-MAX_QUOTED:]:
            output = await asyncio.to_thread(_last_output, started, job, shells)
        if job and job.proxy and (notes := await job.proxy.gate.take_notes()):
            output = with_note(output, notes)
        how = describe_state(job) if job else _FORKED if started.call_id in state.inherited else _LOST
        notice = f"Job {started.number}{':' if job else ''} {how}."
        event = ev.JobEnded(started.call_id, started.number, job.exit_code if job else None)
        records.append(
            Record(event, md.Metadata(notice=notice, quoted=f"$ {started.command}\n{output}".strip()))
        )
    return records


def _last_output(started: StartedJob, job: Job | None, shells: ShellManager) -> str:
    text = clean(job.process.output.last() if job else shells.partial_output(started.call_id)).rstrip()
    return text if len(text) <= MAX_OUTPUT else f"[...]\n{text[-MAX_OUTPUT:]}"
