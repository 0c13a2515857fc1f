"""Folds a session's events into a trace. It reads no clock, so the same events give the same trace."""

from collections import Counter
from collections.abc import Iterable
from datetime import datetime, timedelta
from typing import Any

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.calls import display_of
from harness_protocol.rewinds import Rewinds
from harness_protocol.traces import EntryKind, TraceEntry, TraceTotals, TraceTurn
from harness_protocol.values import CommandRun, Failure, Usage
from harness_server.common.text import clip
from harness_server.traces.lines import LINE, failure_line, line

_MILLISECOND = timedelta(milliseconds=1)


class _Turn(Struct):
    number: int
    turn_id: str
    seq: int
    model: str
    start: str
    end: str
    goal: str | None = None
    stop_reason: str | None = None
    verdict: str | None = None
    ran: tuple[CommandRun, ...] = ()
    error: Failure | None = None
    copied: bool = False
    paused: str | None = None
    waiting_ms: int = 0
    steps: int = 0


class Tracer(Struct):
    model: str = ""
    mode: str = ""
    _turns: list[_Turn] = field(default_factory=list)
    _turn: _Turn | None = None
    _entries: list[TraceEntry] = field(default_factory=list)
    # The index in `_entries` of each unfinished entry, by its id or kind.
    _open: dict[str, int] = field(default_factory=dict)
    _background_hooks: set[str] = field(default_factory=set)
    # Calls that have not started. They join `_entries` when they do, to keep it in time order.
    _pending: dict[str, TraceEntry] = field(default_factory=dict)
    _messages: dict[str, str] = field(default_factory=dict)
    _rewinds: Rewinds = field(default_factory=Rewinds)
    # The times of the latest commit and of the one before.
    _now: str = ""
    _before: str = ""

    def feed(self, events: Iterable[ev.Event]) -> None:
        for event in events:
            if event.time != self._now:
                self._before, self._now = self._now, event.time
            if self._turn:
                self._turn.end = event.time
            self._rewinds.apply(event)
            self._trace_turn(event)
            self._trace_work(event)
            self._trace_hooks(event)
            self._trace_notes(event)

    def result(self) -> tuple[TraceTotals, list[TraceTurn], list[TraceEntry]]:
        entries = [*self._entries, *self._pending.values()]
        for index in self._open.values():
            entries[index] = replace(entries[index], duration_ms=_between(entries[index].start, self._now))
        by_turn: dict[int | None, list[TraceEntry]] = {}
        for entry in entries:
            by_turn.setdefault(entry.turn, []).append(entry)
        turns = [
            TraceTurn(
                number=turn.number,
                turn_id=turn.turn_id,
                goal=turn.goal or "",
                model=turn.model,
                start=turn.start,
                stop_reason=turn.stop_reason,
                verdict=turn.verdict,
                ran=turn.ran,
                error=turn.error,
                copied=turn.copied,
                rewound=self._rewinds.dropped(turn.seq),
                totals=_totals([turn], by_turn.get(turn.number, [])),
            )
            for turn in self._turns
        ]
        return _totals(self._turns, entries), turns, entries

    def _trace_turn(self, event: ev.Event) -> None:
        turn = self._turn
        match event:
            case ev.TurnStarted():
                number = len(self._turns) + 1
                self._turn = _Turn(number, event.turn_id or "", event.seq, self.model, event.time, event.time)
                self._turns.append(self._turn)
            case ev.UserMessage():
                self._messages[event.message_id] = line(event.text) or "An image"
            case ev.MessageDelivered() if turn and turn.goal is None:
                turn.goal = self._messages.pop(event.message_id, "")
            case ev.MessageDelivered():
                self._add(event, "message", text=self._messages.pop(event.message_id, ""))
            case ev.TurnPaused() if turn:
                self._end_pause(turn)
                turn.stop_reason = reason = event.stop_reason
                turn.paused = None if reason == "awaiting_child" else event.time
                # An approval or a subagent's call has an entry of its own.
                if reason not in ("awaiting_human", "awaiting_child"):
                    text = line(event.message or "")
                    self._begin("pause", self._entry(event, "pause", name=reason, text=text, failed=True))
            case ev.TurnResumed() if turn:
                self._end_pause(turn)
            case ev.TurnEnded() if turn:
                self._end_pause(turn)
                turn.stop_reason, turn.verdict, turn.ran = event.stop_reason, event.verdict, event.ran
                turn.error = event.error and Failure(event.error.kind, clip(event.error.message, 4 * LINE))
                self._turn = None
            case ev.SessionForked():
                self._mark_forked()
                self._add(event, "note", text=f"Forked from {event.from_session_id[:8]}.")

    def _trace_work(self, event: ev.Event) -> None:
        match event:
            case ev.AssistantMessage() if turn := self._turn:
                turn.steps += 1
                began = datetime.fromisoformat(event.time) - event.latency_ms * _MILLISECOND
                start = max(began.isoformat(timespec="microseconds").replace("+00:00", "Z"), turn.start)
                step = self._entry(event, "step", text=line(event.text), step=turn.steps, model=event.model)
                step = replace(step, start=start, duration_ms=event.latency_ms)
                self._entries.append(replace(step, usage=event.usage, cost=event.cost))
            case ev.ToolCall():
                call = self._entry(event, "call", name=event.tool, text=line(display_of(event).subject))
                number = self._turn and self._turn.steps
                call = replace(call, status="open", step=number, call_id=event.call_id)
                self._pending[event.call_id] = call
            case ev.ToolStarted():
                self._start_call(event.call_id)
            case ev.ToolResult():
                self._start_call(event.call_id)
                failed = event.status not in ("ok", "cancelled")
                detail = failure_line(event.output) if failed else ""
                fields = {"failed": failed, "detail": detail, "usage": event.usage, "cost": event.cost}
                self._end(event.call_id, event.status, event.duration_ms, **fields)
            case ev.ChildApproval():
                # Trace the subagent's event under this session's seq, time and `delegate` call.
                own = replace(event.event, seq=event.seq, time=event.time, call_id=event.call_id)
                self._trace_work(own)
            case ev.ApprovalRequested():
                text = line(event.reason if event.choices is None else event.preview.text)
                asking = self._entry(event, "approval", name=event.tool, text=text, call_id=event.call_id)
                self._begin(event.approval_id, asking)
            case ev.ApprovalResolved():
                who = f"by {event.by.name} ({event.by.client})" if event.by else ""
                detail = line(": ".join(filter(None, (who, event.answer or event.reason))))
                self._end(event.approval_id, event.decision, detail=detail)
            case ev.CheckStarted():
                self._end("check", "cancelled")
                self._begin("check", self._entry(event, "check", name=event.name, text=line(event.command)))
            case ev.CheckResult(passed=True):
                self._end("check", "ok", event.duration_ms)
            case ev.CheckResult():
                note = " (it failed before this turn too)" if event.failed_before else ""
                detail = failure_line(event.output) + note
                self._end("check", "error", event.duration_ms, failed=True, detail=detail)
            case ev.TurnEnded() | ev.TurnPaused() | ev.Warned(kind="restarted"):
                self._end("check", "cancelled")
            case ev.CompactionStarted():
                self._end("compaction", "cancelled")
                self._begin("compaction", self._entry(event, "compaction", name=event.reason))
            case ev.Compacted():
                text = f"{event.tokens_before:,} → {event.tokens_after:,} tokens"
                self._end("compaction", "ok", text=text, model=self.model, usage=event.usage, cost=event.cost)
            case ev.Warned() if event.usage and (index := self._open.get("compaction")) is not None:
                spent = {"model": self.model, "usage": event.usage, "cost": event.cost}
                self._add(event, "compaction", name=self._entries[index].name, status="cancelled", **spent)
            case ev.Warned(kind="compaction_failed"):
                self._end("compaction", "error", failed=True, detail=line(event.message))

    def _trace_hooks(self, event: ev.Event) -> None:
        match event:
            case ev.HookStarted():
                hook = self._entry(event, "hook", name=event.event, text=line(event.command))
                self._begin(event.hook_id, replace(hook, call_id=event.call_id))
                if event.background:
                    self._background_hooks.add(event.hook_id)
            case ev.HookResult():
                status = {"pass": "ok", "failed": "error"}.get(event.decision, event.decision)
                context = event.context and f"added context: {event.context}"
                detail = event.reason or event.message or context
                failed = event.decision not in ("pass", "ask")
                self._end(event.hook_id, status, event.duration_ms, failed=failed, detail=line(detail))
            case ev.TurnEnded() | ev.TurnPaused() | ev.Warned(kind="restarted"):
                for key in [key for key, index in self._open.items() if self._entries[index].kind == "hook"]:
                    if key not in self._background_hooks or isinstance(event, ev.Warned):
                        self._end(key, "cancelled")

    def _trace_notes(self, event: ev.Event) -> None:
        match event:
            case ev.SessionCreated():
                self.model, self.mode = event.model, event.mode
            case ev.SessionConfigured():
                self.model, self.mode = event.model or self.model, event.mode or self.mode
                for name in ("model", "mode", "effort"):
                    if value := getattr(event, name):
                        self._add(event, "note", text=f"The {name} is now {value}.")
            case ev.Nudge():
                self._add(event, "nudge", name=event.reason, text=line(event.message))
            case ev.PlanUpdated():
                self._add(event, "plan", text=_progress(event))
            case ev.Warned(retry_ms=int(wait)):
                self._add(event, "retry", text=line(event.message), duration_ms=wait, failed=True)
            case ev.Warned() if event.kind != "compaction_failed":
                self._add(event, "warning", name=event.kind or "", text=line(event.message))
            case ev.UserCommand():
                who = "The worktree's set-up" if event.setup else "The user"
                self._add(event, "note", text=line(f"{who} ran: {event.command}"), status=event.status)
            case ev.CommitMessageRequested():
                spent = {"model": self.model, "usage": event.usage, "cost": event.cost}
                self._add(event, "note", text="The model was asked for a commit message.", **spent)
            case ev.WorktreeChanged() | ev.GitResult():
                self._add(event, "note", text=line(event.message))
            case ev.FilesRestored():
                self._add(event, "note", text=_restoration(event))

    def _end_pause(self, turn: _Turn) -> None:
        turn.waiting_ms, turn.paused, turn.stop_reason = _waited(turn), None, None
        self._end("pause", "ok")

    def _mark_forked(self) -> None:
        """Marks the turns so far as copied, and removes the time between their last event and the fork."""
        for turn in self._turns:
            turn.copied = True
            if turn.end != self._now:
                continue
            turn.end = self._before
            if turn.waiting_ms >= (gap := _between(self._before, self._now)):
                turn.waiting_ms -= gap
            for index, entry in enumerate(self._entries):
                if entry.turn == turn.number:
                    start = min(entry.start, turn.end)
                    took = min(entry.duration_ms, _between(start, turn.end))
                    self._entries[index] = replace(entry, start=start, duration_ms=took)

    def _start_call(self, call_id: str) -> None:
        if call := self._pending.pop(call_id, None):
            self._begin(call_id, replace(call, start=self._now))

    def _entry(self, event: ev.Event, kind: EntryKind, duration_ms: int = 0, **fields: Any) -> TraceEntry:
        turn = self._turn.number if self._turn else None
        return TraceEntry(
            seq=event.seq, kind=kind, turn=turn, start=event.time, duration_ms=duration_ms, **fields
        )

    def _add(self, event: ev.Event, kind: EntryKind, **fields: Any) -> None:
        self._entries.append(self._entry(event, kind, **fields))

    def _begin(self, key: str, entry: TraceEntry) -> None:
        self._open[key] = len(self._entries)
        self._entries.append(replace(entry, status="open"))

    def _end(self, key: str, status: str, measured_ms: int = 0, **fields: Any) -> None:
        if (index := self._open.pop(key, None)) is not None:
            entry = self._entries[index]
            took = measured_ms or _between(entry.start, self._now)
            self._entries[index] = replace(entry, status=status, duration_ms=took, **fields)


def _between(start: str, end: str) -> int:
    # The clock may have been set back meanwhile.
    return max(0, round((datetime.fromisoformat(end) - datetime.fromisoformat(start)) / _MILLISECOND))


def _waited(turn: _Turn) -> int:
    return turn.waiting_ms + (_between(turn.paused, turn.end) if turn.paused else 0)


def _totals(turns: list[_Turn], entries: list[TraceEntry]) -> TraceTotals:
    usage, kinds = Usage(), Counter(entry.kind for entry in entries)
    cost: float | None = 0.0
    # Add one by one, as the session's total does, since `sum` rounds differently.
    for entry in entries:
        if entry.usage:
            usage += entry.usage
            cost = None if cost is None or entry.cost is None else cost + entry.cost
    duration = sum(_between(turn.start, turn.end) for turn in turns)
    return TraceTotals(kinds["step"], kinds["call"], usage, cost, duration, sum(map(_waited, turns)))


def _restoration(event: ev.FilesRestored) -> str:
    files = f"{len(event.restored):,} files" if event.restored[3:] else ", ".join(event.restored) or "no file"
    if not isinstance(event, ev.Rewound):
        verb = "Undone" if isinstance(event, ev.Undone) else "Redone"
        return line(f"{verb}, turn {event.turn}: {files}" if event.turn else f"{verb}: {files}")
    what = {"both": f"the conversation and {files}", "files": files}.get(event.restore, "the conversation")
    return line(f"Rewound to before turn {event.turn}: {what}")


def _progress(plan: ev.PlanUpdated) -> str:
    done = sum(step.status in ("done", "verified") for step in plan.steps)
    active = next((f", now: {step.text}" for step in plan.steps if step.status == "active"), "")
    return line(f"{done} of {len(plan.steps)} done{', accepted' if plan.accepted else ''}{active}")
