"""Tracks the latest snapshot of the project, for as long as an untraced call or job may write after it."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md
from harness_server.store.values import Change

AGENT = "agent"


class WritingCall(Struct):
    """An untraced call, check, hook or outside agent."""

    id: str
    # Whether it has a result that came with no snapshot, as after a crash.
    ended: bool = False


class SnapshotSpan(Struct):
    """A snapshot, and what may have written since without being traced."""

    snapshot: str
    call: WritingCall | None
    # The calls whose jobs were running at the snapshot.
    jobs: tuple[str, ...]
    # The latest version of each file that the session is known to have written since.
    edited: dict[str, str | None] = field(default_factory=dict)


class BaselineState(Struct):
    span: SnapshotSpan | None = None

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        saved = meta.saved if isinstance(meta, md.Writing) else None
        if saved and saved.snapshot:
            self.span = SnapshotSpan(saved.snapshot, _started(event, meta), saved.jobs)
        if not (span := self.span):
            return
        if not (saved and saved.snapshot):
            span.edited.update((path, after) for path, _, after in known_changes(meta))
        match event:
            case ev.ToolResult(call_id=ended) | ev.CheckResult(check_id=ended) | ev.HookResult(hook_id=ended):
                if span.call and span.call.id == ended:
                    span.call.ended = True
            case ev.TurnEnded():
                span.call = None
            case ev.TurnPaused() if isinstance(meta, md.TurnPaused) and not meta.recovered:
                span.call = None
            case ev.SessionForked() | ev.WorktreeChanged(action="discarded" | "renewed"):
                span.call, span.jobs = None, ()
        if not span.call and not span.jobs:
            self.span = None


def known_changes(meta: md.Metadata) -> list[Change]:
    """Returns the changes in a record that its session is known to have made."""
    if isinstance(meta, md.Writing) and meta.saved:
        uncertain = set(meta.saved.uncertain)
        return [change for change in meta.saved.changes if change[0] not in uncertain]
    return list(meta.restored.changes) if isinstance(meta, md.FilesRestored) and meta.restored else []


def _started(event: ev.Event, meta: md.Metadata) -> WritingCall | None:
    match event, meta:
        case ev.ToolStarted(call_id=began) | ev.CheckStarted(check_id=began) | ev.HookStarted(
            hook_id=began
        ), _:
            return WritingCall(began)
        case ev.Checkpoint(paths=()), md.Checkpoint(compared=False):
            # An outside agent is starting, and can write at any time until its turn pauses or ends.
            return WritingCall(AGENT)
    return None
