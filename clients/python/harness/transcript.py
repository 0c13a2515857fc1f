"""The transcript model: turns a session's events into the rows that the chat, `run`, export and ACP draw.

It is not part of the Python API. The web app's `transcript.js` is its twin, and the recorded cases in
`tests/clients/transcripts` hold the two together.
"""

from collections.abc import Callable, Sequence
from typing import Any

from msgspec import Struct

from harness import notices
from harness.notices import Notice
from harness_protocol import events as ev
from harness_protocol.calls import display_of
from harness_protocol.values import CallDisplay, PlanStep


class Message(Struct, tag="message"):
    """A user's message, placed where the model got it or where it was withdrawn."""

    event: ev.UserMessage
    withdrawn: bool


class Call(Struct, tag="call"):
    """A tool call, with its approval and result. The row is updated in place as the call proceeds."""

    id: str
    name: str
    display: CallDisplay
    arguments: dict[str, Any]
    label: str = ""
    # "waiting", "asking" or "running", and then the result's status.
    status: str = "waiting"
    # How the call's approval was resolved, in words.
    decision: str = ""
    child_id: str | None = None
    output: str = ""
    diff: str | None = None
    summary: str | None = None
    duration_ms: int = 0

    @property
    def finished(self) -> bool:
        return self.status not in ("waiting", "asking", "running")

    @property
    def previewed(self) -> bool:
        """Whether an approval has shown its diff, which it has not if the user then changed the edit."""
        return bool(self.decision) and not self.decision.startswith(notices.ALLOWED_WITH_CHANGES)


class Check(Call, tag="check"):
    """A check, shown as a call that runs its command. `outcome` completes "The check NAME …"."""

    outcome: str = ""


class Hook(Struct, tag="hook"):
    """A hook, for showing while it runs. Whatever it reports follows as notices."""

    id: str
    label: str
    finished: bool = False


class Approval(Struct, tag="approval"):
    """An approval request or its answer. `text` gives the decision, or names the subagent that asks."""

    event: ev.ApprovalRequested | ev.ApprovalResolved
    text: str
    from_subagent: bool = False
    # It answers a running command's request for a host, so no call's row shows the decision.
    for_host: bool = False


class Plan(Struct, tag="plan"):
    """The plan after an update, and before it."""

    steps: tuple[PlanStep, ...]
    previous: tuple[PlanStep, ...]


# A reply, a user's command and a review are whole in one event, so the event is the row.
Row = Message | ev.AssistantMessage | ev.UserCommand | ev.Reviewed | Call | Hook | Approval | Plan | Notice


class TranscriptModel:
    """Pairs up a session's events as rows. The events may start anywhere in the log."""

    def __init__(self, client_name: str | None = None, format_path: Callable[[str], str] = str) -> None:
        """Rows do not name the author of what `client_name` did, since that is the reader."""
        self._client_name, self._format_path = client_name, format_path
        self.queued: dict[str, ev.UserMessage] = {}
        # Deliveries of messages that were sent before the first event, to apply again with an older page.
        self.unmatched: list[ev.MessageDelivered] = []
        # The unfinished calls, checks and hooks.
        self.calls: dict[str, Call] = {}
        self._hooks: dict[str, Hook] = {}
        # The titles of the open requests for a host, by approval.
        self._host_titles: dict[str, str] = {}
        self.plan: tuple[PlanStep, ...] = ()

    def apply(self, event: ev.Event) -> Sequence[Row]:
        """Returns the rows to draw for an event. A call, check or hook recurs as it starts and finishes."""
        match event:
            case ev.UserMessage():
                self.queued[event.message_id] = event
            case ev.MessageDelivered() | ev.MessageWithdrawn() if event.message_id in self.queued:
                return [Message(self.queued.pop(event.message_id), isinstance(event, ev.MessageWithdrawn))]
            case ev.MessageDelivered():
                self.unmatched.append(event)
            case ev.AssistantMessage() | ev.UserCommand() | ev.Reviewed():
                return [event]
            case ev.ToolCall():
                return [self._open(Call(event.call_id, event.tool, display_of(event), event.arguments))]
            case ev.ToolStarted():
                call = self._call(event)
                call.status, call.child_id = "running", event.child_id
                return [call]
            case ev.ToolResult():
                call = self.calls.pop(self._call(event).id)
                call.status, call.output, call.duration_ms = event.status, event.output, event.duration_ms
                call.diff, call.summary = event.diff, event.summary
                return [call]
            case ev.ApprovalRequested(running=str()):
                self._host_titles[event.approval_id] = event.title or event.tool
                return [Approval(event, "")]
            case ev.ApprovalResolved() if title := self._host_titles.pop(event.approval_id, None):
                decision = notices.format_decision(event, self._client_name)
                return [Approval(event, f"{title}: {decision}", for_host=True)]
            case ev.ApprovalRequested():
                if asking := self.calls.get(event.call_id):
                    asking.status = "asking"
                return [Approval(event, "")]
            case ev.ApprovalResolved():
                decision = notices.format_decision(event, self._client_name)
                if asking := self.calls.get(event.call_id):
                    asking.status, asking.decision = "waiting", decision
                return [Approval(event, decision)]
            case ev.ChildApproval(event=ev.ApprovalResolved() as answer):
                return [Approval(answer, notices.format_decision(answer, self._client_name), True)]
            case ev.ChildApproval():
                task = f" ({self.calls[event.call_id].label})" if event.call_id in self.calls else ""
                return [Approval(event.event, f"The subagent {event.event.session_id[:8]} asks{task}", True)]
            case ev.CheckStarted():
                return [*self._cut_off(), self._check(event)]
            case ev.CheckResult():
                check = self._check(event)
                del self.calls[check.id]
                check.status, check.outcome = "ok" if event.passed else "error", notices.check_outcome(event)
                check.output, check.duration_ms = event.output, event.duration_ms
                return [check]
            case ev.HookStarted(background=False):
                return [self._hooks.setdefault(event.hook_id, Hook(event.hook_id, notices.hook_label(event)))]
            case ev.HookResult() if hook := self._hooks.pop(event.hook_id, None):
                hook.finished = True
                return [hook, *self._notices(event)]
            case ev.PlanUpdated():
                previous, self.plan = self.plan, event.steps
                return [Plan(event.steps, previous)]
            case ev.TurnEnded() | ev.TurnPaused() | ev.Warned(kind="restarted"):
                return [*self._cut_off(), *self._notices(event)]
        return self._notices(event)

    def _notices(self, event: ev.Event) -> list[Notice]:
        return list(notices.for_event(event, self._client_name, self._format_path))

    def _open(self, call: Call) -> Call:
        subject = call.display.subject
        if call.display.kind == "execute":
            # The display's subject is clipped, and a command must be available whole.
            subject = command if isinstance(command := call.arguments.get("command"), str) else subject
        elif subject.startswith("/"):
            subject = self._format_path(subject)
        call.label = f"{call.display.verb or call.name} {subject}".rstrip()
        self.calls[call.id] = call
        return call

    def _call(self, event: ev.ToolStarted | ev.ToolResult) -> Call:
        """Finds the event's call, or makes one if the `tool_call` came before the first event."""
        if event.call_id not in self.calls:
            self.apply(ev.ToolCall(event.call_id, event.tool, {}))
        return self.calls[event.call_id]

    def _check(self, event: ev.CheckStarted | ev.CheckResult) -> Check:
        if not isinstance(check := self.calls.get(event.check_id), Check):
            display = CallDisplay("execute", f"Check {event.name}:", event.command, "collapsed")
            check = Check(event.check_id, event.name, display, {"command": event.command}, status="running")
            self._open(check)
        return check

    def _cut_off(self) -> list[Row]:
        """Finishes the running checks and hooks, which get no result after a cancel or a restart."""
        checks = [call for call in self.calls.values() if isinstance(call, Check)]
        for check in checks:
            del self.calls[check.id]
            check.status, check.outcome = "cancelled", "was cut off"
        hooks, self._hooks = self._hooks.values(), {}
        for hook in hooks:
            hook.finished = True
        return [*checks, *hooks]
