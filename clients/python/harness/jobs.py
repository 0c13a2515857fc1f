"""`Jobs`, which lists, reads and stops a session's background commands, and opens their previews."""

from harness.rpc import RpcClient
from harness_protocol import jobs as j
from harness_protocol import methods as m


class Jobs:
    def __init__(self, rpc: RpcClient, session_id: str) -> None:
        self._rpc = rpc
        self._id = session_id

    @property
    def may_stop(self) -> bool:
        """Whether this device's role allows `stop`."""
        return self._rpc.may(m.JOB_STOP.name)

    @property
    def may_preview(self) -> bool:
        """Whether this device's role allows `preview`."""
        return self._rpc.may(m.JOB_PREVIEW.name)

    async def list(self) -> list[j.Job]:
        """Lists the running and recently ended jobs of the session and its subagents, oldest first."""
        return (await self._rpc.call(m.JOB_LIST, j.ListJobs(self._id))).jobs

    async def output(self, number: int, after: int = 0) -> j.JobOutput:
        """Reads a job's latest output, or what follows an earlier result's `end`. The model still gets it."""
        return await self._rpc.call(m.JOB_OUTPUT, j.ReadJob(self._id, number, after))

    async def stop(self, number: int) -> j.Job:
        """Stops a job, and returns once all its processes have ended."""
        return await self._rpc.call(m.JOB_STOP, j.InJob(self._id, number))

    async def preview(self, number: int, port: int | None = None) -> j.PreviewLink:
        """Returns a link that opens a job's port in one browser. By default, that is its lowest port."""
        return await self._rpc.call(m.JOB_PREVIEW, j.OpenPreview(self._id, number, port))
