"""A session's state, as a pure fold of its log."""

from collections.abc import Iterable
from dataclasses import dataclass, field
from datetime import datetime

import msgspec

from harness_protocol import events as ev
from harness_protocol.values import Limits
from harness_server.agent import notices
from harness_server.agent.briefed import Briefed
from harness_server.agent.history import Entry, History
from harness_server.agent.ledger import Ledger
from harness_server.agent.turn import Turn
from harness_server.providers.conversation import AssistantMessage, CallResult, Native, UserMessage
from harness_server.store.records import Briefing, Private, Record, StoredEnv

_RELOADED = "<harness>The user reloaded the instruction files. These replace the ones at the start.</harness>"


@dataclass
class State:
    folder: str | None = None
    root: str | None = None
    bare: bool = False
    model: str = ""
    mode: str = ""
    effort: str | None = None
    limits: Limits = field(default_factory=Limits)
    prompt_id: str = ""
    env: StoredEnv = field(default_factory=lambda: StoredEnv({}, ()))
    turn: Turn | None = None
    # Why a compaction is under way, if one is.
    compacting: str | None = None
    # Messages that the model has not had yet, oldest first.
    inbox: dict[str, ev.UserMessage] = field(default_factory=dict)
    history: History = field(default_factory=History)
    # The daemon's own words, which wait for a point where they can join the history.
    untold: list[Entry] = field(default_factory=list)
    briefed: Briefed = field(default_factory=Briefed)
    ledger: Ledger = field(default_factory=Ledger)
    # Files as the model last saw them, and those that it knows have changed since.
    seen: dict[str, str] = field(default_factory=dict)
    outdated: set[str] = field(default_factory=set)

    @property
    def running(self) -> Turn | None:
        return self.turn if self.turn and not self.turn.paused else None

    @property
    def careful(self) -> bool:
        return bool(self.turn and self.turn.careful)

    @property
    def mode_in_force(self) -> str:
        return "ask" if self.careful and self.mode != "read-only" else self.mode

    @property
    def has_work(self) -> bool:
        return bool(self.running or self.compacting)

    @property
    def steering(self) -> list[ev.UserMessage]:
        return [message for message in self.inbox.values() if message.delivery == "steer"]

    def fold(self, records: Iterable[Record]) -> "State":
        for record in records:
            self._apply(record.event, record.private)
            if self.turn:
                self._apply_in_turn(self.turn, record.event, record.private)
        return self

    def _apply(self, event: ev.Event, private: Private) -> None:
        if private.notice:
            self.untold.append(
                Entry("notice", event.seq, UserMessage(f"<harness>{private.notice}</harness>"))
            )
        self.env = private.env or self.env
        self.briefed.touched.update(private.touched)
        self.ledger.apply(event, private)
        match event:
            case ev.SessionCreated():
                self.folder, self.model, self.mode, self.bare = (
                    event.folder,
                    event.model,
                    event.mode,
                    event.bare,
                )
                self.effort, self.limits = event.effort, event.limits or Limits()
                self.root, self.prompt_id = private.root, private.prompt_id or ""
            case ev.SessionConfigured():
                self.model = event.model or self.model
                self.mode = event.mode or self.mode
                self.effort = event.effort or self.effort
            case ev.Instructions() if private.briefing:
                self._instruct(event, private.briefing)
            case ev.FilesChanged():
                self.outdated.update(event.paths)
                self._tell()
            case ev.Undone() | ev.Redone():
                self.outdated.update(event.restored)
            case ev.UserMessage():
                self.inbox[event.message_id] = event
                self.seen.update(private.seen or {})
                self.outdated.difference_update(private.seen or {})
            case ev.UserCommand():
                self.untold.append(Entry("notice", event.seq, UserMessage(notices.user_command(event))))
            case ev.MessageWithdrawn():
                del self.inbox[event.message_id]
            case ev.TurnStarted():
                self.turn = Turn(event.turn_id or "", datetime.fromisoformat(event.time))
            case ev.CompactionStarted():
                self.compacting = event.reason
            case ev.Compacted():
                entries = msgspec.json.decode(private.history or "[]", type=list[Entry])
                overflows = self.history.overflows + (self.compacting == "overflow")
                self.history, self.compacting = self.history.compacted(self.briefed.opening, entries), None
                self.history.overflows = overflows
                self.untold = [entry for entry in self.untold if entry.kind != "instructions"]
                self.briefed.forget_nested()
            case ev.Warned(kind="compaction_failed"):
                self.compacting = None
            case ev.Warned(kind="instructions_deferred"):
                self._tell()
            case ev.Warned():
                self.briefed.changed.update(private.changed)

    def _instruct(self, event: ev.Instructions, briefing: Briefing) -> None:
        if briefing.directory:
            self.untold.append(Entry("instructions", event.seq, UserMessage(event.text)))
            self._tell()
        elif not self.history.entries:
            self.history.opening = event.text
        elif event.text != self.briefed.opening:
            text = f"{_RELOADED}\n\n{event.text or 'There are none now.'}"
            self.untold.append(Entry("instructions", event.seq, UserMessage(text)))
        self.briefed.apply(event.text, briefing)

    def _apply_in_turn(self, turn: Turn, event: ev.Event, private: Private) -> None:
        turn.apply(event, private)
        match event:
            case ev.MessageDelivered():
                message = self.inbox.pop(event.message_id)
                self._tell()
                turn.careful = turn.careful or message.careful
                text = (message.prompt or message.text) + "".join(
                    map(notices.attachment, message.attachments)
                )
                self.history.append(Entry("user", message.seq, UserMessage(text, message.images)))
            case ev.AssistantMessage():
                if not event.usage.estimated:
                    self.history.measured = event.usage.input_tokens, self.history.tokens
                native = Native(*private.native) if private.native else None
                self.history.append(Entry("reply", event.seq, AssistantMessage(event.text, native=native)))
                self.briefed.touched.clear()
            case ev.ToolCall():
                self.history.add_call(turn.calls[event.call_id].request)
            case ev.ToolResult():
                wire_id = turn.calls.pop(event.call_id).request.wire_id
                result = CallResult(wire_id, event.output, event.status != "ok", event.images)
                self.history.append(Entry("result", event.seq, result))
                self.seen.update(private.seen or {})
                self.outdated.difference_update(private.seen or {})
                self.outdated.update(private.changed)
                if not turn.calls:
                    self._tell()
            case ev.TurnResumed() if not turn.calls and not turn.answered:
                self._tell()
            case ev.TurnEnded():
                self.turn = None

    def _tell(self) -> None:
        # Only called where no request can be in flight, so that a reply follows exactly what it was sent.
        for entry in self.untold:
            self.history.append(entry)
        self.untold.clear()
