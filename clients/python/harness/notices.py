"""The wording of a transcript's notices. The web app's `notices.js` is its twin."""

from collections.abc import Callable, Iterator
from typing import Literal

from msgspec import Struct

from harness.formatting import plural, shorten
from harness_protocol import events as ev
from harness_protocol.values import Actor

Tone = Literal["info", "good", "warn", "bad"]

REPLY_CUT_OFF = "That reply was cut off."
# What clients with slash commands add to a notice, by its topic.
SLASH_HINTS = {
    "paused": " `/go` carries on.",
    "repair_limit": " `/go` carries on; `/undo` rolls back.",
    "worktree": " `/worktree` shows its changes; `/worktree accept` takes them.",
}
_VERDICTS: dict[str, tuple[str, Tone, str]] = {
    "verified": ("✓", "good", "the checks passed"),
    "failed": ("✗", "bad", "the checks did not pass"),
    "unchecked": ("○", "info", "no check covers these changes"),
}
_DECISIONS = {"allow": "allowed", "deny": "denied", "expired": "not answered in time"}
_HOOK_DECISIONS = {"ask": "asks", "deny": "denied the call", "block": "objects", "stop": "stopped the turn"}


class Notice(Struct, tag="notice"):
    """A remark from Harness in a transcript. A client skips the topics that it shows in some other way."""

    topic: str
    text: str
    tone: Tone = "info"
    # Longer text, to show on request.
    detail: str = ""


def for_event(event: ev.Event, client_name: str | None, path: Callable[[str], str]) -> Iterator[Notice]:
    """Yields the notices for an event, if it has any. `path` formats a file's path."""
    match event:
        case ev.SessionCreated(folder=str(folder), worktree=str(worktree)):
            yield Notice("worktree", f"Started in a worktree of {folder}, at {path(worktree)}.")
        case ev.SessionCreated():
            yield Notice("started", f"Started in {event.folder or 'no folder'}.")
        case ev.SessionForked():
            yield Notice("forked", f"Forked from another session{_author(event.by, client_name)}.")
        case ev.SessionConfigured():
            for name in ("model", "mode", "effort", "title", "folder"):
                if value := getattr(event, name):
                    author = _author(event.by, client_name)
                    yield Notice("configured", f"{name}: {value}" + (f", set{author}" if author else ""))
        case ev.Instructions():
            if read := [file for file in event.files if file.status in ("read", "cut")]:
                names, size = ", ".join(path(file.path) for file in read), sum(file.bytes for file in read)
                yield Notice("instructions", f"instructions: {names} ({size:,} B)", detail=event.text)
            yield from (Notice("warning", f"warning: {warning}", "warn") for warning in event.warnings)
        case ev.NotesLoaded():
            some = f"{len(event.names)} of " if len(event.names) < event.total else ""
            yield Notice("memory", f"memory: {some}{plural(event.total, 'note')}")
        case ev.SkillsListed():
            names, total = shorten(", ".join(event.names), 60), f"{event.total} available"
            text = f"{names} ({total})" if names and event.total > 1 else names or total
            yield Notice("skills", f"skills: {text}")
        case ev.HookResult():
            yield from _hook_notices(event)
        case ev.Nudge():
            yield Notice("nudge", event.message, "warn")
        case ev.FilesChanged():
            names = ", ".join(map(path, event.paths))
            yield Notice("files_changed", f"Changed since the model read them: {names}")
        case ev.WorktreeChanged():
            yield Notice("worktree_changed", event.message, "warn" if event.conflicts else "info")
        case ev.Undone() | ev.Redone():
            files = [f"{'removed' if p in event.removed else 'restored'} {path(p)}" for p in event.restored]
            files += [f"left {path(name)}: {reason}" for name, reason in event.left.items()]
            text = "\n- ".join(["Undone:" if isinstance(event, ev.Undone) else "Redone:", *files])
            yield Notice("undo", text, "warn" if event.left else "info")
        case ev.Compacted():
            text = f"compacted: {event.tokens_before:,} tokens to {event.tokens_after:,}"
            yield Notice("compacted", text, detail=event.summary or "")
        case ev.Warned():
            yield Notice(event.kind or "warning", f"warning: {event.message}", "warn")
        case ev.TurnPaused() if not event.stop_reason.startswith("awaiting_"):
            topic = "repair_limit" if event.stop_reason == "repair_limit" else "paused"
            yield Notice(topic, f"Paused: {event.message or event.stop_reason}", "warn")
        case ev.TurnEnded():
            if event.error:
                yield Notice("error", f"error: {event.error.message}", "bad")
            elif event.stop_reason == "cancelled":
                yield Notice("cancelled", "Cancelled.", "warn")
            if event.verdict:
                mark, tone, usual = _VERDICTS.get(event.verdict, ("○", "info", "see the trace"))
                yield Notice("verdict", f"{mark} {event.verdict}: {event.verdict_reason or usual}", tone)


def _hook_notices(result: ev.HookResult) -> Iterator[Notice]:
    decided = "" if result.decision == "pass" else _HOOK_DECISIONS.get(result.decision, result.decision)
    # When a hook asks, the approval that follows gives its reason.
    if decided and result.reason and result.decision != "ask":
        decided += f": {result.reason}"
    context = result.context and f"added context: {result.context}"
    for report in filter(None, (decided, context, result.message and f"says: {result.message}")):
        text = f"{hook_label(result)} {shorten(report, 400)}"
        yield Notice("hook", text, "warn" if decided else "info", report if len(report) > 400 else "")


def _author(by: Actor | None, client_name: str | None) -> str:
    """Formats who acted as " by NAME (CLIENT)", or as nothing if it was this client."""
    return f" by {by.name} ({by.client})" if by and by.client != client_name else ""


def format_decision(event: ev.ApprovalResolved, client_name: str | None) -> str:
    if event.decision == "stale":
        return "not run: its target changed after the preview"
    verb = "answered" if event.answer else _DECISIONS.get(event.decision, event.decision)
    scope = f", for the {event.scope}" if event.scope not in (None, "once") else ""
    decided = verb + _author(event.by, client_name) + scope
    return f"{decided}: {comment}" if (comment := event.answer or event.reason) else decided


def check_outcome(result: ev.CheckResult) -> str:
    if result.passed:
        return "passed"
    return "failed, as it did before this turn" if result.failed_before else "failed"


def hook_label(event: ev.HookStarted | ev.HookResult) -> str:
    return f"{event.event} hook ({shorten(event.command, 50)})"
