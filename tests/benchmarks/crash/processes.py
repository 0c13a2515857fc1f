"""Finds what dead daemons left running."""

import asyncio
import os
import signal
import subprocess
import time
from contextlib import suppress

from benchmarks.crash.fault import Fault


class Leftovers:
    """Tracks the run's processes: those with `marker` in their command line, or seen below a daemon.

    Each has `timeout` seconds to exit. The next daemon starts meanwhile, as it would for a user.
    """

    def __init__(self, marker, timeout):
        self._marker, self._timeout = marker, timeout
        self._descendants = set()
        self._deadlines = {}

    def remember_descendants(self, daemon):
        """Remembers the daemon's descendants, since its tracers and other helpers carry no marker."""
        table, parents = _table(), {daemon}
        while children := {process for process, parent in table.items() if parent in parents}:
            self._descendants |= children
            parents = {pid for pid, _ in children}

    def check(self):
        """Raises if a process is overdue, and returns whether any is left. Call it while no daemon runs."""
        now = time.monotonic()
        self._deadlines = {each: self._deadlines.get(each, now + self._timeout) for each in self._ours()}
        if late := [each for each, deadline in self._deadlines.items() if deadline < now]:
            raise Fault("process left", f"{self._timeout} s after their daemon died, these ran: {late}")
        return bool(self._deadlines)

    async def wait(self):
        """Waits until no process is left. Call it while no daemon runs."""
        while self.check():
            await asyncio.sleep(0.02)

    def end_all(self):
        while processes := self._ours():
            for pid, _ in processes:
                with suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def _ours(self):
        table = _table()
        self._descendants &= table.keys()
        return [each for each in table if self._marker in each[1] or each in self._descendants]


def _table():
    """The parent of each live process. A process is its id with its command line, since ids are reused."""
    command = ["ps", "-A", "-ww", "-o", "pid=", "-o", "ppid=", "-o", "stat=", "-o", "args="]
    listing = subprocess.run(command, capture_output=True, check=True).stdout.decode(errors="replace")
    rows = (line.split(None, 3) for line in listing.split("\n") if line)
    return {(int(pid), "".join(args)): int(parent) for pid, parent, state, *args in rows if state[0] != "Z"}
