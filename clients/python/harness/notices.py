"""The wording of a transcript's notices. The web app's `notices.js` is its twin."""

from collections.abc import Callable, Iterator, Sequence
from typing import Literal

from msgspec import Struct

from harness.formatting import plural, shorten
from harness_protocol import events as ev
from harness_protocol.values import Actor, CommandRun

Tone = Literal["info", "good", "warn", "bad"]

REPLY_CUT_OFF = "That reply was cut off."
UNDO_IN_ADDED_FOLDER = "Undo covers the file tools' edits there, but not what commands change."
# What clients with slash commands add to a notice, by its topic.
SLASH_HINTS = {
    "paused": " `/go` carries on.",
    "repair_limit": " `/go` carries on; `/undo` rolls back.",
    "suggested_check": " `/check` keeps it.",
    "rewind": "\n`/redo` takes this back.",
    "worktree": " `/worktree` shows its changes; `/worktree accept` takes them.",
}
_VERDICTS: dict[str, tuple[str, Tone, str]] = {
    "verified": ("✓", "good", "the checks passed"),
    "failed": ("✗", "bad", "the checks did not pass"),
    "unchecked": ("○", "info", "no check covers these changes"),
}
# How many files a notice names for each thing done to them. Its `detail` has the rest.
MAX_LISTED = 10
_REWOUND = {
    "both": "the files and the conversation",
    "files": "the files",
    "conversation": "the conversation",
}
_TINY_PROFILE = "profile: tiny. This model is very small, so it gets simpler tools. Review what it writes."
ALLOWED_WITH_CHANGES = "allowed with changes"
_DECISIONS = {"allow": "allowed", "deny": "denied", "expired": "not answered in time"}
_HOOK_DECISIONS = {"ask": "asks", "deny": "denied the call", "block": "objects", "stop": "stopped the turn"}
# What "block" means at the events where it is more than an objection.
_HOOK_BLOCKS = {"UserPromptSubmit": "kept the message from the model", "PreCompact": "blocked the compaction"}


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
        case ev.SessionCreated(folder=folder, worktree=worktree):
            if folder and worktree:
                yield Notice("worktree", f"Started in a worktree of {folder}, at {path(worktree)}.")
            else:
                yield Notice("started", f"Started in {folder or 'no folder'}.")
            if event.profile == "tiny":
                yield Notice("profile", _TINY_PROFILE)
        case ev.SessionForked():
            yield Notice("forked", f"Forked from another session{_author(event.by, client_name)}.")
        case ev.SessionConfigured():
            author = _author(event.by, client_name)
            for name in ("model", "mode", "effort", "title", "folder"):
                if value := getattr(event, name):
                    yield Notice("configured", f"{name}: {value}" + (f", set{author}" if author else ""))
            for folder in event.added_folders:
                yield Notice("folders", f"Added the folder {path(folder)}{author}. {UNDO_IN_ADDED_FOLDER}")
            for folder in event.removed_folders:
                yield Notice("folders", f"Removed the added folder {path(folder)}{author}.")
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
        case ev.FilesAttached():
            yield Notice("attached", f"attached: {', '.join(each.path for each in event.attachments)}")
        case ev.HookResult():
            yield from _hook_notices(event)
        case ev.Nudge():
            yield Notice("nudge", event.message, "warn")
        case ev.FilesChanged():
            names = ", ".join(map(path, event.paths))
            yield Notice("files_changed", f"Changed since the model read them: {names}")
        case ev.WorktreeChanged():
            yield Notice("worktree_changed", event.message, "warn" if event.conflicts else "info")
        case ev.GitResult():
            text = f"{event.message}\n{event.output}".strip()
            yield Notice("git", text, "good" if event.status == "ok" else "bad")
        case ev.FilesRestored():
            yield _restore_notice(event, path)
        case ev.Compacted():
            text = f"compacted: {event.tokens_before:,} tokens to {event.tokens_after:,}"
            yield Notice("compacted", text, detail=event.summary or "")
        case ev.Warned() if event.kind != "repeated":
            yield Notice(event.kind or "warning", f"warning: {event.message}", "warn")
        case ev.TurnPaused() if not event.stop_reason.startswith("awaiting_"):
            topic = "repair_limit" if event.stop_reason == "repair_limit" else "paused"
            yield Notice(topic, f"Paused: {event.message or event.stop_reason}", "warn")
        case ev.TurnEnded():
            if event.error:
                yield Notice("error", f"error: {event.error.message}", "bad")
            elif event.stop_reason == "cancelled":
                yield Notice("cancelled", "Cancelled.", "warn")
            if event.ran:
                yield Notice("verdict", f"○ {event.verdict_reason}", _tone_of_runs(event.ran))
            elif event.verdict:
                mark, tone, usual = _VERDICTS.get(event.verdict, ("○", "info", "see the trace"))
                yield Notice("verdict", f"{mark} {event.verdict}: {event.verdict_reason or usual}", tone)
            if command := event.suggested_check:
                text = f"Harness can run `{command}` after every change, as this project's check."
                yield Notice("suggested_check", text)


def _tone_of_runs(runs: Sequence[CommandRun]) -> Tone:
    outcomes = {run.outcome for run in runs}
    return "warn" if "failed" in outcomes else "good" if outcomes == {"passed"} else "info"


def restore_heading(event: ev.FilesRestored) -> str:
    """Says what an undo, redo or rewind did, and to which turn. Events of the first release name no turn."""
    turn = f" turn {event.turn}" if event.turn else ""
    turn += f", “{shorten(event.title, 60)}”" if turn and event.title else ""
    match event:
        case ev.Rewound():
            return f"Rewound {_REWOUND.get(event.restore, event.restore)} to before{turn}"
        case ev.Redone(rewind=int()):
            return f"Redone: everything from{turn}"
        case _ if event.left and not (event.restored or event.git):
            verb = "undone" if isinstance(event, ev.Undone) else "redone"
            return f"Nothing was {verb}{turn and ' in'}{turn}"
        case ev.Undone(partial=True):
            return f"Undone: part of{turn}"
    return f"{'Undone' if isinstance(event, ev.Undone) else 'Redone'}:{turn}"


def restore_actions(event: ev.FilesRestored, path: Callable[[str], str]) -> dict[str, list[str]]:
    """Lists what an undo, redo or rewind did to files, git and jobs, by verb."""
    verbs = dict.fromkeys(event.merged, "merged") | dict.fromkeys(event.removed, "removed")
    actions: dict[str, list[str]] = {"restored": [], "removed": [], "merged": []}
    for name in event.restored:
        actions[verbs.get(name, "restored")].append(path(name))
    left = [f"{path(name)}: {reason}" for name, reason in event.left.items()]
    return actions | {"git": list(event.git), "stopped": list(event.stopped_jobs), "left": left}


def _restore_notice(event: ev.FilesRestored, path: Callable[[str], str]) -> Notice:
    shown, whole = [restore_heading(event)], []
    if isinstance(event, ev.Rewound) and event.restore != "files":
        shown.append("the model no longer has that turn, or those after it")
    actions = restore_actions(event, path)
    for verb, subjects in actions.items():
        lines = [f"{'git:' if verb == 'git' else verb} {subject}" for subject in subjects]
        shown += lines[:MAX_LISTED]
        whole += lines
        if len(lines) > MAX_LISTED:
            shown.append(f"{verb} {len(lines) - MAX_LISTED:,} more")
    detail = "\n".join(whole) if any(len(each) > MAX_LISTED for each in actions.values()) else ""
    topic = "rewind" if isinstance(event, ev.Rewound) else "undo"
    return Notice(topic, "\n- ".join(shown), "warn" if event.left else "info", detail)


def _hook_notices(result: ev.HookResult) -> Iterator[Notice]:
    decided = "" if result.decision == "pass" else _HOOK_DECISIONS.get(result.decision, result.decision)
    if result.decision == "block" and not result.background:
        decided = _HOOK_BLOCKS.get(result.event, decided)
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
    decided = (ALLOWED_WITH_CHANGES if event.edited else verb) + _author(event.by, client_name) + scope
    return f"{decided}: {comment}" if (comment := event.answer or event.reason) else decided


def check_outcome(result: ev.CheckResult) -> str:
    if result.passed:
        return "passed"
    return "failed, as it did before this turn" if result.failed_before else "failed"


def hook_label(event: ev.HookStarted | ev.HookResult) -> str:
    return f"{event.event} hook ({shorten(event.command, 50)})"
