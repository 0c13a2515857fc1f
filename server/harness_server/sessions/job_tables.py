"""Holds the job table of each loaded session, so that clients can list jobs without loading anything."""

import asyncio
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from weakref import WeakValueDictionary

from harness_protocol import jobs as wire
from harness_protocol.errors import NotFound
from harness_protocol.values import SessionInfo
from harness_server.processes.job_table import Job, JobTable, shortlist


class JobTables:
    def __init__(self) -> None:
        # By top-level session, whose subagents share it.
        self._tables: WeakValueDictionary[str, JobTable] = WeakValueDictionary()
        self._watchers: dict[asyncio.Event, str] = {}

    def table(self, top_session_id: str) -> JobTable:
        return self._tables.setdefault(
            top_session_id, JobTable(top_session_id, partial(self._changed, top_session_id))
        )

    def forget(self, session_id: str) -> None:
        """Drops a deleted session's jobs, which would stay listed until the garbage collector ran."""
        self._tables.pop(session_id, None)

    def describe(self, session: SessionInfo | None) -> list[wire.Job]:
        """Lists the jobs of a session and its subagents, or those of all sessions."""
        if session is None:
            tables = self._tables.values()
            return shortlist([table.describe(job) for table in tables for job in table.jobs.values()])
        table = self.table(session.parent_id or session.session_id)
        return shortlist([table.describe(job) for job in table.visible_to(session.session_id)])

    def find(self, session: SessionInfo, number: int) -> tuple[JobTable, Job]:
        table = self.table(session.parent_id or session.session_id)
        for job in table.visible_to(session.session_id):
            if job.number == number:
                return table, job
        raise NotFound(
            f"The session has no job {number}.", cli_advice="`harness jobs` lists them.", kind="no_job"
        )

    @contextmanager
    def watch(self, session: SessionInfo) -> Iterator[asyncio.Event]:
        """Yields an event that is set whenever the session's jobs change."""
        changed = asyncio.Event()
        self._watchers[changed] = session.parent_id or session.session_id
        try:
            yield changed
        finally:
            del self._watchers[changed]

    def _changed(self, top_session_id: str) -> None:
        for changed, watched in self._watchers.items():
            if watched == top_session_id:
                changed.set()
