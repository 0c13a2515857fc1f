"""The task that runs a session's agent."""

import asyncio
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import asynccontextmanager

import structlog

from harness_server.sessions.log import SessionLog

log = structlog.get_logger()


class Worker:
    """Runs `work` in one task while the session has work and is not halted. Each wake calls `touch`."""

    def __init__(
        self, session_log: SessionLog, work: Callable[[], Awaitable[None]], touch: Callable[[], None]
    ) -> None:
        self._log, self._work, self._touch = session_log, work, touch
        self._task: asyncio.Task[None] | None = None
        self._halts = 0
        self._woken = False
        # Set when the daemon is stopping, so that the agent starts no further step.
        self.stopping = asyncio.Event()

    @property
    def is_halted(self) -> bool:
        return self._halts > 0

    @property
    def busy(self) -> bool:
        return bool(self._task or self._halts)

    def wake(self) -> None:
        self._touch()
        self._woken = True
        if self._log.state.has_work and not (self.busy or self.stopping.is_set()):
            self._task = asyncio.create_task(self._run(), name=f"session {self._log.info.session_id}")

    async def wait(self, seconds: float) -> None:
        if self._task:
            await asyncio.wait([self._task], timeout=seconds)

    @asynccontextmanager
    async def halted(self, meanwhile: Callable[[], Awaitable[None]] | None = None) -> AsyncIterator[None]:
        """Cancels the task, and starts another after the block if there is still work.

        A task can take seconds to stop its processes. `meanwhile` runs without waiting for that.
        """
        self._halts += 1
        try:
            if (task := self._task) and not task.cancelling():
                task.cancel()
            if meanwhile:
                await meanwhile()
            if task:
                await asyncio.wait([task])
                # A task that is cancelled before its first line never reaches its own `finally`.
                self._task = None
            yield
        finally:
            self._halts -= 1
            self.wake()

    def stay_halted(self) -> None:
        self._halts += 1

    async def _run(self) -> None:
        try:
            # New work can arrive while `work` is cleaning up, after its last look at the state.
            while self._woken and self._log.state.has_work and not self.stopping.is_set():
                self._woken = False
                await self._work()
        except Exception:
            log.exception("session stuck", session_id=self._log.info.session_id)
        finally:
            self._task = None
