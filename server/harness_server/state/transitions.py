"""The records that move a turn from one state to the next. Each list is committed whole or not at all."""

from collections.abc import Callable, Sequence
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.values import Actor, CallStatus, EndReason, Failure, PauseReason
from harness_server.state import notices
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id

# Gives a call that is cut short its result.
Closer = Callable[[OpenCall], Record]


def start_turn(message_id: str) -> list[Record]:
    return [Record(ev.TurnStarted(turn_id=new_id())), Record(ev.MessageDelivered(message_id))]


def deliver_steering(state: SessionState) -> list[Record]:
    return [Record(ev.MessageDelivered(message.message_id)) for message in state.steering]


def pause(reason: PauseReason, message: str | None = None, meta: md.TurnPaused | None = None) -> Record:
    return Record(ev.TurnPaused(reason, message), meta or md.TurnPaused())


def result(call: OpenCall, status: CallStatus, output: str) -> Record:
    if call.checkout:
        output += "\n" + notices.changes_kept(call.checkout.path, call.request.arguments["session_id"])
    return Record(ev.ToolResult(call.id, call.request.tool, status, output, 0))


def finish(state: SessionState, answer: str | None = None) -> list[Record]:
    """Ends an answered turn, unless a steering message came in at the last moment."""
    return deliver_steering(state) or [*_left_behind(state, ()), *_end(state, "done", None, answer)]


def end(state: SessionState, failure: Failure | None, close: Closer) -> list[Record]:
    """Ends the turn whatever is open in it."""
    return [*_close_calls(state, None, close), *_end(state, "error" if failure else "done", failure)]


def request_cancel(state: SessionState, by: Actor | None) -> list[Record]:
    return [Record(ev.CancelRequested(by))] if state.turn and not state.turn.cancel else []


def cancel(state: SessionState, by: Actor | None, close: Closer) -> list[Record]:
    records = [Record(ev.MessageWithdrawn(message_id)) for message_id in state.inbox]
    if state.compacting:
        records.append(_not_compacted("It was cancelled."))
    if state.turn:
        notice = "The user stopped that turn. Do not go on with it unless they ask."
        records += [*_close_calls(state, by, close), *_ending(state, "cancelled", None, notice)]
    return records


def end_compaction(state: SessionState, outcome: Record) -> list[Record]:
    """Outside a turn, messages have waited for the compaction."""
    queued = None if state.turn else next(iter(state.inbox), None)
    return [outcome, *(start_turn(queued) if queued else ())]


def give_up_compaction(state: SessionState, why: str) -> list[Record]:
    return end_compaction(state, _not_compacted(why)) if state.compacting else []


def drop_repeated_warnings(state: SessionState, records: list[Record]) -> list[Record]:
    """Leaves out warnings about instruction files that were given while these were being made."""
    warned = state.instruction_state.changed
    return [r for r in records if not (isinstance(r.meta, md.Warned) and warned.intersection(r.meta.changed))]


def _not_compacted(why: str) -> Record:
    return Record(
        ev.Warned(
            f"The conversation was not compacted, and is as it was. {why}".rstrip(), kind="compaction_failed"
        )
    )


def _close_calls(state: SessionState, by: Actor | None, close: Closer) -> list[Record]:
    records = []
    if state.turn and (shown := state.turn.relayed):
        withdrawn = ev.ApprovalResolved(shown.event.approval_id, shown.event.call_id, "cancelled", by)
        records.append(Record(ev.ChildApproval(shown.call_id, withdrawn)))
    for call in state.turn.calls.values() if state.turn else ():
        if call.approval:
            records.append(Record(ev.ApprovalResolved(call.approval.approval_id, call.id, "cancelled", by)))
        records.append(close(call))
    return [*records, *_left_behind(state, records)]


def _left_behind(state: SessionState, closing: Sequence[Record]) -> list[Record]:
    """Warns of children's work that the turn ends without. `closing` is not in the state yet."""
    if not (turn := state.turn):
        return []
    children = turn.unmerged
    for record in closing:
        if isinstance(result := record.event, ev.ToolResult) and isinstance(record.meta, md.ToolResult):
            children = turn.calls[result.call_id].unmerged_after(result, record.meta, children)
    message = "A subagent's changes were not merged: `harness worktree diff {}`, then `accept` or `discard`."
    return [Record(ev.Warned(message.format(child[:8]))) for child in children]


def _end(
    state: SessionState, reason: EndReason, failure: Failure | None, answer: str | None = None
) -> list[Record]:
    queued = next(iter(state.inbox), None)
    return [*_ending(state, reason, failure, answer=answer), *(start_turn(queued) if queued else ())]


def _ending(
    state: SessionState,
    reason: EndReason,
    failure: Failure | None,
    notice: str | None = None,
    answer: str | None = None,
) -> list[Record]:
    root = Path(state.root) if state.root else None
    verdict, why = (
        state.turn.check_state.verdict(root, finished=reason == "done") if state.turn else (None, None)
    )
    return [
        *state.plan_state.pending_records(),
        Record(ev.TurnEnded(reason, failure, verdict, answer, why), md.Metadata(notice=notice)),
    ]
