"""Works out which parts of a session's log a rewind has taken out of the conversation."""

from collections.abc import Iterable

from msgspec import Struct, field

from harness_protocol import events as ev


class Rewinds(Struct):
    """The rewinds of a conversation that have not been taken back."""

    # The first seq that each one dropped, by the seq of its own event.
    since: dict[int, int] = field(default_factory=dict)

    @classmethod
    def of(cls, events: Iterable[ev.Event]) -> "Rewinds":
        rewinds = cls()
        for event in events:
            rewinds.apply(event)
        return rewinds

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Rewound) and event.restore != "files":
            self.since[event.seq] = event.since
        elif isinstance(event, ev.Redone) and event.rewind:
            self.since.pop(event.rewind, None)

    def dropped(self, seq: int) -> bool:
        return any(since <= seq < end for end, since in self.since.items())
