"""Handlers for listing, reading and stopping background jobs, and for opening their previews."""

from harness_protocol import jobs as j
from harness_protocol import methods as m
from harness_protocol.errors import Conflict, Unauthorized
from harness_server.api.caller import Caller, handles
from harness_server.api.previews import origins
from harness_server.api.previews.registry import LINK_SECONDS
from harness_server.processes.job_table import Job, JobTable, direct_url
from harness_server.settings.schema import ServerSettings
from harness_server.store.records import now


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
    await job.stop("by the user")
    return table.describe(job)


@handles(m.JOB_PREVIEW)
async def open_preview(caller: Caller, params: j.OpenPreview) -> j.PreviewLink:
    table, job = await _find(caller, params)
    await table.scan_ports(job)
    port = _choose_port(job, params.port)
    settings = caller.services.settings.load().settings.server
    if not (caller.daemon_url or settings.preview_urls) and (url := direct_url(job, port)):
        return j.PreviewLink(url, None)
    patterns = await _preview_addresses(caller, settings)
    if caller.daemon.access.is_revoked(device_id := caller.actor.device_id):
        raise Unauthorized("This device has been revoked.", kind="revoked")
    preview = caller.daemon.previews.open(table, job, port, patterns)
    return j.PreviewLink(preview.link(device_id), now(LINK_SECONDS))


async def _preview_addresses(caller: Caller, settings: ServerSettings) -> tuple[str, ...]:
    """Returns the addresses at which the caller's browser can reach a preview, and starts listening."""
    daemon, url = caller.daemon, caller.daemon_url
    if not (url or settings.preview_urls):
        return (origins.on_localhost(await daemon.listeners.open_loopback()),)
    if url and (port := origins.loopback_port(url, settings)):
        await daemon.listeners.open_loopback()
        # Through a tunnel, the caller's port may differ from the daemon's.
        return (origins.on_localhost(port),)
    if not daemon.address.url:
        await daemon.listeners.open_web()
    return origins.configured(settings, {*daemon.own_authorities(), origins.authority(url or "")})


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
