"""A session's state, as a pure fold of its log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Image, Limits
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    CallResult,
    Message,
    Native,
    UserMessage,
)
from harness_server.store.records import Private, Record, StoredEnv


@dataclass
class OpenCall:
    """A call that has no result yet."""

    id: str
    request: Call
    approval: ev.ApprovalRequested | None = None
    # What the person was shown, and whether they allowed it.
    fingerprint: str | None = None
    allowed: bool = False
    started: bool = False


@dataclass
class Spent:
    steps: int = 0
    tokens: int = 0
    cost: float = 0.0
    seconds: float = 0.0


@dataclass
class Turn:
    id: str
    # The time of its latest event.
    clock: datetime
    paused: str | None = None
    # The model has replied without a call, and nothing has come since.
    answered: bool = False
    calls: dict[str, OpenCall] = field(default_factory=dict)
    started_calls: list[str] = field(default_factory=list)
    spent: Spent = field(default_factory=Spent)
    # Restarts of the daemon since a call last finished.
    recoveries: int = 0

    @property
    def waiting(self) -> OpenCall | None:
        """The call whose approval is pending."""
        return next((call for call in self.calls.values() if call.approval), None)


@dataclass
class State:
    folder: str | None = None
    root: str | None = None
    model: str = ""
    mode: str = ""
    effort: str | None = None
    limits: Limits = field(default_factory=Limits)
    prompt_id: str = ""
    env: StoredEnv = field(default_factory=lambda: StoredEnv({}, ()))
    turn: Turn | None = None
    # Messages that the model has not had yet, oldest first.
    inbox: dict[str, ev.UserMessage] = field(default_factory=dict)
    history: list[Message] = field(default_factory=list)
    image_ids: set[str] = field(default_factory=set)
    notices: list[str] = field(default_factory=list)
    seen: dict[str, str] = field(default_factory=dict)

    @classmethod
    def of(cls, records: Iterable[Record]) -> "State":
        state = cls()
        for record in records:
            state.apply(record)
        return state

    @property
    def running(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.paused else None

    @property
    def steering(self) -> list[ev.UserMessage]:
        return [message for message in self.inbox.values() if message.delivery == "steer"]

    def apply(self, record: Record) -> None:
        event, private = record.event, record.private
        if private.notice:
            self.notices.append(private.notice)
        if private.env:
            self.env = private.env
        match event:
            case ev.SessionCreated():
                self.folder, self.model, self.mode = event.folder, event.model, event.mode
                self.effort, self.limits = event.effort, event.limits or Limits()
                self.root, self.prompt_id = private.root, private.prompt_id or ""
            case ev.SessionConfigured():
                self.model = event.model or self.model
                self.mode = event.mode or self.mode
                self.effort = event.effort or self.effort
            case ev.UserMessage():
                self.inbox[event.message_id] = event
            case ev.MessageWithdrawn():
                del self.inbox[event.message_id]
            case ev.TurnStarted():
                self.turn = Turn(event.turn_id or "", datetime.fromisoformat(event.time))
        if self.turn:
            self._apply_in_turn(self.turn, event, private)

    def _apply_in_turn(self, turn: Turn, event: ev.Event, private: Private) -> None:
        time = datetime.fromisoformat(event.time)
        if private.recovered:
            turn.recoveries += 1
        elif not turn.paused:
            turn.spent.seconds += max(0.0, (time - turn.clock).total_seconds())
        turn.clock = time
        match event:
            case ev.MessageDelivered():
                message = self.inbox.pop(event.message_id)
                self._tell_notices()
                self._append(UserMessage(message.text, message.images), message.images)
                turn.answered = False
            case ev.AssistantMessage():
                native = Native(*private.native) if private.native else None
                self._append(AssistantMessage(event.text, native=native))
                turn.answered = not private.more
                turn.spent.steps += 1
                turn.spent.tokens += event.usage.input_tokens + event.usage.output_tokens
                turn.spent.cost += event.cost or 0.0
            case ev.ToolCall():
                call = Call(private.wire_id or event.call_id, event.tool, event.arguments, private.fault)
                reply = self.history[-1]
                assert isinstance(reply, AssistantMessage), "a reply and its calls are committed together"
                self.history[-1] = replace(reply, calls=(*reply.calls, call))
                turn.calls[event.call_id] = OpenCall(event.call_id, call)
                turn.answered = False
            case ev.ApprovalRequested():
                turn.calls[event.call_id].approval = event
                turn.calls[event.call_id].fingerprint = private.fingerprint
            case ev.ApprovalResolved():
                turn.calls[event.call_id].approval = None
                turn.calls[event.call_id].allowed = event.decision == "allow"
            case ev.ToolStarted():
                turn.calls[event.call_id].started = True
                turn.started_calls.append(event.call_id)
            case ev.ToolResult():
                wire_id = turn.calls.pop(event.call_id).request.wire_id
                self._append(
                    CallResult(wire_id, event.output, event.status != "ok", event.images), event.images
                )
                self.seen.update(private.seen or {})
                if event.status != "unknown":
                    turn.recoveries = 0
                if not turn.calls:
                    self._tell_notices()
            case ev.TurnPaused():
                turn.paused = event.stop_reason
            case ev.TurnResumed():
                if turn.paused != "awaiting_human":
                    turn.spent, turn.recoveries = Spent(), 0
                turn.paused = None
                if not turn.calls and not turn.answered:
                    self._tell_notices()
            case ev.TurnEnded():
                self.turn = None

    def _append(self, message: Message, images: tuple[Image, ...] = ()) -> None:
        self.history.append(message)
        self.image_ids.update(image.blob_id for image in images)

    def _tell_notices(self) -> None:
        # Only called where no request can be in flight, so that a reply follows exactly what it was sent.
        if self.notices:
            self._append(UserMessage("<harness>\n" + "\n".join(self.notices) + "\n</harness>"))
            self.notices.clear()
