"""Builds the records that start, pause, cancel and end a turn. Each list is committed whole or not at all."""

from collections.abc import Callable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Actor, CallStatus, EndReason, Failure, PauseReason
from harness_server.providers.conversation import Retry
from harness_server.state import notices
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id

# Builds the result of a call that is cut short.
Closer = Callable[[OpenCall], Record]


def start_turn(message_id: str) -> list[Record]:
    started = Record(ev.TurnStarted(turn_id=new_id()), md.TurnStarted(records_folders=True))
    return [started, Record(ev.MessageDelivered(message_id))]


def deliver_steering(state: SessionState) -> list[Record]:
    return [Record(ev.MessageDelivered(message.message_id)) for message in state.steering]


def pause(
    reason: PauseReason,
    message: str | None = None,
    meta: md.TurnPaused | None = None,
    cli_advice: str | None = None,
) -> Record:
    return Record(ev.TurnPaused(reason, message, cli_advice), meta or md.TurnPaused())


def retrying(retry: Retry) -> Record:
    return Record(
        ev.Warned(retry.message, round(retry.seconds * 1000), "repeated" if retry.repeated else None)
    )


def result(call: OpenCall, status: CallStatus, output: str) -> Record:
    if call.checkout:
        output += "\n" + notices.changes_kept(call.checkout.path, call.request.arguments["session_id"])
    return Record(ev.ToolResult(call.id, call.request.tool, status, output, 0))


def finish(state: SessionState, answer: str | None = None) -> list[Record]:
    """Ends an answered turn, unless a steering message came in at the last moment."""
    warnings = _warn_unmerged(state.turn.unmerged if state.turn else ())
    return deliver_steering(state) or [*warnings, *_end(state, "done", answer=answer), *_next_turn(state)]


def end(state: SessionState, failure: Failure | None, close: Closer) -> list[Record]:
    """Ends the turn at once, giving each open call a result."""
    ending = _end(state, "error" if failure else "done", failure)
    return [*_close_calls(state, None, close), *ending, *_next_turn(state)]


def request_cancel(state: SessionState, by: Actor | None) -> list[Record]:
    return [Record(ev.CancelRequested(by))] if state.turn and not state.turn.cancel else []


def cancel(state: SessionState, by: Actor | None, close: Closer, why: str | None = None) -> list[Record]:
    records = [Record(ev.MessageWithdrawn(message_id)) for message_id in state.inbox]
    if state.compacting:
        records.append(_not_compacted("It was cancelled."))
    if turn := state.turn:
        # The jobs of earlier turns go on, and so do their approvals.
        stopped = {*turn.started_calls, *turn.host_waits.values()}
        requests = [each.approval_id for each in state.host_approvals.requests if each.call_id in stopped]
        records += state.host_approvals.withdraw(requests, by)
        notice = "The user stopped that turn. Do not go on with it unless they ask."
        records += [*_close_calls(state, by, close, why), *_end(state, "cancelled", notice=notice)]
    return records


def end_compaction(state: SessionState, outcome: Record) -> list[Record]:
    """Ends a compaction and, if no turn is open, starts one for a message that waited for it."""
    return [outcome] if state.turn else [outcome, *_next_turn(state)]


def give_up_compaction(state: SessionState, why: str) -> list[Record]:
    return end_compaction(state, _not_compacted(why)) if state.compacting else []


def drop_repeated_warnings(state: SessionState, records: list[Record]) -> list[Record]:
    """Drops warnings about changed instruction files that were committed while `records` were being built."""
    warned = state.instruction_state.changed
    return [r for r in records if not (isinstance(r.meta, md.Warned) and warned.intersection(r.meta.changed))]


def _not_compacted(why: str) -> Record:
    message = f"The conversation was not compacted, and is as it was. {why}".rstrip()
    return Record(ev.Warned(message, kind="compaction_failed"))


def _close_calls(
    state: SessionState, by: Actor | None, close: Closer, why: str | None = None
) -> list[Record]:
    if not (turn := state.turn):
        return []
    records, unmerged = [], turn.unmerged
    if relayed := turn.relayed:
        withdrawn = ev.ApprovalResolved(relayed.event.approval_id, relayed.event.call_id, "cancelled", by)
        records.append(Record(ev.ChildApproval(relayed.call_id, withdrawn)))
    for call in turn.calls.values():
        if call.approval:
            cancelled = ev.ApprovalResolved(call.approval.approval_id, call.id, "cancelled", by, reason=why)
            records.append(Record(cancelled))
        records.append(closed := close(call))
        if isinstance(closed.event, ev.ToolResult) and isinstance(closed.meta, md.ToolResult):
            unmerged = call.unmerged_after(closed.event, closed.meta, unmerged)
    return [*records, *_warn_unmerged(unmerged)]


def _warn_unmerged(subagent_ids: Sequence[str]) -> list[Record]:
    advice = (f"Run `harness worktree diff {each[:8]}`, then `accept` or `discard`." for each in subagent_ids)
    return [
        Record(ev.Warned(f"A subagent's changes were not merged. {each}", kind="unmerged", cli_advice=each))
        for each in advice
    ]


def _next_turn(state: SessionState) -> list[Record]:
    return start_turn(next(iter(state.inbox))) if state.inbox else []


def _end(
    state: SessionState,
    reason: EndReason,
    failure: Failure | None = None,
    notice: str | None = None,
    answer: str | None = None,
) -> list[Record]:
    root = Path(state.root) if state.root else None
    finished = reason == "done"
    verdict, why = state.turn.check_state.verdict(root, finished=finished) if state.turn else (None, None)
    event = ev.TurnEnded(reason, failure, verdict, answer, why)
    if state.turn and verdict and finished and not (checks := state.turn.check_state).round:
        # A session that was given its own checks does not use the project's.
        suggested = checks.suggested_check if state.project and state.checks is None else None
        event = replace(event, ran=checks.ran, suggested_check=suggested)
    ended = Record(event, md.Metadata(notice=notice))
    return [*state.host_approvals.withdraw_relayed(), *state.plan_state.pending_records(), ended]
