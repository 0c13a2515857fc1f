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


NOTIFICATIONS: dict[str, Any] = {
    "session/event": Event,
    "session/delta": Delta,
    "session/stalled": Stalled,
    "session/presence": Presence,
    "session/changed": SessionChanged,
    "approval/changed": ApprovalRequested | ApprovalResolved,
}
