"""Marks the time in which a session may change the scripts that hooks and MCP servers run."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.processes.jobs import ShellManager
from harness_server.script_trust.script import ScriptFile
from harness_server.script_trust.trust import ScriptTrust
from harness_server.store.records import new_id

# Reads those scripts as they are now. It blocks.
ReadScripts = Callable[[], list[ScriptFile]]


class ScriptWatch:
    """`find` gives None for a project that has no hook and no server."""

    def __init__(
        self,
        trust: ScriptTrust,
        root: Path,
        project: Path,
        find: Callable[[], Awaitable[ReadScripts | None]],
        unsandboxed: UnsandboxedRuns,
        shells: ShellManager,
    ) -> None:
        self._trust, self._root, self._project = trust, root, project
        self._find, self._unsandboxed, self._shells = find, unsandboxed, shells
        self._id = new_id()
        self._begun = False
        self._read: ReadScripts | None = None
        self._lock = asyncio.Lock()
        self._ending: asyncio.Task[None] | None = None
        self._after_jobs: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Call it before each move. Only the first after an end does anything."""
        async with self._lock:
            if not self._begun:
                if read := await self._find() or self._read:
                    self._read = read
                    await asyncio.to_thread(
                        lambda: self._trust.begin(self._id, self._root, self._project, read())
                    )
                self._begun = True

    async def end(self) -> None:
        """From here on a change is the user's, unless a job still runs."""
        async with self._lock:
            self._begun = False
            await self._stop_watching()

    async def _stop_watching(self) -> None:
        if not (read := self._read):
            return
        await asyncio.to_thread(self._unsandboxed.note_edits)
        if not self._shells.busy:
            await asyncio.to_thread(lambda: self._trust.end(self._id, self._root, read()))
            self._read = None
        elif not self._after_jobs:
            self._after_jobs = asyncio.create_task(self._end_after_jobs())

    async def _end_after_jobs(self) -> None:
        for job in list(self._shells.jobs.values()):
            await job.process.all_exited.wait()
        async with self._lock:
            self._after_jobs = None
            if not self._begun:
                await self._stop_watching()

    def end_soon(self) -> None:
        if self._begun or self._read:
            self._ending = asyncio.create_task(self.end())
