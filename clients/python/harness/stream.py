"""Streams a session's live events with no gap or repeat, across lost connections and restarts."""

from collections.abc import AsyncGenerator, Callable
from contextlib import suppress

import msgspec

from harness.connection import Connection, Disconnected
from harness.rpc import RpcClient
from harness_protocol import methods
from harness_protocol.errors import NotFound, Overloaded
from harness_protocol.events import AssistantMessage, CheckResult, Event, ToolResult, UserCommand
from harness_protocol.jobs import JobsChanged
from harness_protocol.notifications import Delta, Presence, Stalled
from harness_protocol.params import Configure, Subscribe

Update = Event | Delta | Stalled | Presence | JobsChanged


async def stream(
    rpc: RpcClient,
    session_id: str,
    after: int,
    config_to_resend: Callable[[], Configure | None],
    presence: bool,
    jobs: bool,
) -> AsyncGenerator[Update]:
    """Yields a session's updates over a connection of its own, so a slow reader delays only itself."""
    cursor = _Cursor(session_id, after)
    connection, reconnected = await rpc.dialer.dial(), False
    while True:
        rpc.streams.add(connection)
        connection.keep_notifications()
        try:
            with suppress(Disconnected, Overloaded):
                if reconnected and (config := config_to_resend()):
                    await connection.call(methods.SESSION_CONFIGURE, config)
                params = Subscribe(session_id, cursor.seq, presence, jobs and rpc.may(methods.JOB_LIST.name))
                subscribed = await connection.call(methods.SESSION_SUBSCRIBE, params)
                cursor.seq = min(cursor.seq, subscribed.last_seq)
                while True:
                    if update := await cursor.next(connection):
                        yield update
        finally:
            rpc.streams.discard(connection)
            await connection.close()
        if rpc.closed:
            raise Disconnected("The client was closed while a stream was open.")
        # The daemon resends unfinished text from its start, so the reader must drop what it has.
        for item_id in cursor.in_flight:
            yield Delta(session_id, item_id, "discard", 0, "")
        cursor.in_flight.clear()
        connection, reconnected = await rpc.dialer.redial(), True


class _Cursor:
    def __init__(self, session_id: str, seq: int) -> None:
        self.session_id = session_id
        self.seq = seq
        self.in_flight: set[str] = set()

    async def next(self, connection: Connection) -> Update | None:
        method, params = await connection.notification()
        match method:
            case "session/event":
                event = await connection.event(params)
                self.seq = params["seq"]
                if isinstance(event, AssistantMessage | ToolResult | UserCommand | CheckResult):
                    item_id = params.get("item_id") or params.get("call_id") or params["check_id"]
                    self.in_flight.discard(item_id)
                return event
            case "session/delta":
                delta = msgspec.convert(params, Delta)
                (self.in_flight.discard if delta.kind == "discard" else self.in_flight.add)(delta.item_id)
                return delta
            case "session/presence":
                return msgspec.convert(params, Presence)
            case "job/changed":
                return msgspec.convert(params, JobsChanged)
            case "session/stalled":
                return msgspec.convert(params, Stalled)
            case "session/changed" if params.get("deleted"):
                raise NotFound(f"Session {self.session_id} was deleted.", kind="deleted")
        return None
