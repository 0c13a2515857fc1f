"""Shows a turn as it goes: the answer on stdout, and all else on stderr."""

import json
import sys
import time

from harness import Delta
from harness import events as ev
from harness.formatting import (
    check_outcome,
    format_decision,
    hook_outcome,
    notes_loaded_line,
    plan_changes,
    skills_listed_line,
    verdict_line,
)
from harness.stream import Update
from harness_cli.output.preview import show_diff, show_request
from harness_cli.output.screen import display_path, echo, echo_err, one_line, print_json, short_id
from harness_protocol.calls import display_of
from harness_protocol.values import PlanStep

VERDICT_COLOURS = {"verified": "green", "failed": "red"}
# Of a command's live output, and of an edit that needed no approval.
_LINES_SHOWN = 30
_GLIMPSE_SECONDS = 2


class Progress:
    def __init__(self, *, messages: bool = False) -> None:
        """With `messages`, what users sent is shown too."""
        self._messages = messages
        # Whether a reply is the answer is known only at its end. On one screen that does not matter.
        self._streaming = sys.stdout.isatty() and sys.stderr.isatty()
        self._streamed: str | None = None
        self._mid_line = False
        self._thinking: str | None = None
        self._unsaid = ""
        self._calls: dict[str, ev.ToolCall] = {}
        self._previewed: set[str] = set()
        self._children: dict[str, str] = {}
        self._output = _Output()
        self._plan: tuple[PlanStep, ...] = ()

    def __call__(self, update: Update) -> None:
        if isinstance(update, Delta):
            self._delta(update)
        elif isinstance(update, ev.BaseEvent):
            self._event(update)

    def end_line(self) -> None:
        if self._mid_line:
            echo()
            self._mid_line = False

    def _delta(self, delta: Delta) -> None:
        if child := self._children.get(delta.item_id):
            for line in delta.text.splitlines():
                echo_err(f"  {child} │ {one_line(line)}", dim=True)
        elif delta.kind == "tool_output":
            self._output.add(delta.text)
        elif delta.kind == "thinking" and self._thinking != delta.item_id:
            self._thinking = delta.item_id
            self.end_line()
            echo_err("thinking…", dim=True)
        elif delta.kind == "text" and self._streaming:
            echo(delta.text, end="")
            self._streamed, self._mid_line = delta.item_id, not delta.text.endswith("\n")
        elif delta.kind == "discard" and self._streamed == delta.item_id:
            self.end_line()
            self._streamed = None
            echo_err("(that reply was cut off)", dim=True)

    def _event(self, event: ev.Event) -> None:
        if isinstance(event, ev.AssistantMessage | ev.ToolCall | ev.Nudge):
            self._flush(err=True)
        if isinstance(event, ev.UserMessage) and event.schema is not None:
            # Only the answer that has been checked may reach stdout.
            self._streaming = False
        match event:
            case ev.UserMessage() if self._messages:
                self.end_line()
                echo_err(f"> {event.text}", bold=True)
            case ev.AssistantMessage():
                self.end_line()
                self._unsaid = "" if self._streamed == event.item_id else event.text
            case ev.ToolCall():
                self._calls[event.call_id] = event
            case ev.ApprovalRequested():
                self._previewed.add(event.call_id)
                show_request(event)
            case ev.ApprovalResolved():
                echo_err(f"  {format_decision(event)}", dim=True)
            case ev.ChildApproval():
                if isinstance(event.event, ev.ApprovalRequested):
                    echo_err(f"The subagent {short_id(event.event.session_id)} asks:", fg="yellow")
                self._event(event.event)
            case ev.ToolStarted(child_id=str(child_id)):
                self._announce(event.call_id)
                self._children[event.call_id] = short_id(child_id)
                echo_err(f"  in session {short_id(child_id)}", dim=True)
            case ev.ToolStarted():
                self._output = _Output()
                self._announce(event.call_id)
            case ev.ToolResult():
                self._result(event)
            case ev.CheckStarted():
                self._output = _Output()
                echo_err(one_line(f"● check {event.name}: {event.command}"), fg="blue")
            case ev.CheckResult():
                if not self._output.begun and not event.passed:
                    self._output.add(event.output)
                self._output.finish()
                echo_err(f"  {event.name} {check_outcome(event)}", fg="green" if event.passed else "red")
            case ev.HookResult():
                for line in hook_outcome(event):
                    echo_err(line, **({"dim": True} if event.decision == "pass" else {"fg": "yellow"}))
            case ev.Nudge():
                echo_err(event.message, fg="yellow")
            case ev.PlanUpdated():
                for line in plan_changes(self._plan, event.steps):
                    echo_err(one_line(line), fg="cyan")
                self._plan = event.steps
            case ev.NotesLoaded():
                echo_err(notes_loaded_line(event), dim=True)
            case ev.SkillsListed():
                echo_err(skills_listed_line(event), dim=True)
            case ev.Instructions():
                _show_instructions(event)
            case ev.Undone() | ev.Redone():
                verb = "undid" if isinstance(event, ev.Undone) else "redid"
                echo_err(one_line(f"{verb}: {', '.join(map(display_path, event.restored[:50]))}"), dim=True)
            case ev.WorktreeChanged():
                echo_err(event.message, dim=True)
            case ev.CompactionStarted():
                echo_err("compacting…", dim=True)
            case ev.Compacted():
                echo_err(f"compacted: {event.tokens_before:,} tokens to {event.tokens_after:,}", dim=True)
            case ev.Warned():
                self.end_line()
                echo_err(f"warning: {event.message}", fg="yellow")
            case ev.TurnEnded():
                self.end_line()
                if event.answer is not None:
                    self._unsaid = ""
                    print_json(json.loads(event.answer))
                self._flush(err=event.stop_reason != "done")
                if event.verdict:
                    echo_err(verdict_line(event), fg=VERDICT_COLOURS.get(event.verdict))

    def _flush(self, *, err: bool) -> None:
        if self._unsaid.strip():
            echo(self._unsaid.rstrip("\n"), err=err)
        self._unsaid = ""

    def _announce(self, call_id: str) -> None:
        if call := self._calls.pop(call_id, None):
            echo_err(one_line(f"● {call.tool} {display_of(call).subject}"), fg="blue")

    def _result(self, result: ev.ToolResult) -> None:
        asked = result.call_id in self._previewed
        if result.tool == "accept_changes" and result.status != "ok":
            echo_err(f"✗ {result.output}", fg="yellow")
            return
        if asked and result.status in ("denied", "cancelled") and result.call_id in self._calls:
            return
        self._announce(result.call_id)
        if result.tool == "shell" and not self._output.begun and result.status in ("ok", "error"):
            self._output.add(result.output)
        elif result.status != "ok":
            self._output.finish()
            lines = result.output.strip().split("\n")
            failed_command = result.tool == "shell" and result.status == "error"
            echo_err(one_line(f"✗ {lines[-1 if failed_command else 0]}", 300), fg="red")
        elif result.diff and not asked:
            lines = result.diff.split("\n")
            show_diff("\n".join(lines[:_LINES_SHOWN]))
            if len(lines) > _LINES_SHOWN + 1:
                echo_err(f"  … {len(lines) - _LINES_SHOWN - 1} more lines", dim=True)
        self._output.finish()
        self._output = _Output()


class _Output:
    """The first lines of a command's output as they come, then a line now and then, and its last lines."""

    def __init__(self) -> None:
        self.begun = False
        self._partial = ""
        self._shown, self._last_shown = 0, 0.0
        self._skipped = 0
        self._tail: list[str] = []

    def add(self, text: str) -> None:
        self.begun = True
        *lines, partial = (self._partial + text).split("\n")
        self._partial = partial[:1000]
        room = max(0, _LINES_SHOWN - self._shown)
        for line in lines[:room]:
            self._show(line)
        self._skipped += len(lines[room:])
        self._tail = [*self._tail, *lines[room:]][-5:]
        if self._tail and time.monotonic() - self._last_shown > _GLIMPSE_SECONDS:
            self._tail = self._tail[-1:]
            self._show_tail()

    def finish(self) -> None:
        if self._partial:
            self.add("\n")
        self._show_tail()

    def _show_tail(self) -> None:
        if self._skipped > len(self._tail):
            echo_err("  …", dim=True)
        for line in self._tail:
            self._show(line)
        self._skipped, self._tail = 0, []

    def _show(self, line: str) -> None:
        self._shown, self._last_shown = self._shown + 1, time.monotonic()
        echo_err(f"  │ {line[:300]}", dim=True)


def instructions_line(event: ev.Instructions) -> str | None:
    if not (told := [file for file in event.files if file.status in ("read", "cut")]):
        return None
    size = sum(file.bytes for file in told)
    shown = f"{size} B" if size < 1000 else f"{size / 1000:.1f} KB"
    return f"instructions: {', '.join(display_path(file.path) for file in told)} ({shown})"


def _show_instructions(event: ev.Instructions) -> None:
    if line := instructions_line(event):
        echo_err(line, dim=True)
    for warning in event.warnings:
        echo_err(f"warning: {warning}", fg="yellow")
