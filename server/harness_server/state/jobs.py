"""Tracks the jobs that the model knows to have started, and not yet to have ended."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md
from harness_server.store.values import StartedJob


class JobState(Struct):
    # By the id of the call that started each.
    open: dict[str, StartedJob] = field(default_factory=dict)
    # Those of `open` that stayed with the session that this one was forked from.
    inherited: set[str] = field(default_factory=set)
    last_number: int = 0

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        if isinstance(meta, md.ToolResult | md.UserCommand) and meta.job:
            self.open[meta.job.call_id] = meta.job
            self.last_number = max(self.last_number, meta.job.number)
        if isinstance(event, ev.SessionForked):
            self.inherited = set(self.open)
        elif isinstance(event, ev.JobEnded):
            self._close(event.call_id)
        elif isinstance(meta, md.ToolResult):
            for call_id in meta.ended_jobs:
                self._close(call_id)

    def _close(self, call_id: str) -> None:
        self.open.pop(call_id, None)
        self.inherited.discard(call_id)
