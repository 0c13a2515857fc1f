"""What hooks have said, as part of the fold."""

from typing import Any

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md

START_NOTICE = "One of the user's hooks gives this context for the session."


class FinishedCall(Struct):
    """A call that ran, for the hooks that follow it."""

    arguments: dict[str, Any]
    result: ev.ToolResult


class HookState(Struct):
    """One turn's."""

    # Since the model last replied: answers by hook, under a call's id or "", and the calls that ran.
    answers: dict[str, dict[str, ev.HookResult]] = field(default_factory=dict)
    finished: list[FinishedCall] = field(default_factory=list)
    # How often the model was sent back to work, since the turn began or a person said to go on.
    sent_back: int = 0
    stopped_by: ev.HookResult | None = None

    def on(self, call_id: str | None) -> dict[str, ev.HookResult]:
        return self.answers.get(call_id or "", {})

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.AssistantMessage(), _:
                self.answers, self.finished = {}, []
            case ev.HookResult(), md.HookResult() if meta.hook:
                self.answers.setdefault(event.call_id or "", {})[meta.hook] = event
                if event.decision == "stop" and event.event != "Stop":
                    self.stopped_by = event
            case ev.Nudge(reason="hook"), _:
                self.sent_back += 1
            case ev.TurnPaused(stop_reason="looping"), _:
                self.sent_back = 0


class SessionStartState(Struct):
    """The session's `SessionStart` hooks."""

    # Why they are due. None once the model has replied since.
    source: str | None = "startup"
    hook_results: set[str] = field(default_factory=set)
    # The context of those that a compaction does not run again.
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
