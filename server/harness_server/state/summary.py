"""Folds a log into a session's summary (title, status, cost), stored so that listing need not read logs."""

from collections.abc import Iterable

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import SessionInfo, Usage
from harness_server.common.text import clip
from harness_server.store.records import Record

TITLE_LENGTH = 60
BLANK = SessionInfo(session_id="", folder=None, model="", mode="", created="", updated="")


def summarise(info: SessionInfo, records: Iterable[Record]) -> SessionInfo:
    for record in records:
        event = record.event
        # The watcher and jobs write to idle sessions. That must not change which one `harness undo` takes.
        in_background = info.status == "idle" and isinstance(
            event, ev.ApprovalRequested | ev.ApprovalResolved | ev.Checkpoint | ev.HookStarted | ev.HookResult
        )
        updated = info.updated if isinstance(event, ev.Warned | ev.JobEnded) or in_background else event.time
        info = replace(info, last_seq=event.seq, updated=updated, **_changes(info, event))
    return info


def folders_after(before: tuple[str, ...], event: ev.SessionConfigured) -> tuple[str, ...]:
    """Returns a session's added folders once `event` has changed them."""
    kept = (folder for folder in before if folder not in event.removed_folders)
    return tuple(dict.fromkeys((*kept, *event.added_folders)))


def _changes(info: SessionInfo, event: ev.Event) -> dict[str, object]:
    fields: tuple[str, ...]
    match event:
        case ev.SessionCreated():
            fields = ("session_id", "folder", "model", "mode", "effort", "parent_id", "worktree")
            return {"created": event.time} | {name: getattr(event, name) for name in fields}
        case ev.SessionConfigured():
            fields = ("model", "mode", "effort", "title", "folder")
            changed = {name: value for name in fields if (value := getattr(event, name))}
            return changed | {"added_folders": folders_after(info.added_folders, event)}
        case ev.SessionForked():
            return {"created": event.time, "parent_id": None}
        case ev.UserMessage() if info.title is None:
            first_line = event.text[:4096].strip().partition("\n")[0]
            return {"title": clip(" ".join(first_line.split()), TITLE_LENGTH) or "An image"}
        case ev.TurnStarted() | ev.TurnResumed() | ev.CancelRequested():
            return {"status": "running", "stop_reason": None, "verdict": None}
        case ev.TurnPaused():
            return {"status": "paused", "stop_reason": event.stop_reason}
        case ev.TurnEnded():
            return {"status": "idle", "stop_reason": event.stop_reason, "verdict": event.verdict}
        case ev.Rewound():
            return {"stop_reason": None, "verdict": None}
        case ev.ApprovalRequested(running=str()):
            return {"host_approvals": (*info.host_approvals, event.approval_id)}
        case ev.ApprovalResolved():
            return {
                "host_approvals": tuple(each for each in info.host_approvals if each != event.approval_id)
            }
        case ev.CompactionStarted():
            return {"compacting": True}
        case ev.Warned(kind="compaction_failed"):
            return {"compacting": False}
        case ev.AssistantMessage() | ev.Compacted():
            compacting = info.compacting and not isinstance(event, ev.Compacted)
            return _add_usage(info, event.usage, event.cost) | {"compacting": compacting}
        case ev.ToolResult() | ev.Warned() | ev.CommitMessageRequested() if event.usage:
            return _add_usage(info, event.usage, event.cost)
    return {}


def _add_usage(info: SessionInfo, usage: Usage, cost: float | None) -> dict[str, object]:
    total = None if info.cost is None or cost is None else info.cost + cost
    return {"usage": info.usage + usage, "cost": total}
