"""What the daemon sends unasked."""

from typing import Annotated, Any

from msgspec import Struct

from harness_protocol.events import ApprovalRequested, ApprovalResolved, Event
from harness_protocol.values import Actor, DeltaKind, SessionInfo, one_of


class Delta(Struct, frozen=True):
    """Text in flight. `item_id` is that of the coming `assistant_message`, or a `call_id`.

    `offset` counts the code points of this kind that the item has had before. A `discard` voids the item.
    """

    session_id: str
    item_id: str
    kind: Annotated[str, one_of(DeltaKind)]
    offset: int
    text: str


class Stalled(Struct, frozen=True):
    """The session's log cannot be written. The turn goes on by itself once it can."""

    session_id: str
    message: str


class Presence(Struct, frozen=True):
    """Who else is subscribed to the session. `daemon_started` changes with a restart."""

    session_id: str
    others: list[Actor]
    daemon_started: str


class SessionChanged(SessionInfo, frozen=True, kw_only=True):
    deleted: bool = False


class ClientCall(Struct, frozen=True):
    """A call that has passed the gate. It is sent once. `session_id` is that of the session that made it."""

    session_id: str
    call_id: str
    tool: str
    arguments: dict[str, Any]


class ClientCallCancelled(Struct, frozen=True):
    """The call was cancelled or ran out of time, and its answer is no longer wanted."""

    session_id: str
    call_id: str


NOTIFICATIONS: dict[str, Any] = {
    "session/event": Event,
    "session/delta": Delta,
    "session/stalled": Stalled,
    "session/presence": Presence,
    "session/changed": SessionChanged,
    "approval/changed": ApprovalRequested | ApprovalResolved,
    "tool/call": ClientCall,
    "tool/cancel": ClientCallCancelled,
}
