"""What a child session has to tell its parent, as part of the fold."""

from dataclasses import dataclass, field

from harness_protocol import events as ev
from harness_server.agent.turn import Spent, Turn


@dataclass
class Report:
    task: str | None = None
    # Its last words, and why it last stopped.
    answer: str = ""
    stop: ev.TurnPaused | ev.TurnEnded | None = None
    # In the turns that have ended.
    spent: Spent = field(default_factory=Spent)
    unsaved: bool = False
    denials: int = 0

    def apply(self, event: ev.Event, turn: Turn) -> None:
        match event:
            case ev.AssistantMessage() if event.text.strip():
                self.answer = event.text
            case ev.ToolResult(status="denied"):
                self.denials += 1
            case ev.TurnPaused():
                self.stop = event
            case ev.TurnEnded():
                self.stop, self.spent = event, self.spent + turn.spent
                self.unsaved |= turn.review.unsaved
