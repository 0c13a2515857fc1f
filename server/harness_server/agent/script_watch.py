"""Tracks when a session is working, so that edits to hook and MCP scripts can be attributed to the model."""

import asyncio
from collections.abc import Awaitable, Callable
from pathlib import Path

from msgspec import Struct, field

from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.processes.jobs import ShellManager
from harness_server.script_trust.script import ScriptFile
from harness_server.script_trust.trust import ScriptTrust
from harness_server.store.records import new_id

# Reads the current contents of the scripts that hooks and MCP servers run. Does blocking I/O.
ReadScripts = Callable[[], list[ScriptFile]]


class ScriptWatch(Struct):
    """Reports to `ScriptTrust` when one session starts and stops being able to change scripts."""

    _trust: ScriptTrust
    _root: Path
    _project: Path
    # Returns None for a project that has no hook and no MCP server.
    _find: Callable[[], Awaitable[ReadScripts | None]]
    _unsandboxed: UnsandboxedRuns
    _shells: ShellManager
    _id: str = field(default_factory=new_id)
    _begun: bool = False
    _read: ReadScripts | None = None
    _lock: asyncio.Lock = field(default_factory=asyncio.Lock)
    _ending: asyncio.Task[None] | None = None
    _after_jobs: asyncio.Task[None] | None = None

    async def begin(self) -> None:
        """Starts attributing script changes to the model, if not yet started. Call it before each step."""
        async with self._lock:
            if not self._begun:
                if read := await self._find() or self._read:
                    self._read = read
                    await asyncio.to_thread(
                        lambda: self._trust.begin(self._id, self._root, self._project, read())
                    )
                self._begun = True

    async def end(self) -> None:
        """Stops attributing script changes to the model, as soon as no background job is running."""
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
