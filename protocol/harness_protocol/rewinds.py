"""Works out which parts of a session's log a rewind has taken out of the conversation."""

from collections.abc import Iterable

from msgspec import Struct, field

from harness_protocol import events as ev


class Rewinds(Struct):
    """The rewinds of a conversation. Events may be applied in any order, as pages of a log are read."""

    # The first seq that each rewind dropped, by the seq of its own event, unless it was taken back.
    since: dict[int, int] = field(default_factory=dict)
    taken_back: set[int] = field(default_factory=set)

    def apply(self, event: ev.Event) -> None:
        if isinstance(event, ev.Rewound) and event.restore != "files" and event.seq not in self.taken_back:
            self.since[event.seq] = event.since
        elif isinstance(event, ev.Redone) and event.rewind:
            self.since.pop(event.rewind, None)
            self.taken_back.add(event.rewind)

    def fold(self, events: Iterable[ev.Event]) -> "Rewinds":
        for event in events:
            self.apply(event)
        return self

    def dropped(self, seq: int) -> bool:
        return any(since <= seq < end for end, since in self.since.items())
