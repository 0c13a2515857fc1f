"""Tracks a session's turns, and which of them a rewind has taken out of the conversation."""

from collections.abc import Mapping

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.rewinds import Rewinds
from harness_server.common.text import clip

MAX_TEXT = 200


class StartedTurn(Struct):
    """A turn, numbered as in a trace. `seq` is that of its `turn_started`."""

    number: int
    id: str
    seq: int
    time: str
    # The start of its first message, and the seq of each message that it delivered.
    text: str = ""
    messages: list[int] = field(default_factory=list)


class Timeline(Struct):
    turns: list[StartedTurn] = field(default_factory=list)
    rewinds: Rewinds = field(default_factory=Rewinds)

    @property
    def standing(self) -> list[StartedTurn]:
        """The turns of the conversation as it now stands."""
        return [turn for turn in self.turns if not self.rewinds.dropped(turn.seq)]

    def is_rewound(self, event: ev.Event) -> bool:
        if self.rewinds.since and isinstance(event, ev.UserMessage):
            # A message is logged before the turn that it belongs to, perhaps long before.
            turn = next((turn for turn in self.turns if event.seq in turn.messages), None)
            return self.rewinds.dropped(turn.seq if turn else event.seq)
        return self.rewinds.dropped(event.seq)

    def apply(self, event: ev.Event, inbox: Mapping[str, ev.UserMessage]) -> None:
        self.rewinds.apply(event)
        if isinstance(event, ev.TurnStarted):
            self.turns.append(StartedTurn(len(self.turns) + 1, event.turn_id or "", event.seq, event.time))
        elif isinstance(event, ev.MessageDelivered):
            turn, message = self.turns[-1], inbox[event.message_id]
            if not turn.messages:
                turn.text = clip(message.text.strip(), MAX_TEXT)
            turn.messages.append(message.seq)
