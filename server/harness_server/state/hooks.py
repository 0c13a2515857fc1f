"""Tracks which hooks have run in a session, and their results."""

from typing import Any

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md

START_NOTICE = "One of the user's hooks gives this context for the session."


class FinishedCall(Struct):
    """A tool call that has run, kept as input for its `PostToolUse` or `PostToolUseFailure` hooks."""

    arguments: dict[str, Any]
    result: ev.ToolResult


class HookState(Struct):
    """The results of one turn's hooks."""

    # Since the model last replied: hooks' results, by call id (or "") and then hook, and the calls that ran.
    results: dict[str, dict[str, ev.HookResult]] = field(default_factory=dict)
    finished: list[FinishedCall] = field(default_factory=list)
    # How often a `Stop` hook has sent the model back to work since the turn began or paused as `looping`.
    sent_back: int = 0
    stopped_by: ev.HookResult | None = None

    def on(self, call_id: str | None) -> dict[str, ev.HookResult]:
        return self.results.get(call_id or "", {})

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.AssistantMessage(), _:
                self.results, self.finished = {}, []
            case ev.HookResult(), md.HookResult() if meta.hook:
                self.results.setdefault(event.call_id or "", {})[meta.hook] = event
                if event.decision == "stop" and event.event != "Stop":
                    self.stopped_by = event
            case ev.Nudge(reason="hook"), _:
                self.sent_back += 1
            case ev.TurnPaused(stop_reason="looping"), _:
                self.sent_back = 0


class SessionStartState(Struct):
    """Whether a session's `SessionStart` hooks are due, and which of them have run."""

    # Why the hooks are due: "startup" or "compact". None once the model has replied.
    source: str | None = "startup"
    hook_results: set[str] = field(default_factory=set)
    # Context from hooks that do not run again after a compaction, and which is therefore resent.
    lasting: list[str] = field(default_factory=list)

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.AssistantMessage(), _:
                self.source = None
            case ev.Compacted(), _:
                self.source, self.hook_results = "compact", set()
            case ev.HookResult(event="SessionStart"), md.HookResult() if meta.hook:
                self.hook_results.add(meta.hook)
                if meta.lasting and event.context:
                    self.lasting.append(event.context)
