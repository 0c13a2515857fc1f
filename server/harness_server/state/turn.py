"""The state of the current turn: its open calls, its budget, and what it is waiting for."""

from datetime import datetime
from operator import add
from typing import Any

from msgspec import Struct, field
from msgspec.structs import astuple

from harness_protocol import events as ev
from harness_protocol.values import ReviewRequest
from harness_server.providers.conversation import Call
from harness_server.state.checks import CheckState
from harness_server.state.hooks import FinishedCall, HookState
from harness_server.state.loop_detection import LoopDetector
from harness_server.state.stalls import StallState
from harness_server.store import metadata as md
from harness_server.store.values import Checkout, Location
from harness_server.tools.builtin import TOOLS

SUBAGENT = "a subagent"
_NEED_NO_FOLDER = {tool.name for tool in TOOLS.values() if not tool.uses_folder}
# The tools whose results give the model nothing to report.
_NEED_NO_COMMENT = {tool.name for tool in TOOLS.values() if tool.kind in ("edit", "think")}


class OpenCall(Struct):
    """A tool call that has no result yet."""

    id: str
    request: Call
    approval: ev.ApprovalRequested | None = None
    # From the call's approval: what the person was shown, the rules that it offered, and their decision.
    fingerprint: str | None = None
    grants: tuple[str, ...] = ()
    folder_grants: tuple[str, ...] = ()
    approved: bool = False
    # It proposes a plan, and still does if the session leaves plan mode before the call runs.
    planning: bool = False
    answer: str | None = None
    # The versions that the user allowed in place of the proposed ones, by path.
    edited: dict[str, str] | None = None
    started: bool = False
    child_id: str | None = None
    # For the daemon's own `accept_changes` call: the subagent's worktree.
    checkout: Checkout | None = None
    # For the daemon's own `unsandboxed` call: the rule that names the check or hook to be run that way.
    unsandboxed: str | None = None
    # It is the daemon's own `delegate` call, for a `/review`.
    review: bool = False
    # The results of the call's `PreToolUse` hooks, by hook.
    hook_results: dict[str, ev.HookResult] = field(default_factory=dict)

    def unmerged_after(self, result: ev.ToolResult, meta: md.ToolResult, before: list[str]) -> list[str]:
        """Returns the subagents whose changes are still unmerged once this call has its result."""
        if self.checkout and result.status == "ok":
            return [each for each in before if each != self.request.arguments["session_id"]]
        return [*before, self.child_id] if self.child_id and meta.checkout else before


class Review(Struct):
    """A `/review` that has yet to report."""

    request: ReviewRequest
    left_out: dict[str, str] = field(default_factory=dict)
    # The reviewer's session, and the result of the call that started it.
    child_id: str | None = None
    result: ev.ToolResult | None = None


class Spent(Struct):
    """How much of a budget has been used."""

    steps: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0

    def __add__(self, other: "Spent") -> "Spent":
        return Spent(*map(add, astuple(self), astuple(other)))

    def __neg__(self) -> "Spent":
        return Spent(-self.steps, -self.tokens, -self.cost, -self.seconds)


class Turn(Struct):
    """The work on one user message, from `turn_started` to `turn_ended`."""

    id: str
    # The time of the turn's latest event.
    clock: datetime
    paused: str | None = None
    # Set once a cancel is committed. All that is left to do is to end the turn.
    cancel: ev.CancelRequested | None = None
    # The model has replied without a call, and nothing has come since.
    answered: bool = False
    # The latest reply's text, after that of the cut replies that it continues, which `cut_text` collects.
    last_reply: str = ""
    # The user's latest message, and those whose named files are still to be attached.
    task: str = ""
    attachments_due: list[str] = field(default_factory=list)
    cut_text: str = ""
    # How many replies in a row were no answer, and got a nudge.
    shortfalls: int = 0
    # The model's latest words can stand as its answer: any calls with them were changes that succeeded.
    reported: bool = False
    # Every change needs approval, whatever the mode.
    careful: bool = False
    # The session's folder is the root, where checks run, so a command's outcome can stand for a check's.
    at_root: bool = True
    # Nothing may change until a person accepts a plan.
    planning: bool = False
    reminded_of_plan: bool = False
    review: Review | None = None
    # The JSON Schema that the answer must fit, and how many answers have been rejected.
    schema: dict[str, Any] | None = None
    schema_retries: int = 0
    check_state: CheckState = field(default_factory=CheckState)
    loops: LoopDetector = field(default_factory=LoopDetector)
    stalls: StallState = field(default_factory=StallState)
    # The model has edited a file that git ignores, which `check_state` does not count.
    edited_ignored: bool = False
    hooks: HookState = field(default_factory=HookState)
    calls: dict[str, OpenCall] = field(default_factory=dict)
    started_calls: list[str] = field(default_factory=list)
    # The budget used since a person last renewed it, and before that.
    spent: Spent = field(default_factory=Spent)
    spent_before: Spent = field(default_factory=Spent)
    # What has spent tokens at an unknown price since that renewal: a model's name, or `SUBAGENT`.
    unpriced: str | None = None
    # What running subagents had spent at the pause. Their results charge it all, so a renewal credits this.
    spent_by_subagents: Spent = field(default_factory=Spent)
    # The turn's latest event was a deliberate stop of the daemon.
    stopped: bool = False
    # The turn was paused or cut off since the model last replied, so the project may have changed.
    resumed: bool = False
    # The new folder or branch that the turn paused for. Resuming accepts that one.
    reported_location: Location | None = None
    # Restarts of the daemon since a call last finished.
    recoveries: int = 0
    # A subagent's approval request that was copied into this log, and is not yet resolved.
    relayed: ev.ChildApproval | None = None
    # A person has renewed the budget, and the paused subagents are still to be resumed.
    renewed: bool = False
    # Whether a person let checks or a hook run the model's code outside the sandbox, by rule.
    unsandboxed: dict[str, bool] = field(default_factory=dict)
    # The ids of subagents whose worktrees have unmerged changes.
    unmerged: list[str] = field(default_factory=list)
    # By approval, the running call or check that waits to reach a host. The turn's clock stops meanwhile.
    host_waits: dict[str, str] = field(default_factory=dict)

    @property
    def delegated(self) -> dict[str, OpenCall]:
        """The open calls that subagents are working on, by the subagent's session id."""
        return {call.child_id: call for call in self.calls.values() if call.child_id}

    @property
    def needs_location_check(self) -> bool:
        """Whether the turn's next step may run something in the project, or follows a pause or restart."""
        # Subagents check their own location, and one of them may have switched the branch.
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
        if self.host_waits and isinstance(event, ev.ToolResult | ev.CheckResult):
            ended = event.call_id if isinstance(event, ev.ToolResult) else event.check_id
            self.host_waits = {key: waiter for key, waiter in self.host_waits.items() if waiter != ended}
        self.stopped = isinstance(meta, md.Warned) and meta.stopping
        if isinstance(meta, md.WithLocation) and meta.location and not isinstance(event, ev.UserMessage):
            self.reported_location = meta.location if isinstance(event, ev.TurnPaused) else None
        self.hooks.apply(event, meta)
        match event, meta:
            case ev.FilesAttached(), _:
                self.attachments_due = []
            case ev.MessageDelivered(), _:
                self.stalls = StallState()
                self.answered, self.loops = False, LoopDetector()
                self.cut_text, self.shortfalls, self.reported = "", 0, False
            case ev.AssistantMessage(), md.AssistantMessage():
                self._note_reply(event, meta)
                self.stalls.note_reply(event)
                self.spent.steps += 1
                self.attachments_due = []
                self.resumed, self.reported_location = False, None
            case ev.ToolCall(), md.ToolCall(review=dict(left_out)) if self.review:
                request = Call(event.call_id, event.tool, event.arguments)
                self.calls[event.call_id] = OpenCall(event.call_id, request, review=True)
                self.review.left_out = left_out
            case ev.Reviewed(), _:
                self.review = None
            case ev.ToolCall(by_daemon=True), md.ToolCall() if not meta.checkout:
                # An `unsandboxed` call goes first, because the other calls wait for its approval.
                request = Call(event.call_id, event.tool, event.arguments)
                question = OpenCall(event.call_id, request, unsandboxed=event.arguments["rule"])
                self.calls = {event.call_id: question} | self.calls
            case ev.ToolCall(), md.ToolCall():
                request = Call(meta.wire_id or event.call_id, event.tool, event.arguments, meta.fault)
                self.calls[event.call_id] = OpenCall(event.call_id, request, checkout=meta.checkout)
                if meta.checkout:
                    # Merges go first, because the rest of the model's batch may rely on those changes.
                    self.calls = dict(sorted(self.calls.items(), key=lambda item: not item[1].checkout))
                self.answered = False
                self.reported &= bool(self.last_reply.strip()) and event.tool in _NEED_NO_COMMENT
            case ev.ApprovalRequested(), md.ApprovalRequested():
                call = self.calls[event.call_id]
                call.approval, call.fingerprint, call.grants = event, meta.fingerprint, meta.grants
                call.folder_grants, call.planning = meta.folder_grants, meta.planning
            case ev.ApprovalResolved(), md.ApprovalResolved(by_settings=True):
                self.calls[event.call_id].approval = None
            case ev.ApprovalResolved(), _:
                call = self.calls[event.call_id]
                call.edited = meta.edited if isinstance(meta, md.ApprovalResolved) else None
                call.approval, call.approved, call.answer = None, event.decision == "allow", event.answer
            case ev.ToolStarted(), _:
                call = self.calls[event.call_id]
                call.started, call.child_id = True, event.child_id
                self.renewed, self.reported_location = False, None
                self.started_calls.append(event.call_id)
            case ev.ToolResult(), _ if rule := self.calls[event.call_id].unsandboxed:
                # A question that went stale or was cut off is left unanswered, so that it is asked again.
                if event.status in ("ok", "denied") or not self.calls[event.call_id].fingerprint:
                    self.unsandboxed[rule] = event.status == "ok"
            case ev.ToolResult(), md.ToolResult():
                self._finish_call(self.calls[event.call_id], event, meta)
            case ev.ChildApproval(), _:
                self.relayed = event if isinstance(event.event, ev.ApprovalRequested) else None
            case ev.HookResult(event="PreToolUse", call_id=str(call_id)), md.HookResult() if meta.hook:
                self.calls[call_id].hook_results[meta.hook] = event
                # An earlier approval does not cover a hook that was added while it waited.
                self.calls[call_id].approved &= event.decision != "ask"
            case ev.Checkpoint(), md.Checkpoint(edit=True, saved=saved) if saved:
                self.loops.failing.clear()
                for change in saved.changes:
                    self.loops.note_edit(change)
            case ev.CheckResult(), _:
                self.recoveries = 0
            case ev.Nudge(reason="incomplete"), _:
                self.shortfalls += 1
            case ev.Nudge(reason="stalled"), md.Nudge():
                self.answered = False
                self.stalls.note_nudge(meta)
            case ev.Nudge(reason="looping"), _:
                self.loops.note_nudge()
            case ev.Nudge(reason="checks" | "plan" | "hook" | "schema"), _:
                self.answered = False
                self.reminded_of_plan |= event.reason == "plan"
                self.schema_retries += event.reason == "schema"
            case ev.TurnPaused(), md.TurnPaused():
                self.paused, self.renewed = event.stop_reason, False
                self.answered &= event.stop_reason != "repair_limit"
                self.spent_by_subagents = Spent(*meta.of_children) if meta.of_children else Spent()
            case ev.CancelRequested(), _:
                self.cancel, self.paused = event, None
            case ev.TurnResumed(), _:
                if self.paused not in ("awaiting_human", "awaiting_child"):
                    self.spent_before, self.spent = self.spent_before + self.spent, -self.spent_by_subagents
                    self.recoveries, self.loops, self.renewed = 0, LoopDetector(), True
                    self.unpriced = None
                self.careful |= self.paused == "repair_limit"
                self.paused, self.resumed = None, True

    def track_host_wait(self, event: ev.Event, meta: md.Metadata) -> None:
        """Applies an event of a host approval. A job's has no effect, since the turn works on meanwhile."""
        if isinstance(event, ev.ApprovalRequested) and event.running == "command":
            self._charge(event, meta)
            self.host_waits[event.approval_id] = event.call_id
        elif isinstance(event, ev.ApprovalResolved) and event.approval_id in self.host_waits:
            self._charge(event, meta)
            del self.host_waits[event.approval_id]

    def _note_reply(self, event: ev.AssistantMessage, meta: md.AssistantMessage) -> None:
        self.answered = not meta.more and not event.incomplete
        self.last_reply = self.cut_text + event.text
        self.cut_text = self.last_reply if event.incomplete else ""
        if event.text.strip():
            self.reported = not event.incomplete
        if not event.incomplete:
            self.shortfalls = 0

    def _charge(self, event: ev.Event, meta: md.Metadata) -> None:
        """Counts an event's time, tokens and cost against the budget. Time with no daemon is free."""
        time = datetime.fromisoformat(event.time)
        if isinstance(meta, md.Interruption) and meta.recovered:
            self.recoveries, self.resumed = self.recoveries + 1, True
        elif not self.paused and not self.host_waits:
            self.spent.seconds += max(0.0, (time - self.clock).total_seconds())
        self.clock = time
        if isinstance(meta, md.ToolResult) and meta.effort:
            self.spent += Spent(steps=meta.effort[0], seconds=meta.effort[1])
        if isinstance(event, ev.AssistantMessage | ev.Compacted | ev.ToolResult | ev.Warned) and event.usage:
            self.spent.tokens += event.usage.input_tokens + event.usage.output_tokens
            self.spent.cost += event.cost or 0.0
            if event.cost is None and not isinstance(event, ev.Compacted | ev.Warned):
                self.unpriced = event.model if isinstance(event, ev.AssistantMessage) else SUBAGENT

    def _finish_call(self, call: OpenCall, result: ev.ToolResult, meta: md.ToolResult) -> None:
        tool, arguments = call.request.tool, call.request.arguments
        self.reported &= result.status == "ok"
        if call.review and self.review:
            self.review.child_id, self.review.result = call.child_id, result
        if result.status != "unknown":
            self.recoveries = 0
        if call.started:
            self.hooks.finished.append(FinishedCall(arguments, result))
        self.stalls.note_result(result, arguments.get("path"))
        self.edited_ignored |= bool(result.diff and meta.saved and meta.saved.ignored)
        self.unmerged = call.unmerged_after(result, meta, self.unmerged)
        changes = meta.saved.changes if meta.saved else ()
        self.loops.note_call(
            tool, arguments, result, wrote=len(changes) > len(meta.saved.ignored if meta.saved else ())
        )
        for change in changes if result.diff else ():
            self.loops.note_edit(change)
        if meta.plan and meta.plan.accepted:
            self.planning = False
        like_a_check = self.at_root and arguments.get("cwd") in (None, "", ".")
        completed = call.started and result.status in ("ok", "error") and not arguments.get("background")
        if tool == "shell" and like_a_check and completed:
            self.check_state.note_command(str(arguments["command"]), passed=result.status == "ok")
