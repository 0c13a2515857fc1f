"""Handlers for listing, reading and stopping background jobs, and for opening their previews."""

from harness_protocol import jobs as j
from harness_protocol import methods as m
from harness_protocol.errors import Conflict
from harness_server.api.caller import Caller, handles
from harness_server.processes.job_table import Job, JobTable, direct_url


@handles(m.JOB_LIST)
async def list_jobs(caller: Caller, params: j.ListJobs) -> j.JobList:
    session = await caller.services.store.info(params.session_id) if params.session_id else None
    return j.JobList(caller.services.jobs.describe(session))


@handles(m.JOB_OUTPUT)
async def read_output(caller: Caller, params: j.ReadJob) -> j.JobOutput:
    _, job = await _find(caller, params)
    text, start, end = job.process.output.recent(params.after)
    return j.JobOutput(text, end, max(start - params.after, 0), job.running)


@handles(m.JOB_STOP)
async def stop(caller: Caller, params: j.InJob) -> j.Job:
    table, job = await _find(caller, params)
    job.stopped_by_user |= job.running
    await job.process.stop()
    return table.describe(job)


@handles(m.JOB_PREVIEW)
async def open_preview(caller: Caller, params: j.OpenPreview) -> j.PreviewLink:
    table, job = await _find(caller, params)
    await table.scan_ports(job)
    port = _choose_port(job, params.port)
    if url := direct_url(job, port):
        return j.PreviewLink(url, None)
    raise Conflict("That port is on the sandbox's own network.", kind="no_preview_address")


def _choose_port(job: Job, wanted: int | None) -> int:
    if not job.running:
        raise Conflict(f"Job {job.number} has ended. Have it started again.", kind="not_listening")
    if not job.ports:
        raise Conflict(f"Job {job.number} listens on no port. Check its output.", kind="not_listening")
    if wanted and wanted not in job.ports:
        ports = ", ".join(map(str, job.ports))
        raise Conflict(f"Job {job.number} listens on {ports}, not on {wanted}.", kind="not_listening")
    return wanted or min(job.ports)


async def _find(caller: Caller, params: j.InJob) -> tuple[JobTable, Job]:
    return caller.services.jobs.find(await caller.services.store.info(params.session_id), params.number)
