"""Prints a turn's transcript outside the chat: the answer on stdout, and everything else on stderr."""

import json
import sys
import time

from harness import Delta
from harness import events as ev
from harness.formatting import plan_changes
from harness.notices import REPLY_CUT_OFF, Notice
from harness.stream import Update
from harness.transcript import Approval, Call, Check, Message, Plan, Row, TranscriptModel
from harness_cli.output.preview import show_diff, show_request
from harness_cli.output.screen import display_path, echo, echo_err, one_line, print_json, short_id

TONE_COLOURS = {"good": "green", "warn": "yellow", "bad": "red"}
# The commands that follow a turn report these topics themselves, with what to do next.
_REPORTED_BY_CALLER = ("started", "worktree", "paused", "repair_limit", "error", "cancelled")
# The limit for a command's live output, and for the diff of an edit that needed no approval.
_LINES_SHOWN = 30
_SAMPLE_SECONDS = 2


class Progress:
    """Prints each update that it is called with. `messages` adds users' messages, `history` every notice.

    With `prompts`, a request is held back while another is open, until `show_before_prompt` is given it.
    """

    def __init__(self, *, messages: bool = False, history: bool = False, prompts: bool = False) -> None:
        self.model = TranscriptModel(format_path=display_path)
        self._messages, self._skipped_topics = messages, () if history else _REPORTED_BY_CALLER
        # Whether a reply is the answer is known only at its end, so it streams only if both go to a terminal.
        self._streaming = sys.stdout.isatty() and sys.stderr.isatty()
        self._streamed: str | None = None
        self._mid_line = False
        self._thinking: str | None = None
        self._held_reply = ""
        self._held_is_cut = False
        self._announced: set[str] = set()
        self._output = _Output()
        self._prompts = prompts
        # The open requests by approval, each with the line that names its subagent, and the last one shown.
        self._requests: dict[str, str] = {}
        self._shown_request: str | None = None

    def __call__(self, update: Update) -> None:
        if isinstance(update, Delta):
            self._delta(update)
        elif isinstance(update, ev.BaseEvent):
            self._event(update)

    def end_line(self) -> None:
        if self._mid_line:
            echo()
            self._mid_line = False

    def show_before_prompt(self, request: ev.ApprovalRequested) -> None:
        """Makes a request the last one on the screen, so that an answer cannot be meant for another."""
        self._requests.setdefault(request.approval_id, "")
        if self._shown_request != request.approval_id:
            self.end_line()
            self._show_request(request)

    def _show_request(self, request: ev.ApprovalRequested) -> None:
        self._shown_request = request.approval_id
        if asker := self._requests[request.approval_id]:
            echo_err(one_line(asker), fg="yellow")
        show_request(request)

    def _delta(self, delta: Delta) -> None:
        call = self.model.calls.get(delta.item_id)
        if call and call.child_id:
            for line in delta.text.splitlines():
                echo_err(f"  {short_id(call.child_id)} │ {one_line(line)}", dim=True)
        elif delta.kind == "tool_output":
            if call:
                self._announce(call)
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
            echo_err(REPLY_CUT_OFF, dim=True)

    def _event(self, event: ev.Event) -> None:
        match event:
            case ev.AssistantMessage() | ev.Nudge() if self._held_is_cut:
                pass
            case ev.AssistantMessage() | ev.ToolCall() | ev.Nudge():
                self._flush(err=True)
            case ev.MessageDelivered() if self._held_is_cut:
                self._flush(err=True)
            case ev.UserMessage() if event.schema is not None:
                # Only an answer that has been validated may reach stdout.
                self._streaming = False
            case ev.CompactionStarted():
                echo_err("compacting…", dim=True)
            case ev.TurnEnded():
                self.end_line()
                if event.answer is not None:
                    self._held_reply = ""
                    print_json(json.loads(event.answer))
                self._flush(err=event.stop_reason != "done")
        for row in self.model.apply(event):
            self._draw(row, event.session_id)

    def _draw(self, row: Row, session_id: str) -> None:
        self.end_line()
        match row:
            case Message(withdrawn=False) if self._messages:
                echo_err(f"> {row.event.text}", bold=True)
            case ev.AssistantMessage():
                self._held_reply += "" if self._streamed == row.item_id else row.text
                self._held_is_cut = row.incomplete
            case ev.Reviewed():
                self._held_reply += row.text
            case Approval(event=ev.ApprovalRequested() as request):
                self._requests[request.approval_id] = row.text if row.from_subagent else ""
                if not (self._prompts and self._shown_request in self._requests):
                    self._show_request(request)
            case Approval():
                self._requests.pop(row.event.approval_id, None)
                echo_err(f"  {row.text}", dim=True)
            # A read or a search is printed with its result, which completes its line.
            case Call(status="running") if row.display.kind not in ("read", "search"):
                if row.display.output != "hidden":
                    self._announce(row)
            case Call(finished=True):
                self._result(row)
                self._output.finish()
                self._output = _Output()
            case ev.UserCommand(setup=True):
                self._output.finish()
                self._output = _Output()
                echo_err(one_line(f"The worktree's set-up ran: {row.command}"), dim=True)
            case Plan():
                for line in plan_changes(row.previous, row.steps):
                    echo_err(one_line(line), fg="cyan")
            case Notice(topic="suggested_check"):
                echo_err(
                    f"{row.text} To keep it: `harness attach {short_id(session_id)}`, then /check.", dim=True
                )
            case Notice() if row.topic not in self._skipped_topics:
                echo_err(row.text, fg=TONE_COLOURS.get(row.tone), dim=row.tone == "info")

    def _flush(self, *, err: bool) -> None:
        if self._held_reply.strip():
            echo(self._held_reply.rstrip("\n"), err=err)
        self._held_reply, self._held_is_cut = "", False

    def _announce(self, call: Call) -> None:
        if call.id not in self._announced:
            self._announced.add(call.id)
            self._output = _Output()
            summary = f" · {one_line(call.summary)}" if call.summary else ""
            echo_err(one_line(f"● {call.label}") + summary, fg="blue")
            if call.child_id:
                echo_err(f"  in session {short_id(call.child_id)}", dim=True)

    def _result(self, call: Call) -> None:
        style, ok = call.display.output, call.status == "ok"
        refused = call.decision and call.status in ("denied", "cancelled") and call.id not in self._announced
        if (style == "hidden" and ok) or (refused and style != "full"):
            return
        self._announce(call)
        if isinstance(call, Check):
            if not self._output.begun and not ok:
                self._output.add(call.output)
            self._output.finish()
            echo_err(f"  {call.name} {call.outcome}", fg="green" if ok else "red")
        elif style == "tail" and not self._output.begun and call.status in ("ok", "error"):
            self._output.add(call.output)
        elif style == "full":
            echo_err(f"  {call.output}" if ok else f"✗ {call.output}", fg=None if ok else "yellow")
        elif not ok:
            self._output.finish()
            lines = call.output.strip().split("\n")
            failed_command = call.display.kind == "execute" and call.status == "error"
            echo_err(one_line(f"✗ {lines[-1 if failed_command else 0]}", 300), fg="red")
        if call.diff and not call.previewed:
            lines = call.diff.split("\n")
            show_diff("\n".join(lines[:_LINES_SHOWN]))
            if len(lines) > _LINES_SHOWN + 1:
                echo_err(f"  … {len(lines) - _LINES_SHOWN - 1} more lines", dim=True)


class _Output:
    """Prints a command's output in brief: its first lines, then a sample now and then, and its last lines."""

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
        if self._tail and time.monotonic() - self._last_shown > _SAMPLE_SECONDS:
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
