"""The open turn, as part of the fold."""

from datetime import datetime
from typing import Any

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.providers.conversation import Call
from harness_server.state.checks import CheckState
from harness_server.state.hooks import FinishedCall, HookState
from harness_server.state.loop_detection import LoopDetector
from harness_server.store import metadata as md
from harness_server.store.values import Checkout, Location
from harness_server.tools.builtin import TOOLS

SUBAGENT = "a subagent"
_NEED_NO_FOLDER = {tool.name for tool in TOOLS.values() if not tool.uses_folder}


class OpenCall(Struct):
    """A call that has no result yet."""

    id: str
    request: Call
    approval: ev.ApprovalRequested | None = None
    # What the person was shown, and whether they allowed it.
    fingerprint: str | None = None
    grants: tuple[str, ...] = ()
    allowed: bool = False
    answer: str | None = None
    started: bool = False
    child_id: str | None = None
    # Set if the daemon made the call, to bring back a child's changes from there.
    checkout: Checkout | None = None
    # Set if the daemon made the call, to ask whether what this rule names may run outside the sandbox.
    unsandboxed: str | None = None
    # What the hooks before it have said, by hook.
    hook_results: dict[str, ev.HookResult] = field(default_factory=dict)

    def unmerged_after(self, result: ev.ToolResult, meta: md.ToolResult, before: list[str]) -> list[str]:
        """What its result makes of `Turn.unmerged`."""
        if self.checkout and result.status == "ok":
            return [each for each in before if each != self.request.arguments["session_id"]]
        return [*before, self.child_id] if self.child_id and meta.checkout else before


class Spent(Struct):
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(
            self.steps + other.steps,
            self.tokens + other.tokens,
            self.cost + other.cost,
            self.seconds + other.seconds,
        )

    def __neg__(self) -> "Spent":
        return Spent(-self.steps, -self.tokens, -self.cost, -self.seconds)


class Turn(Struct):
    id: str
    # The time of its latest event.
    clock: datetime
    paused: str | None = None
    # Set once a cancel is committed. All that is left to do is to end the turn.
    cancel: ev.CancelRequested | None = None
    # The model has replied without a call, and nothing has come since.
    answered: bool = False
    last_reply: str = ""
    careful: bool = False
    # Its commands start where checks do, so one can stand for a check.
    at_root: bool = True
    # Nothing may change until a person accepts a plan.
    planning: bool = False
    reminded_of_plan: bool = False
    # What its answer must fit, and how many have not.
    schema: dict[str, Any] | None = None
    schema_retries: int = 0
    check_state: CheckState = field(default_factory=CheckState)
    loops: LoopDetector = field(default_factory=LoopDetector)
    hooks: HookState = field(default_factory=HookState)
    calls: dict[str, OpenCall] = field(default_factory=dict)
    started_calls: list[str] = field(default_factory=list)
    # Since a person last renewed its budget, and before that.
    spent: Spent = field(default_factory=Spent)
    spent_before: Spent = field(default_factory=Spent)
    # What has spent tokens at an unknown price since that renewal: a model's name, or a subagent.
    unpriced: str | None = None
    # What its children had taken when it paused. All they take is counted, so a renewal sets this against it.
    of_children: Spent = field(default_factory=Spent)
    # The daemon was stopped on purpose at its latest event.
    stopped: bool = False
    # It has been paused or cut off since the model last replied, so anything may have happened meanwhile.
    resumed: bool = False
    # The other folder or branch that it paused for. Resuming accepts that one.
    reported_location: Location | None = None
    # Restarts of the daemon since a call last finished.
    recoveries: int = 0
    # A child's request for approval that this log has shown, and not yet settled.
    relayed: ev.ChildApproval | None = None
    # A person has said to go on, and the paused children have yet to.
    renewed: bool = False
    # By rule, whether a person let checks or a hook run the model's code outside the sandbox.
    unsandboxed: dict[str, bool] = field(default_factory=dict)
    # The children whose worktrees hold changes that have not been merged.
    unmerged: list[str] = field(default_factory=list)

    @property
    def delegated(self) -> dict[str, OpenCall]:
        """The open calls that a child session works on, by its id."""
        return {call.child_id: call for call in self.calls.values() if call.child_id}

    @property
    def may_act(self) -> bool:
        """Its next move may run something in the project, or is its first after a break."""
        # Subagents look for themselves, and one of them may have switched the branch.
        if self.delegated:
            return False
        calls = (call for call in self.calls.values() if call.request.tool not in _NEED_NO_FOLDER)
        return any(calls) or self.resumed or (self.answered and self.check_state.wrote)

    @property
    def waiting(self) -> OpenCall | None:
        """The call whose approval is pending."""
        return next((call for call in self.calls.values() if call.approval), None)

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        self._charge(event, meta)
        self.stopped = isinstance(meta, md.Warned) and meta.stopping
        if isinstance(meta, md.WithLocation) and meta.location and not isinstance(event, ev.UserMessage):
            self.reported_location = meta.location if isinstance(event, ev.TurnPaused) else None
        self.hooks.apply(event, meta)
        match event, meta:
            case ev.MessageDelivered(), _:
                self.answered, self.loops = False, LoopDetector()
            case ev.AssistantMessage(), md.AssistantMessage():
                self.answered, self.last_reply = not meta.more, event.text
                self.spent.steps += 1
                self.resumed, self.reported_location = False, None
            case ev.ToolCall(by_daemon=True), md.ToolCall() if not meta.checkout:
                # The daemon's own question, on which the other calls wait.
                call = Call(event.call_id, event.tool, event.arguments)
                self.calls = {
                    event.call_id: OpenCall(event.call_id, call, unsandboxed=event.arguments["rule"])
                } | self.calls
            case ev.ToolCall(), md.ToolCall():
                call = Call(meta.wire_id or event.call_id, event.tool, event.arguments, meta.fault)
                self.calls[event.call_id] = OpenCall(event.call_id, call, checkout=meta.checkout)
                if meta.checkout:
                    # The rest of the model's batch may count on those changes.
                    self.calls = dict(sorted(self.calls.items(), key=lambda item: not item[1].checkout))
                self.answered = False
            case ev.ApprovalRequested(), md.ApprovalRequested():
                self.calls[event.call_id].approval = event
                self.calls[event.call_id].fingerprint = meta.fingerprint
                self.calls[event.call_id].grants = meta.grants
            case ev.ApprovalResolved(), _:
                self.calls[event.call_id].approval = None
                self.calls[event.call_id].allowed = event.decision == "allow"
                self.calls[event.call_id].answer = event.answer
            case ev.ToolStarted(), _:
                self.calls[event.call_id].started = True
                self.calls[event.call_id].child_id = event.child_id
                self.renewed, self.reported_location = False, None
                self.started_calls.append(event.call_id)
            case ev.ToolResult(), _ if rule := self.calls[event.call_id].unsandboxed:
                # One that went stale or was cut off is asked again.
                if event.status in ("ok", "denied") or not self.calls[event.call_id].fingerprint:
                    self.unsandboxed[rule] = event.status == "ok"
            case ev.ToolResult(), md.ToolResult():
                self._finish(self.calls[event.call_id].request, event, meta)
            case ev.ChildApproval(), _:
                self.relayed = event if isinstance(event.event, ev.ApprovalRequested) else None
            case ev.HookResult(event="PreToolUse", call_id=str(call_id)), md.HookResult() if meta.hook:
                self.calls[call_id].hook_results[meta.hook] = event
                # A hook that was added while an approval waited has a question of its own.
                self.calls[call_id].allowed &= event.decision != "ask"
            case ev.CheckResult(), _:
                self.recoveries = 0
            case ev.Nudge(reason="looping"), _:
                self.loops.nudged()
            case ev.Nudge(reason="checks" | "plan" | "hook" | "schema"), _:
                self.answered = False
                self.reminded_of_plan |= event.reason == "plan"
                self.schema_retries += event.reason == "schema"
            case ev.TurnPaused(), md.TurnPaused():
                self.paused, self.renewed = event.stop_reason, False
                self.answered &= event.stop_reason != "repair_limit"
                self.of_children = Spent(*meta.of_children) if meta.of_children else Spent()
            case ev.CancelRequested(), _:
                self.cancel, self.paused = event, None
            case ev.TurnResumed(), _:
                if self.paused not in ("awaiting_human", "awaiting_child"):
                    self.spent_before, self.spent = self.spent_before + self.spent, -self.of_children
                    self.recoveries, self.loops, self.renewed = 0, LoopDetector(), True
                    self.unpriced = None
                self.careful |= self.paused == "repair_limit"
                self.paused, self.resumed = None, True

    def _charge(self, event: ev.Event, meta: md.Metadata) -> None:
        """Counts an event's time, tokens and cost against the budget. Time with no daemon is free."""
        time = datetime.fromisoformat(event.time)
        if isinstance(meta, md.Interruption) and meta.recovered:
            self.recoveries, self.resumed = self.recoveries + 1, True
        elif not self.paused:
            self.spent.seconds += max(0.0, (time - self.clock).total_seconds())
        self.clock = time
        if isinstance(meta, md.ToolResult) and meta.effort:
            self.spent += Spent(steps=meta.effort[0], seconds=meta.effort[1])
        if isinstance(event, ev.AssistantMessage | ev.Compacted | ev.ToolResult) and event.usage:
            self.spent.tokens += event.usage.input_tokens + event.usage.output_tokens
            self.spent.cost += event.cost or 0.0
            if event.cost is None and not isinstance(event, ev.Compacted):
                self.unpriced = event.model if isinstance(event, ev.AssistantMessage) else SUBAGENT

    def _finish(self, call: Call, result: ev.ToolResult, meta: md.ToolResult) -> None:
        if result.status != "unknown":
            self.recoveries = 0
        if self.calls[result.call_id].started:
            self.hooks.finished.append(FinishedCall(call.arguments, result))
        self.unmerged = self.calls[result.call_id].unmerged_after(result, meta, self.unmerged)
        changes = meta.saved.changes if meta.saved else ()
        self.loops.called(call.tool, call.arguments, result, wrote=bool(changes))
        for change in changes if result.diff else ():
            self.loops.edited(change)
        if meta.plan and meta.plan.accepted:
            self.planning = False
        plain = call.arguments.get("cwd") in (None, "", ".") and not call.arguments.get("background")
        if (
            call.tool == "shell"
            and plain
            and self.at_root
            and self.calls[result.call_id].started
            and result.status in ("ok", "error")
        ):
            self.check_state.note_command(str(call.arguments["command"]), passed=result.status == "ok")
