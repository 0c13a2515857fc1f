"""Builds a fork's log: a copy of the original's, with any open turn and calls closed."""

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import InvalidParams
from harness_protocol.values import Actor
from harness_server.sessions.log import stamp
from harness_server.state import transitions
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall
from harness_server.store.records import Record


def forked(source: list[Record], through: int, session_id: str, by: Actor) -> list[Record]:
    """Copies a log up to the seq `through`. `source` must include the next record too, if there is one."""
    kept = source[:through]
    if len(source) > through and isinstance(source[through].event, ev.ToolCall):
        # The cut splits a reply's calls, and the provider's own blocks would still hold them all.
        last = max(n for n, record in enumerate(kept) if isinstance(record.event, ev.AssistantMessage))
        kept[last] = replace(kept[last], meta=replace(kept[last].meta, native=None))
    copies = [replace(record, event=replace(record.event, session_id=session_id)) for record in kept]
    state = SessionState().fold(copies)
    if state.agent:
        raise InvalidParams("An outside agent keeps its own conversation, so its session cannot be forked.")
    marker = Record(ev.SessionForked(source[0].event.session_id, by))
    # No command runs in the fork, not even an earlier turn's job.
    withdrawn = state.host_approvals.withdraw()
    state.host_approvals.own.clear()
    closing = [*withdrawn, *transitions.cancel(state, None, _close), marker]
    return [*copies, *stamp(closing, session_id, through, state.turn.id if state.turn else None)]


def _close(call: OpenCall) -> Record:
    why = (
        "The session was forked before this call had a result. It may have run in the original: check first."
    )
    return transitions.result(call, "unknown" if call.started else "cancelled", why)
