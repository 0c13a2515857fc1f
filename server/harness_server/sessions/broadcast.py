"""Publishes events and streamed text to subscribers. It never waits for one, so a slow one delays nobody."""

from collections import Counter, defaultdict
from collections.abc import Callable, Sequence
from typing import Protocol

import msgspec
from msgspec import Struct, field
from msgspec.structs import asdict

from harness_protocol import events as ev
from harness_protocol.notifications import Delta, Presence, SessionChanged, Stalled
from harness_protocol.values import Actor, SessionInfo, Usage
from harness_server.store.records import now
from harness_server.store.store import Store

# Even with every character escaped, a delta this long fits a frame.
MAX_DELTA = 128_000
# How much of a running command's output a late subscriber gets.
OUTPUT_TAIL = 32_000
MAX_PRESENT = 100


class Listener(Protocol):
    def notify(self, method: str, params: bytes) -> None: ...


class Sink(Listener, Protocol):
    """The outgoing side of a client's connection."""

    def delta(self, delta: Delta) -> None: ...

    async def room(self) -> None:
        """Waits until the client has read most of what it was sent."""


class Subscription(Struct, eq=False):
    session_id: str
    sink: Sink
    actor: Actor
    wants_presence: bool
    # The last seq sent to the sink, and the last seq known to exist.
    sent: int
    latest: int = 0
    live: bool = False


class ApprovalWatch(Struct, eq=False):
    sink: Listener
    session_id: str | None
    # Changes are buffered here until the initial list of approvals has been sent.
    buffered: list[bytes] | None = field(default_factory=list)

    def release(self) -> None:
        buffered, self.buffered = self.buffered, None
        for body in buffered or ():
            self.send(body)

    def send(self, body: bytes) -> None:
        if self.buffered is None:
            self.sink.notify("approval/changed", body)
        else:
            self.buffered.append(body)


class _Stream(Struct):
    parts: list[str] = field(default_factory=list)
    end: int = 0


class Totals(Struct):
    """The events, tokens and cost published since the daemon started, for `/metrics`."""

    events: Counter[str] = field(default_factory=Counter)
    usage: Usage = field(default_factory=Usage)
    cost: float = 0.0

    def add(self, event: ev.Event) -> None:
        self.events[str(event.__struct_config__.tag)] += 1
        if isinstance(event, ev.AssistantMessage | ev.Compacted | ev.Warned) and event.usage:
            self.usage += event.usage
            self.cost += event.cost or 0.0


class Broadcaster:
    def __init__(self, store: Store) -> None:
        self._store = store
        self._started = now()
        self.totals = Totals()
        self._subscriptions: dict[str, set[Subscription]] = defaultdict(set)
        self._streams: dict[str, dict[tuple[str, str], _Stream]] = defaultdict(dict)
        self._published: dict[str, int] = {}
        self._stalls: dict[str, bytes] = {}
        self.list_watchers: set[Listener] = set()
        self.approval_watches: set[ApprovalWatch] = set()
        # Called with a session's id when its last subscriber has gone.
        self.on_last_left: Callable[[str], None] = lambda _: None

    async def subscribe(
        self, session_id: str, sink: Sink, actor: Actor, after: int, presence: bool
    ) -> Subscription:
        """Registers a subscriber to a session's events. Nothing is sent until `catch_up` is called."""
        subscription = Subscription(session_id, sink, actor, presence, after)
        # Registered before the read, so that no commit can fall between the two.
        self._subscriptions[session_id].add(subscription)
        try:
            info = await self._store.info(session_id)
        except BaseException:
            self.unsubscribe(subscription)
            raise
        subscription.latest = max(subscription.latest, info.last_seq)
        subscription.sent = min(after, subscription.latest)
        return subscription

    async def catch_up(self, subscription: Subscription) -> None:
        session_id, sink = subscription.session_id, subscription.sink
        while subscription.sent < subscription.latest:
            await sink.room()
            page = await self._store.page(session_id, subscription.sent, subscription.latest + 1, 1000)
            if not page:
                return
            for subscription.sent, body in page:
                sink.notify("session/event", body)
        subscription.live = True
        self._send_presence(session_id)
        if subscription.sent == self._published.get(session_id):
            for (item_id, kind), stream in self._streams.get(session_id, {}).items():
                text = "".join(stream.parts)
                _send_delta(sink, Delta(session_id, item_id, kind, stream.end - len(text), text))
        if stall := self._stalls.get(session_id):
            sink.notify("session/stalled", stall)

    def unsubscribe(self, subscription: Subscription) -> None:
        others = self._subscriptions[subscription.session_id]
        others.discard(subscription)
        if not others:
            del self._subscriptions[subscription.session_id]
            self.on_last_left(subscription.session_id)
        self._send_presence(subscription.session_id)

    def publish(self, events: Sequence[ev.Event], bodies: Sequence[bytes]) -> None:
        """Sends committed events to their sessions' subscribers, and approvals to their watchers."""
        for event, body in zip(events, bodies, strict=True):
            self.totals.add(event)
            self._published[event.session_id] = event.seq
            self._stalls.pop(event.session_id, None)
            for subscription in self._subscriptions.get(event.session_id, ()):
                subscription.latest = max(subscription.latest, event.seq)
                if subscription.live and event.seq > subscription.sent:
                    subscription.sent = event.seq
                    subscription.sink.notify("session/event", body)
            match event:
                case (
                    ev.AssistantMessage(item_id=item_id)
                    | ev.UserCommand(item_id=item_id)
                    | ev.ToolResult(call_id=item_id)
                    | ev.CheckResult(check_id=item_id)
                ):
                    self._end_streams(event.session_id, item_id)
                case ev.TurnEnded():
                    self._streams.pop(event.session_id, None)
                case ev.ApprovalRequested() | ev.ApprovalResolved():
                    for watch in self.approval_watches:
                        if watch.session_id in (None, event.session_id):
                            watch.send(body)

    def delta(self, session_id: str, item_id: str, kind: str, text: str) -> None:
        if kind == "discard":
            self._end_streams(session_id, item_id)
            offset = 0
        else:
            stream = self._streams[session_id].setdefault((item_id, kind), _Stream())
            offset, stream.end = stream.end, stream.end + len(text)
            stream.parts.append(text)
            if kind == "tool_output":
                stream.parts = ["".join(stream.parts)[-OUTPUT_TAIL:]]
        for sink in self._live_sinks(session_id):
            _send_delta(sink, Delta(session_id, item_id, kind, offset, text))

    def stalled(self, session_id: str, message: str) -> None:
        if session_id not in self._stalls:
            self._stalls[session_id] = msgspec.json.encode(Stalled(session_id, message))
            for sink in self._live_sinks(session_id):
                sink.notify("session/stalled", self._stalls[session_id])

    def changed(self, info: SessionInfo, *, deleted: bool = False) -> None:
        sinks = self.list_watchers | {each.sink for each in self._subscriptions.get(info.session_id, ())}
        body = msgspec.json.encode(SessionChanged(**asdict(info), deleted=deleted))
        for sink in sinks:
            sink.notify("session/changed", body)

    def has_subscribers(self, session_id: str) -> bool:
        return session_id in self._subscriptions

    def forget(self, session_id: str) -> None:
        for table in (self._streams, self._published, self._stalls):
            table.pop(session_id, None)

    def _send_presence(self, session_id: str) -> None:
        present = [each for each in self._subscriptions.get(session_id, ()) if each.live]
        for listener in (each for each in present if each.wants_presence):
            others = [each.actor for each in present if each is not listener][:MAX_PRESENT]
            body = msgspec.json.encode(Presence(session_id, others, self._started))
            listener.sink.notify("session/presence", body)

    def _live_sinks(self, session_id: str) -> list[Sink]:
        return [each.sink for each in self._subscriptions.get(session_id, ()) if each.live]

    def _end_streams(self, session_id: str, item_id: str) -> None:
        streams = self._streams.get(session_id, {})
        for key in [key for key in streams if key[0] == item_id]:
            del streams[key]


def _send_delta(sink: Sink, delta: Delta) -> None:
    for start in range(0, len(delta.text) or 1, MAX_DELTA):
        part = delta.text[start : start + MAX_DELTA]
        sink.delta(Delta(delta.session_id, delta.item_id, delta.kind, delta.offset + start, part))
