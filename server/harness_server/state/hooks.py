"""Tracks which hooks have run in a session, and their results."""

from typing import Any

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md

STOP_EVENTS = ("Stop", "SubagentStop")
START_EVENTS = ("SessionStart", "SubagentStart")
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
    # A stop hook that gave no answer in time since the model last replied.
    timed_out: ev.HookResult | None = None
    # The turn's messages that no hook has blocked, and the latest result that blocked one.
    messages: list[str] = field(default_factory=list)
    blocked_by: ev.HookResult | None = None

    def on(self, call_id: str | None) -> dict[str, ev.HookResult]:
        return self.results.get(call_id or "", {})

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.AssistantMessage(), _:
                self.results, self.finished, self.timed_out = {}, [], None
            case ev.MessageDelivered(), _:
                self.messages.append(event.message_id)
            case ev.MessageWithdrawn(), _ if event.message_id in self.messages:
                self.messages.remove(event.message_id)
            case ev.HookResult(), md.HookResult() if meta.hook:
                self.results.setdefault(event.call_id or "", {})[meta.hook] = event
                if event.decision == "stop" and event.event not in STOP_EVENTS:
                    self.stopped_by = event
                elif event.decision == "block" and event.event == "UserPromptSubmit":
                    self.blocked_by = event
                elif meta.timed_out and event.event in STOP_EVENTS:
                    self.timed_out = event
            case ev.Nudge(reason="hook"), _:
                self.sent_back += 1
            case ev.TurnPaused(stop_reason="looping"), _:
                self.sent_back = 0


class SessionStartState(Struct):
    """Whether a session's `SessionStart` or `SubagentStart` hooks are due, and which of them have run."""

    # Why the hooks are due: "startup", "compact" or "resume". None once the model has replied.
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
            case ev.HookResult(event="SessionEnd"), _:
                self.source, self.hook_results = "resume", set()
            case ev.HookResult(), md.HookResult() if meta.hook and event.event in START_EVENTS:
                self.hook_results.add(meta.hook)
                if meta.lasting and event.context and event.context not in self.lasting:
                    self.lasting.append(event.context)


class NewPrompt(Struct):
    """A user's message that is in the history and that the model has not answered, so a hook can block it."""

    message_id: str
    seq: int
    text: str
    # The turn's task with it, which differs from `text` for a slash command, and before it.
    task: str
    earlier_task: str
    # The seq of each of its hooks' results, by hook.
    hook_results: dict[str, int] = field(default_factory=dict)


class SessionHookState(Struct):
    """Which of the hooks that need no turn, or outlast one, have run."""

    prompts: list[NewPrompt] = field(default_factory=list)
    # The ids of the messages that were withdrawn or blocked.
    withdrawn: set[str] = field(default_factory=set)
    # The results of the running compaction's `PreCompact` hooks, by hook.
    pre_compact: dict[str, ev.HookResult] = field(default_factory=dict)
    # The `SessionEnd` hooks that have run since the latest turn. None before the first turn.
    ended: set[str] | None = None
    # The commands of the hooks whose "allow" the user has been warned of.
    allowing: set[str] = field(default_factory=set)

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        match event, meta:
            case ev.AssistantMessage() | ev.Compacted(), _:
                self.prompts = []
            case ev.MessageWithdrawn(), _:
                self.withdrawn.add(event.message_id)
            case ev.CompactionStarted(), _:
                self.pre_compact = {}
            case ev.TurnStarted(), _:
                self.ended = set()
            case ev.HookResult(), md.HookResult():
                self._note_result(event, meta)

    def _note_result(self, event: ev.HookResult, meta: md.HookResult) -> None:
        if meta.allowed:
            self.allowing.add(event.command)
        if event.event == "PreCompact":
            self.pre_compact[meta.hook] = event
        elif event.event == "SessionEnd" and self.ended is not None:
            self.ended.add(meta.hook)
        elif event.event == "UserPromptSubmit":
            # The hook's key ends in the message's seq.
            for prompt in (each for each in self.prompts if meta.hook.endswith(f" {each.seq}")):
                prompt.hook_results[meta.hook] = event.seq
