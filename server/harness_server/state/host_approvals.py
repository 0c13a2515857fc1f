"""The open approvals that running commands raised to reach a host, as part of the fold.

Unlike a call's approval, one of these does not pause the turn, may outlive it, and may be one of several.
"""

from collections.abc import Iterable

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.values import Actor
from harness_server.store import metadata as md
from harness_server.store.records import Record


class HostApproval(Struct, frozen=True):
    request: ev.ApprovalRequested
    # The allow rules that a lasting answer adds.
    grants: tuple[str, ...]


class HostApprovals(Struct):
    """A session's open host approvals, by id and oldest first."""

    own: dict[str, HostApproval] = field(default_factory=dict)
    # The copies of subagents' requests that this log has shown.
    relayed: dict[str, ev.ChildApproval] = field(default_factory=dict)

    @property
    def requests(self) -> list[ev.ApprovalRequested]:
        return [each.request for each in self.own.values()]

    def apply(self, event: ev.Event, meta: md.Metadata) -> bool:
        """Returns whether the event belongs to a host approval."""
        match event, meta:
            case ev.ApprovalRequested(running=str()), md.ApprovalRequested():
                self.own[event.approval_id] = HostApproval(event, meta.grants)
            case ev.ApprovalResolved(), _ if event.approval_id in self.own:
                del self.own[event.approval_id]
            case ev.ChildApproval(event=ev.ApprovalRequested(running=str())), _:
                self.relayed[event.event.approval_id] = event
            case ev.ChildApproval(), _ if event.event.approval_id in self.relayed:
                del self.relayed[event.event.approval_id]
            case _:
                return False
        return True

    def withdraw(self, approval_ids: Iterable[str] | None = None, by: Actor | None = None) -> list[Record]:
        """Cancels those of the session's own approvals that are still open. None means all of them."""
        chosen = self.own if approval_ids is None else set(approval_ids)
        return [Record(_cancelled(each, by)) for each in self.requests if each.approval_id in chosen]

    def withdraw_relayed(self) -> list[Record]:
        """Closes the copies, for when the turn that waited for the subagents ends."""
        copies = self.relayed.values()
        return [Record(ev.ChildApproval(each.call_id, _cancelled(each.event, None))) for each in copies]


def _cancelled(request: ev.ApprovalRequested | ev.ApprovalResolved, by: Actor | None) -> ev.ApprovalResolved:
    return ev.ApprovalResolved(request.approval_id, request.call_id, "cancelled", by)
