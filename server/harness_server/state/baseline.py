"""Tracks the latest snapshot of the project, and the untraced calls that have run since."""

from datetime import datetime

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md

# The seconds by which a file's time stamp may lag: its clock advances only every few milliseconds.
STAMP_LAG = 0.01


class WritingCall(Struct):
    """A call that may write files: when it ran, and the paths that it names."""

    began: float
    ended: float | None
    named: tuple[str, ...]

    def covers(self, time: float) -> bool:
        return self.began - STAMP_LAG <= time <= (self.ended or time)


class SnapshotSpan(Struct):
    """The project's latest snapshot and the calls since the last pause, used to find who changed a file."""

    snapshot: str
    since: float
    commands: dict[str, WritingCall] = field(default_factory=dict)
    # The latest version of each file that the turn has edited since the snapshot.
    edited: dict[str, str | None] = field(default_factory=dict)


class BaselineState(Struct):
    span: SnapshotSpan | None = None

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        saved = meta.saved if isinstance(meta, md.Writing) else None
        if saved and self.span:
            self.span.edited.update((path, after) for path, _, after in saved.changes)
        if saved and saved.snapshot:
            self.span = SnapshotSpan(saved.snapshot, _seconds(event), self.span.commands if self.span else {})
        match event:
            case ev.ToolStarted() | ev.CheckStarted() | ev.HookStarted() if saved and (
                saved.editing or saved.traced
            ):
                pass
            case ev.ToolStarted() if saved and self.span:
                self.span.commands[event.call_id] = WritingCall(_seconds(event), None, saved.named)
            case ev.Checkpoint(paths=()) if saved and self.span:
                # An external agent is starting, and can write at any time until its turn pauses or ends.
                self.span.commands["agent"] = WritingCall(_seconds(event), None, ())
            case ev.CheckStarted(check_id=began) | ev.HookStarted(hook_id=began) if saved and self.span:
                # A call that a restart cut off has had no result to end it.
                for call in self.span.commands.values():
                    call.ended = call.ended or _seconds(event)
                self.span.commands[began] = WritingCall(_seconds(event), None, saved.named)
            case ev.ToolResult(call_id=ended) | ev.CheckResult(check_id=ended) | ev.HookResult(hook_id=ended):
                if self.span and ended in self.span.commands:
                    self.span.commands[ended].ended = _seconds(event)
            case ev.TurnEnded():
                self.span = None
            case ev.TurnPaused() if isinstance(meta, md.TurnPaused) and not meta.recovered:
                self.span = None


def _seconds(event: ev.Event) -> float:
    return datetime.fromisoformat(event.time).timestamp()
