"""The notifications that the daemon sends to clients without a request."""

from typing import Annotated, Any

from msgspec import Struct

from harness_protocol.editors import EditorRequest
from harness_protocol.events import ApprovalRequested, ApprovalResolved, Event
from harness_protocol.jobs import JobsChanged
from harness_protocol.values import Actor, DeltaKind, SessionInfo, one_of


class Delta(Struct, frozen=True):
    """A piece of streamed text. `item_id` is that of the coming `assistant_message`, or a `call_id`.

    `offset` counts the code points of this kind already sent for the item. A `discard` drops its text.
    """

    session_id: str
    item_id: str
    kind: Annotated[str, one_of(DeltaKind)]
    offset: int
    text: str


class Stalled(Struct, frozen=True):
    """Reports that the session's log cannot be written. The turn continues by itself once it can."""

    session_id: str
    message: str


class Presence(Struct, frozen=True):
    """Lists the other clients subscribed to a session. `daemon_started` changes with a restart."""

    session_id: str
    others: list[Actor]
    daemon_started: str


class SessionChanged(SessionInfo, frozen=True, kw_only=True):
    deleted: bool = False


class ClientCall(Struct, frozen=True):
    """Asks a client to run one of its tools for the session `session_id`. Sent once, after the gate."""

    session_id: str
    call_id: str
    tool: str
    arguments: dict[str, Any]


class ClientCallCancelled(Struct, frozen=True):
    """Notifies a client that a call to its tool was cancelled or timed out, and needs no answer."""

    session_id: str
    call_id: str


NOTIFICATIONS: dict[str, Any] = {
    "session/event": Event,
    "session/delta": Delta,
    "session/stalled": Stalled,
    "session/presence": Presence,
    "session/changed": SessionChanged,
    "approval/changed": ApprovalRequested | ApprovalResolved,
    "job/changed": JobsChanged,
    "tool/call": ClientCall,
    "tool/cancel": ClientCallCancelled,
    "editor/request": EditorRequest,
}
