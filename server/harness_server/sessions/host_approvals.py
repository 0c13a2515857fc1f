"""What an answer, an expiry or a subagent's request adds to the log for a host approval. All pure."""

from collections.abc import Mapping

from harness_protocol import events as ev
from harness_protocol.params import Resolve
from harness_protocol.values import Actor
from harness_server.sessions.requests import validate_answer
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record, now


def resolve(state: SessionState, answer: Resolve, by: Actor, root: str) -> list[Record]:
    """Returns nothing if another answer came first."""
    if not (approval := state.host_approvals.own.get(answer.approval_id)):
        return []
    request = approval.request
    validate_answer(request, answer)
    if answer.decision == "deny":
        return [
            Record(ev.ApprovalResolved(request.approval_id, request.call_id, "deny", by, None, answer.reason))
        ]
    allowed = ev.ApprovalResolved(
        request.approval_id, request.call_id, "allow", by, answer.scope, answer.reason
    )
    if answer.scope == "once":
        return [Record(allowed)]
    return [Record(allowed, md.ApprovalResolved(root=root, grants=approval.grants))]


def settle(state: SessionState, by: Actor, why: str) -> list[Record]:
    """Allows the waiting connections in full-access mode, except those that a rule asks about."""
    waiting = state.host_approvals.own.values() if state.effective_mode == "full-access" else ()
    requests = (each.request for each in waiting if each.grants)
    return [Record(ev.ApprovalResolved(r.approval_id, r.call_id, "allow", by, "once", why)) for r in requests]


def expire(state: SessionState) -> list[Record]:
    return [
        Record(ev.ApprovalResolved(request.approval_id, request.call_id, "expired", None))
        for request in state.host_approvals.requests
        if request.expires and request.expires <= now()
    ]


def withdraw_all(state: SessionState) -> list[Record]:
    """For when every command of the session has been stopped."""
    return state.host_approvals.withdraw()


def relay(state: SessionState, children: Mapping[str, SessionState]) -> list[Record]:
    """Copies the requests of working subagents, given by session id, that the parent has not shown yet."""
    delegated = state.turn.delegated if state.turn and not state.turn.cancel else {}
    return [
        Record(ev.ChildApproval(delegated[child_id].id, request))
        for child_id, child in children.items()
        for request in child.host_approvals.requests
        if child_id in delegated and request.approval_id not in state.host_approvals.relayed
    ]
