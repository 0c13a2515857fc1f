"""Turns a session's updates into lines for the scrollback, and keeps what is still moving."""

import time
from collections import deque
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from harness import Delta
from harness import events as ev
from harness.formatting import (
    check_outcome,
    format_decision,
    hook_label,
    hook_outcome,
    notes_loaded_line,
    plan_changes,
    skills_listed_line,
    verdict_line,
)
from harness_cli.chat import diffs
from harness_cli.chat.paint import format_duration, paint, paint_lines, truncate, width
from harness_cli.output.progress import VERDICT_COLOURS, instructions_line
from harness_cli.output.screen import display_path
from harness_protocol.calls import display_of
from harness_protocol.values import Actor, PlanStep

FOLDED_OUTPUT = 4
FOLDED_DIFF = 40
FOLDED_MESSAGE = 12
_KEPT_OUTPUT = 20_000
_MARKS = {"ok": ("●", "green"), "error": ("✗", "red"), "denied": ("⊘", "yellow")}


@dataclass
class Running:
    label: str
    began: float
    output: str = ""


@dataclass
class Reply:
    item_id: str
    text: str = ""
    thinking: str = ""
    dropped: str = ""
    # How much of the text is in the scrollback. It outlasts a reconnection, which sends the text again.
    printed: int = 0


@dataclass
class Transcript:
    show: Callable[[Iterable[str]], None]
    client_name: str
    waiting: dict[str, ev.UserMessage] = field(default_factory=dict)
    # Deliveries of messages that were sent before the first event shown.
    unmatched: list[ev.MessageDelivered] = field(default_factory=list)
    running: dict[str, Running] = field(default_factory=dict)
    reply: Reply | None = None
    plan: tuple[PlanStep, ...] = ()
    # What the session is busy with and since when, and when a failed request is tried again.
    activity: tuple[str, float] | None = None
    retry_at: float | None = None
    # Things shown in short, latest last, as a heading and a way to get all the lines.
    folded: deque[tuple[str, Callable[[], list[str]]]] = field(default_factory=lambda: deque(maxlen=50))
    _calls: dict[str, ev.ToolCall] = field(default_factory=dict)
    _previewed: set[str] = field(default_factory=set)
    _check: str = ""
    _hooks: set[str] = field(default_factory=set)
    _last_block: str = ""

    def delta(self, delta: Delta) -> None:
        if delta.kind == "tool_output":
            if delta.item_id not in self.running:
                # A user's command has no event until it ends. If it is this terminal's, it is known by name.
                self.running[delta.item_id] = self.running.pop("own", Running("!", time.time()))
            running = self.running[delta.item_id]
            running.output = (running.output + delta.text)[-_KEPT_OUTPUT:]
        elif delta.kind == "discard":
            if self.reply and self.reply.item_id == delta.item_id:
                self.reply.dropped, self.reply.text, self.reply.thinking = self.reply.text, "", ""
            elif delta.item_id in (*self._calls, self._check) and delta.item_id in self.running:
                self.running[delta.item_id].output = ""
            else:
                self.running.pop(delta.item_id, None)
        elif delta.kind == "thinking":
            self._reply(delta.item_id).thinking += delta.text
        elif delta.kind == "text":
            reply = self._reply(delta.item_id)
            reply.text += delta.text
            if "\n" in delta.text:
                from harness_cli.chat import markdown

                self._print_reply(reply, reply.printed + markdown.stable_length(reply.text[reply.printed :]))

    def event(self, event: ev.Event) -> None:
        match event:
            case ev.UserMessage():
                self.waiting[event.message_id] = event
            case ev.MessageWithdrawn():
                self.waiting.pop(event.message_id, None)
            case ev.MessageDelivered() if message := self.waiting.pop(event.message_id, None):
                self._user(message)
            case ev.MessageDelivered():
                self.unmatched.append(event)
            case ev.AssistantMessage():
                reply = self._reply(event.item_id)
                reply.text, reply.thinking = event.text, event.thinking
                self._print_reply(reply, len(reply.text), last=True)
                self.reply = None
            case ev.ToolCall():
                self._calls[event.call_id] = event
            case ev.ToolStarted():
                self.running[event.call_id] = Running(self._label(event.call_id, event.tool), _seconds(event))
            case ev.ToolResult():
                self._result(event)
            case ev.UserCommand():
                self.running.pop(event.item_id, None)
                head = paint(f"! {event.command}", "bold", "magenta") + self._author(event.by)
                self._block("user", [head, *self._output(f"! {event.command}", event.output, 20)])
            case ev.ApprovalResolved():
                self._previewed.add(event.call_id)
                self.note(format_decision(event, self.client_name))
            case ev.ChildApproval(event=ev.ApprovalResolved() as answer):
                self.note(format_decision(answer, self.client_name))
            case ev.CheckStarted():
                self._end_check()
                self._check = event.check_id
                self.running[event.check_id] = Running(
                    f"check {event.name}: {event.command}", _seconds(event)
                )
            case ev.CheckResult():
                self._checked(event)
            case ev.HookStarted():
                self._hooks.add(event.hook_id)
                self.running[event.hook_id] = Running(hook_label(event), _seconds(event))
            case ev.HookResult():
                self._hooks.discard(event.hook_id)
                self.running.pop(event.hook_id, None)
                for line in hook_outcome(event):
                    self.note(line, "dim" if event.decision == "pass" else "yellow")
            case ev.Nudge():
                self.note(event.message, "yellow")
            case ev.PlanUpdated():
                for line in plan_changes(self.plan, event.steps):
                    self.note(line, "cyan")
                self.plan = event.steps
            case _:
                self._lifecycle(event)

    def asker(self, relayed: ev.ChildApproval) -> list[str]:
        """The line above a child's request for approval."""
        return [
            paint(truncate(f"From the subagent: {self._label(relayed.call_id, 'delegate')}", width()), "dim")
        ]

    def note(self, text: str, *styles: str) -> None:
        self._block("tool", paint_lines(text, *(styles or ("dim",)), indent="  "))

    def block(self, rows: list[str]) -> None:
        self._block("aside", rows)

    def _lifecycle(self, event: ev.Event) -> None:
        match event:
            case ev.TurnStarted() | ev.TurnResumed():
                self.activity = "working", _seconds(event)
            case ev.TurnPaused(stop_reason="awaiting_child"):
                self.activity = "subagents at work (/agents)", _seconds(event)
            case ev.TurnPaused():
                self._stop()
                if event.stop_reason != "awaiting_human":
                    back = "; /undo rolls back" * (event.stop_reason == "repair_limit")
                    self.note(f"Paused: {event.message or event.stop_reason} /go carries on{back}.", "yellow")
            case ev.TurnEnded():
                if self.reply and self.reply.dropped:
                    # What was on screen when the user interrupted stays there.
                    self.reply.text = self.reply.dropped
                    self._print_reply(self.reply, len(self.reply.text))
                self._stop()
                if event.error:
                    self.note(f"error: {event.error.message}", "red")
                elif event.stop_reason == "cancelled":
                    self.note("Interrupted.", "yellow")
                if verdict := event.verdict:
                    self.note(verdict_line(event), VERDICT_COLOURS.get(verdict, "dim"))
            case ev.NotesLoaded():
                self.note(notes_loaded_line(event))
            case ev.SkillsListed():
                self.note(skills_listed_line(event))
            case ev.Instructions():
                if told := instructions_line(event):
                    self.note(told)
                for warning in event.warnings:
                    self.note(f"warning: {warning}", "yellow")
            case ev.CompactionStarted():
                self.activity = "compacting", _seconds(event)
            case ev.Compacted() | ev.Warned(kind="compaction_failed"):
                self.activity = ("working", _seconds(event)) if event.turn_id else None
                if isinstance(event, ev.Warned):
                    self.note(event.message, "yellow")
                else:
                    self.note(f"compacted: {event.tokens_before:,} tokens to {event.tokens_after:,}")
                    self._fold("the summary", event.summary or "")
            case ev.Warned(kind="restarted"):
                self._end_hooks()
            case ev.Warned():
                self.retry_at = None if event.retry_ms is None else _seconds(event) + event.retry_ms / 1000
                self.note(f"warning: {event.message}", "yellow")
            case ev.SessionConfigured():
                for name in ("model", "mode", "effort", "title", "folder"):
                    if value := getattr(event, name):
                        self.note(f"{name}: {value}{self._by(event.by)}")
            case ev.SessionCreated(worktree=str(path)):
                self.note(
                    f"Working in {display_path(path)}. "
                    "/worktree shows its changes; /worktree accept takes them."
                )
            case ev.WorktreeChanged():
                self.note(event.message, "yellow" if event.conflicts else "none")
            case ev.Undone() | ev.Redone():
                self.note("Undone:" if isinstance(event, ev.Undone) else "Redone:", "bold")
                for path in event.restored:
                    self.note(
                        f"{'removed' if path in event.removed else 'restored'} {display_path(path)}", "none"
                    )
                for path, reason in event.left.items():
                    self.note(f"left {display_path(path)}: {reason}", "yellow")

    def _end_check(self) -> None:
        """One that was cut off gets no result."""
        self.running.pop(self._check, None)

    def _checked(self, result: ev.CheckResult) -> None:
        self._end_check()
        label, after = (
            f"check {result.name} {check_outcome(result)}",
            format_duration(result.duration_ms / 1000),
        )
        mark = paint("✓", "green") if result.passed else paint("✗", "red")
        output = self._output(label, result.output, FOLDED_OUTPUT)
        self._block(
            "tool", [f"{mark} {paint(label)}  {paint(after, 'dim')}", *([] if result.passed else output)]
        )

    def _end_hooks(self) -> None:
        while self._hooks:
            self.running.pop(self._hooks.pop(), None)

    def _stop(self) -> None:
        self._end_check()
        self._end_hooks()
        self._reply(None)
        self.activity = self.retry_at = self.reply = None

    def _reply(self, item_id: str | None) -> Reply:
        if not self.reply or self.reply.item_id != item_id:
            if self.reply and self.reply.printed:
                self.note("(that reply was cut off)")
            self.reply, self.retry_at = Reply(item_id or ""), None
        return self.reply

    def _print_reply(self, reply: Reply, end: int, *, last: bool = False) -> None:
        if not reply.printed and reply.thinking and (end or last):
            self.note(f"∴ thought for {len(reply.thinking.split()):,} words (ctrl+o)")
            self._fold("thinking", reply.thinking)
        if text := reply.text[reply.printed : end].strip("\n"):
            from harness_cli.chat import markdown

            self._block("reply", markdown.render(text, width()))
        reply.printed = max(reply.printed, end)

    def _user(self, message: ev.UserMessage) -> None:
        first, *rest = message.text.rstrip().split("\n")
        rows = [paint("› ", "bold", "cyan") + paint(first, "bold") + self._author(message.by)]
        rows += [paint(f"  {line}", "bold") for line in rest[:FOLDED_MESSAGE]]
        if len(rest) > FOLDED_MESSAGE:
            rows.append(paint(f"  … {len(rest) - FOLDED_MESSAGE:,} more lines (ctrl+o)", "dim"))
            self._fold("the message", message.text)
        attached = [each.path for each in message.attachments] + ["an image"] * len(message.images)
        self._block("user", rows + [paint(f"  attached: {', '.join(attached)}", "dim")] * bool(attached))

    def _result(self, result: ev.ToolResult) -> None:
        label = self._label(result.call_id, result.tool)
        self.running.pop(result.call_id, None)
        self._calls.pop(result.call_id, None)
        previewed = result.call_id in self._previewed
        self._previewed.discard(result.call_id)
        if result.tool in ("plan", "question") and result.status == "ok":
            # The steps or the answer say it all.
            return
        mark, colour = _MARKS.get(result.status, ("○", "yellow"))
        after = (
            format_duration(result.duration_ms / 1000) if result.status in ("ok", "error") else result.status
        )
        rows = [f"{paint(mark, colour)} {truncate(label, width() - len(after) - 4)}  {paint(after, 'dim')}"]
        if result.diff:
            whole = diffs.render(result.diff, names=result.tool in ("skill", "accept_changes"))
            if not previewed:
                rows += whole[:FOLDED_DIFF] + [_more(len(whole) - FOLDED_DIFF)] * (len(whole) > FOLDED_DIFF)
            # What follows the summary is a warning, such as that the file no longer parses.
            rows += [paint(f"  {line}", "yellow") for line in result.output.split("\n")[1:]]
            self.folded.append((label, lambda: whole))
        elif result.tool == "accept_changes":
            rows += paint_lines(result.output, colour, indent="  ")
        elif result.status == "ok" and result.tool not in ("shell", "job"):
            self._fold(label, result.output)
        elif not (previewed and result.status == "denied"):
            rows += self._output(
                label, result.output, FOLDED_OUTPUT, tail=result.tool in ("shell", "job", "plan")
            )
        self._block("tool", rows)

    def _output(self, label: str, text: str, most: int, *, tail: bool = True) -> list[str]:
        self._fold(label, text)
        every = text.rstrip().split("\n")
        rows = [
            paint(f"  {truncate(line, width() - 2)}", "dim")
            for line in (every[-most:] if tail else every[:most])
        ]
        more = [_more(len(every) - most)] * (len(every) > most)
        return more + rows if tail else rows + more

    def _fold(self, label: str, text: str) -> None:
        if text.strip():
            self.folded.append((label, lambda: paint_lines(text.rstrip(), indent="  ")))

    def _label(self, call_id: str, tool: str) -> str:
        call = self._calls.get(call_id)
        what = display_of(call).subject if call else ""
        return f"{tool} {display_path(what) if what.startswith('/') and tool != 'shell' else what}".rstrip()

    def _by(self, by: Actor | None) -> str:
        return f" ({by.name}, {by.client})" if by and by.client != self.client_name else ""

    def _author(self, by: Actor | None) -> str:
        return paint(self._by(by), "dim")

    def _block(self, kind: str, rows: list[str]) -> None:
        """A run of tool lines and notes stays together; all else is set off by a blank line."""
        self.show([""] * (kind != "tool" or self._last_block not in ("tool", "")) + rows)
        self._last_block = kind


def _more(count: int) -> str:
    return paint(f"  … {count:,} more lines (ctrl+o)", "dim")


def _seconds(event: ev.Event) -> float:
    return datetime.fromisoformat(event.time).timestamp()
