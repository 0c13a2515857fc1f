"""Draws a session's transcript in the chat's scrollback, and tracks what is still in progress."""

import time
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from datetime import datetime

from harness import Delta
from harness import events as ev
from harness.formatting import plan_changes
from harness.notices import REPLY_CUT_OFF, SLASH_HINTS, Notice
from harness.transcript import Approval, Call, Check, Hook, Message, Plan, Row, TranscriptModel
from harness_cli.chat import diffs
from harness_cli.chat.paint import format_duration, paint, paint_lines, truncate, width
from harness_cli.chat.wrapping import wrap
from harness_cli.output.progress import TONE_COLOURS
from harness_cli.output.screen import display_path
from harness_protocol.rewinds import Rewinds
from harness_protocol.shipping import GIT_ITEM
from harness_protocol.values import Actor

FOLDED_OUTPUT = 4
FOLDED_DIFF = 40
FOLDED_MESSAGE = 12
_KEPT_OUTPUT = 20_000
_MARKS = {"ok": ("●", "green"), "error": ("✗", "red"), "denied": ("⊘", "yellow")}


@dataclass
class Running:
    """A call, check, hook or user's command that is shown with a spinner."""

    label: str
    began: float
    output: str = ""


@dataclass
class Reply:
    """The model's reply while it streams."""

    item_id: str
    text: str = ""
    thinking: str = ""
    # Text that the daemon discarded, which stays on screen if the turn then ends.
    dropped: str = ""
    # How much of the text is in the scrollback. It outlasts a reconnection, which sends the text again.
    printed: int = 0


@dataclass
class Transcript:
    show: Callable[[Iterable[str]], None]
    client_name: str
    model: TranscriptModel = field(init=False)
    running: dict[str, Running] = field(default_factory=dict)
    reply: Reply | None = None
    # What the session is busy with and since when, and when a failed request is retried.
    activity: tuple[str, float] | None = None
    retry_at: float | None = None
    # Nothing is collapsed, as in the transcript viewer.
    full: bool = False
    # Applied ahead of a page of history, so that its rewound turns are drawn as such.
    rewinds: Rewinds = field(default_factory=Rewinds)
    _last_block: str = ""

    def __post_init__(self) -> None:
        self.model = TranscriptModel(self.client_name, display_path)

    def delta(self, delta: Delta) -> None:
        if delta.kind == "tool_output":
            if delta.item_id == GIT_ITEM:
                self.running.setdefault(GIT_ITEM, Running("git", time.time()))
            elif delta.item_id not in self.running:
                # A user's command has no event until it ends. This terminal's own is listed as "own".
                self.running[delta.item_id] = self.running.pop("own", Running("!", time.time()))
            running = self.running[delta.item_id]
            running.output = (running.output + delta.text)[-_KEPT_OUTPUT:]
        elif delta.kind == "discard":
            if self.reply and self.reply.item_id == delta.item_id:
                self.reply.dropped, self.reply.text, self.reply.thinking = self.reply.text, "", ""
            elif delta.item_id in self.model.calls and delta.item_id in self.running:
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
        self._track_activity(event)
        self.rewinds.apply(event)
        rewound = self.rewinds.dropped(event.seq)
        for row in self.model.apply(event):
            if not rewound:
                self._draw(row, event)
            elif isinstance(row, Message) and not row.withdrawn:
                self._block("user", [paint(f"↶ rewound: {truncate(row.event.text, width() - 11)}", "dim")])

    def asker(self, relayed: ev.ChildApproval) -> list[str]:
        """Returns the line that goes above a subagent's approval request."""
        rows = self.model.apply(relayed)
        return [paint(truncate(row.text, width()), "dim") for row in rows if isinstance(row, Approval)]

    def note(self, text: str, *styles: str) -> None:
        self._block("tool", wrap(paint_lines(text, *(styles or ("dim",)), indent="  ")))

    def block(self, rows: list[str]) -> None:
        self._block("aside", rows)

    def _draw(self, row: Row, event: ev.Event) -> None:
        match row:
            case Message(withdrawn=False):
                self._user(row.event)
            case ev.AssistantMessage():
                reply = self._reply(row.item_id)
                reply.text, reply.thinking = row.text, row.thinking
                self._print_reply(reply, len(reply.text), last=True)
                self.reply = None
            case ev.Reviewed():
                from harness_cli.chat import markdown

                self._block("reply", markdown.render(row.text, width()))
            case ev.UserCommand():
                self.running.pop(row.item_id, None)
                label = f"Worktree set-up: {row.command}" if row.setup else f"! {row.command}"
                head = paint(label, "bold", "magenta") + self._author(row.by)
                self._block("user", [head, *self._output(row.output, 20)])
            case Call(status="running") | Hook(finished=False):
                self.running[row.id] = Running(row.label, _seconds(event))
            case Call(finished=True) | Hook():
                self.running.pop(row.id, None)
                if isinstance(row, Call) and (row.display.output != "hidden" or row.status != "ok"):
                    self._result(row)
            case Approval(event=ev.ApprovalResolved()):
                self.note(row.text)
            case Plan():
                for line in plan_changes(row.previous, row.steps):
                    self.note(line, "cyan")
            case Notice(topic="rewind"):
                hint = "" if event.seq in self.rewinds.taken_back else SLASH_HINTS["rewind"].replace("`", "")
                heading, *rest = f"↶ {row.text}{hint}".split("\n")
                colour = TONE_COLOURS.get(row.tone, "dim")
                self.block(wrap([paint(heading, "bold"), *(paint(f"  {line}", colour) for line in rest)]))
                self._detail(row.detail)
            # The footer shows the folder, and the chat reports a restart when it reconnects.
            case Notice() if row.topic not in ("started", "restarted"):
                hint = SLASH_HINTS.get(row.topic, "").replace("`", "")
                self.note(row.text + hint, TONE_COLOURS.get(row.tone, "dim"))
                self._detail(row.detail)

    def _track_activity(self, event: ev.Event) -> None:
        match event:
            case ev.TurnStarted() | ev.TurnResumed():
                self.activity = "working", _seconds(event)
            case ev.TurnPaused(stop_reason="awaiting_child"):
                self.activity = "subagents running (/agents)", _seconds(event)
            case ev.TurnPaused() | ev.TurnEnded():
                if isinstance(event, ev.TurnEnded) and self.reply and self.reply.dropped:
                    self.reply.text = self.reply.dropped
                    self._print_reply(self.reply, len(self.reply.text))
                self._reply(None)
                self.activity = self.retry_at = self.reply = None
            case ev.CompactionStarted():
                self.activity = "compacting", _seconds(event)
            case ev.Compacted() | ev.Warned(kind="compaction_failed"):
                self.activity = ("working", _seconds(event)) if event.turn_id else None
            case ev.Warned():
                self.retry_at = None if event.retry_ms is None else _seconds(event) + event.retry_ms / 1000

    def _reply(self, item_id: str | None) -> Reply:
        if not self.reply or self.reply.item_id != item_id:
            if self.reply and self.reply.printed:
                self.note(REPLY_CUT_OFF)
            self.reply, self.retry_at = Reply(item_id or ""), None
        return self.reply

    def _print_reply(self, reply: Reply, end: int, *, last: bool = False) -> None:
        if not reply.printed and reply.thinking and (end or last):
            self.note(
                f"∴ thought for {len(reply.thinking.split()):,} words{'' if self.full else ' (ctrl+o)'}"
            )
            self._detail(reply.thinking)
        if text := reply.text[reply.printed : end].strip("\n"):
            from harness_cli.chat import markdown

            self._block("reply", markdown.render(text, width()))
        reply.printed = max(reply.printed, end)

    def _user(self, message: ev.UserMessage) -> None:
        first, *rest = message.text.rstrip().split("\n")
        lines = [paint("› ", "bold", "cyan") + paint(first, "bold") + self._author(message.by)]
        shown = rest if self.full else rest[:FOLDED_MESSAGE]
        lines += [paint(f"  {line}", "bold") for line in shown]
        more = _more(len(rest) - len(shown))
        attached = [each.label for each in message.context] + [each.path for each in message.attachments]
        if attached := attached + ["an image" for _ in message.images]:
            more.append(paint(f"  attached: {', '.join(attached)}", "dim"))
        self._block("user", wrap(lines + more))

    def _result(self, call: Call) -> None:
        label, style = call.label, call.display.output
        mark, colour = _MARKS.get(call.status, ("○", "yellow"))
        if isinstance(call, Check):
            label, mark = f"check {call.name} {call.outcome}", "✓" if call.status == "ok" else mark
        after = format_duration(call.duration_ms / 1000) if call.status in ("ok", "error") else call.status
        if call.summary:
            after = f"{call.summary if self.full else _shorten_start(call.summary, width() // 2)} · {after}"
        first, *rest = label.split("\n") if self.full else [truncate(label, width() - len(after) - 4)]
        lines = [f"{paint(mark, colour)} {paint(first)}  {paint(after, 'dim')}"]
        lines += [paint(f"  {line}") for line in rest]
        if call.diff:
            whole = diffs.render(call.diff, names="path" not in call.arguments)
            if self.full:
                lines += whole
            elif not call.previewed:
                lines += whole[:FOLDED_DIFF] + _more(len(whole) - FOLDED_DIFF)
            # What follows the summary is a warning, such as that the file no longer parses.
            lines += [paint(f"  {line}", "yellow") for line in call.output.split("\n")[1:]]
        elif style == "full":
            lines += wrap(paint_lines(call.output, colour, indent="  "))
        elif call.output and (self.full or _shows_output(call)):
            tail = style != "collapsed" or call.display.kind == "execute"
            lines += self._output(call.output, FOLDED_OUTPUT, tail=tail)
        self._block("tool", lines)

    def _output(self, text: str, limit: int, *, tail: bool = True) -> list[str]:
        if self.full:
            return paint_lines(text.rstrip(), "dim", indent="  ")
        lines = text.rstrip().split("\n")
        kept, more = lines[-limit:] if tail else lines[:limit], _more(len(lines) - limit)
        shown = [paint(f"  {truncate(line, width() - 2)}", "dim") for line in kept]
        return more + shown if tail else shown + more

    def _detail(self, text: str) -> None:
        if self.full and text.strip():
            self.show(wrap(paint_lines(text.rstrip(), "dim", indent="    ")))

    def _author(self, by: Actor | None) -> str:
        return paint(f" ({by.name}, {by.client})", "dim") if by and by.client != self.client_name else ""

    def _block(self, kind: str, lines: list[str]) -> None:
        """Prints lines after a blank one, except that consecutive calls and notes stay together."""
        self.show(lines if kind == "tool" and self._last_block in ("tool", "") else ["", *lines])
        self._last_block = kind


def _shows_output(call: Call) -> bool:
    """Whether the start or end of a call's output is worth its room in the scrollback."""
    if call.status == "ok":
        return call.display.output == "tail"
    return not (call.decision and call.status == "denied")


def _shorten_start(text: str, length: int) -> str:
    """Cuts a summary at its start, since its count comes last."""
    return text if len(text) <= length else f"…{text[1 - length :]}"


def _more(count: int) -> list[str]:
    return [paint(f"  … {count:,} more lines (ctrl+o)", "dim")] if count > 0 else []


def _seconds(event: ev.Event) -> float:
    return datetime.fromisoformat(event.time).timestamp()
