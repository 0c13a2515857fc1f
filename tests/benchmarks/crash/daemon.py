"""One daemon process, which can be killed at any point of its start."""

import asyncio
import os
import signal
import time

from benchmarks.crash.fault import Fault

START_SECONDS = 60
# daemon.json comes only once the daemon is ready, so it gives its id as soon as it has detached.
REPORT_PID = """
import os
os.register_at_fork(after_in_child=lambda: os.path.islink({link!r}) or os.symlink(str(os.getpid()), {link!r}))
"""


class Daemon:
    def __init__(self, box, plant, *, fresh):
        self._box, self._link = box, box.home.parent / "pid"
        self._link.unlink(missing_ok=True)
        report_pid = REPORT_PID.format(link=str(self._link))
        # Only a fresh daemon does its own imports. The others are forked, which is much quicker.
        first = {"prelude" if fresh else "patch": report_pid + (plant.code if plant else "")}
        self._starting = asyncio.ensure_future(asyncio.to_thread(box.start, **first))
        self.pid = None
        self.killed = False

    @property
    def is_ready(self):
        return self._starting.done()

    async def detached(self):
        while not self._link.is_symlink():
            if self._starting.done():
                await self.ready()
            await asyncio.sleep(0.002)
        self.pid = int(os.readlink(self._link))

    async def ready(self):
        try:
            await asyncio.wait_for(asyncio.shield(self._starting), START_SECONDS)
        except TimeoutError:
            raise Fault("daemon failed", f"it was not ready after {START_SECONDS} s") from None
        except AssertionError as error:
            raise Fault("daemon failed", f"it complained as it started: {error}") from error

    async def kill(self, while_stopped=lambda pid: None):
        """Kills the daemon, and returns a time at which it was dead. It is stopped for a last look first."""
        await self.detached()
        if not self._box.running:
            await self.ready()
            raise Fault("daemon failed", "it ended before it was killed")
        os.kill(self.pid, signal.SIGSTOP)
        try:
            while_stopped(self.pid)
        finally:
            os.kill(self.pid, signal.SIGKILL)
        self.killed = True
        await self.ready()
        while self._box.running:
            await asyncio.sleep(0.002)
        return time.time()
