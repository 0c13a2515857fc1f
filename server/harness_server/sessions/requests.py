"""Pure functions that turn a client's request and the session's state into records to commit."""

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.params import Configure, Resolve
from harness_protocol.values import Actor
from harness_server.agent.gate import STALE
from harness_server.permissions.modes import MODE_DESCRIPTIONS
from harness_server.sessions.recovery import RESTART_TIME
from harness_server.state import transitions
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, now
from harness_server.store.values import StoredEnv

_UNANSWERED = (
    "Not run: nobody answered the request for approval in time. Go on with what needs none, "
    "or end by saying what is waiting."
)


def send(state: SessionState, message: Record) -> list[Record]:
    event = message.event
    assert isinstance(event, ev.UserMessage)
    if event.review and state.parent_id:
        raise Conflict("A subagent cannot start a review. Use /review in its parent.", kind="subagent")
    if event.review and state.needs_resume:
        raise Conflict("The turn is paused. Let it go on or cancel it, then review.", kind="paused")
    if not state.turn and not state.compacting:
        return [message, *transitions.start_turn(event.message_id)]
    if not state.needs_resume:
        return [message]
    return [replace(message, event=replace(event, delivery="steer")), Record(ev.TurnResumed())]


def withdraw(state: SessionState, message_id: str) -> list[Record]:
    if message_id not in state.inbox:
        raise Conflict(
            "That message is not waiting.",
            cli_advice="`session/cancel` stops a turn that has it.",
            kind="not_waiting",
        )
    return [Record(ev.MessageWithdrawn(message_id))]


def resume(state: SessionState) -> list[Record]:
    if not state.turn or state.turn.paused in (None, "awaiting_child"):
        return []
    if (call := state.turn.waiting) and call.approval:
        approval_id = call.approval.approval_id
        raise Conflict(
            "The turn waits for an approval.",
            cli_advice=f"Answer it: `harness approve {approval_id}` or `harness deny {approval_id}`.",
            kind="awaiting_approval",
            approval_id=approval_id,
        )
    return [Record(ev.TurnResumed())]


def compact(state: SessionState) -> list[Record]:
    return [] if state.compacting else [Record(ev.CompactionStarted("request"))]


def waiting_on(state: SessionState, approval_id: str) -> OpenCall | None:
    call = state.turn.waiting if state.turn else None
    return call if call and call.approval and call.approval.approval_id == approval_id else None


def expire(state: SessionState) -> list[Record]:
    call = state.turn.waiting if state.turn else None
    if not call or not call.approval or not call.approval.expires or call.approval.expires > now():
        return []
    records = [
        Record(ev.ApprovalResolved(call.approval.approval_id, call.id, "expired", None)),
        Record(ev.TurnResumed()),
        transitions.result(call, "denied", _UNANSWERED),
    ]
    if call.approval.expires < now(-RESTART_TIME.total_seconds()):
        why = "The approval expired over ten minutes ago, while the daemon was not running."
        records.append(transitions.pause("interrupted", why))
    return records


def validate_answer(approval: ev.ApprovalRequested, answer: Resolve) -> None:
    if answer.answer and (approval.choices is None or answer.decision == "deny"):
        raise InvalidParams("`answer` goes with `allow`, and only to a question. A denial takes `reason`.")
    if answer.answer is not None and approval.choices is not None and not answer.answer.strip():
        raise InvalidParams("The answer is blank. Write one, or give none to leave it to the model.")
    offered = [offer.scope for offer in approval.scopes]
    if answer.decision == "allow" and answer.scope not in offered:
        raise InvalidParams(f"This approval's `scope` can be: {', '.join(offered)}.")
    if answer.mode and (answer.decision == "deny" or answer.mode not in approval.modes):
        raise InvalidParams(
            f"`mode` goes with `allow`, and here it can be: {', '.join(approval.modes)}."
            if approval.modes
            else "This approval offers no `mode`. Only a plan does, in a session whose edits would ask."
        )


def resolve(
    state: SessionState, answer: Resolve, by: Actor, stale: bool, root: str, edited: dict[str, str] | None
) -> list[Record]:
    """Returns the records that settle an approval, or none if another answer came first."""
    call = waiting_on(state, answer.approval_id)
    if not call:
        return []
    meta = md.ApprovalResolved()
    if stale:
        resolved = ev.ApprovalResolved(answer.approval_id, call.id, "stale", None)
        outcome = [transitions.result(call, STALE.status, STALE.message)]
    elif answer.decision == "allow":
        resolved = ev.ApprovalResolved(
            answer.approval_id,
            call.id,
            "allow",
            by,
            answer.scope,
            answer.reason,
            answer.answer,
            tuple(edited or ()),
        )
        # An accepted plan ends plan mode. Anyone may accept one, so only a chosen mode goes beyond asking.
        mode = answer.mode or ("ask" if call.planning and state.mode == "plan" else None)
        outcome = configure(state, Configure("", mode=mode), by, state.env)
        if answer.scope != "once":
            grants = call.folder_grants if answer.scope == "folder" else call.grants
            meta = md.ApprovalResolved(root=root, grants=grants)
        if edited:
            meta = replace(meta, root=root, edited=edited)
    else:
        resolved = ev.ApprovalResolved(answer.approval_id, call.id, "deny", by, reason=answer.reason)
        why = f"They said: {answer.reason}" if answer.reason else "Do not repeat it or work around it."
        is_question = call.approval and call.approval.choices is not None
        what = "chose not to answer" if is_question else "denied this call"
        outcome = [transitions.result(call, "denied", f"The user {what}. {why}")]
    return [Record(resolved, meta), Record(ev.TurnResumed()), *outcome]


def settle(state: SessionState, approval_id: str, by: Actor, why: str) -> list[Record]:
    """Returns the records that settle an approval which a change of settings has made needless."""
    if not (call := waiting_on(state, approval_id)):
        return []
    resolved = ev.ApprovalResolved(approval_id, call.id, "allow", by, "once", why)
    return [Record(resolved, md.ApprovalResolved(by_settings=True)), Record(ev.TurnResumed())]


def configure(state: SessionState, change: Configure, by: Actor | None, env: StoredEnv) -> list[Record]:
    model = change.model if change.model != state.model else None
    mode = change.mode if change.mode != state.mode else None
    effort = change.effort if change.effort != state.effort else None
    if not (model or mode or effort or change.title or env != state.env):
        return []
    notice = f"The mode is now {mode}. {MODE_DESCRIPTIONS[mode]}" if mode and state.history.entries else None
    meta = md.SessionConfigured(env=env if env != state.env else None, notice=notice)
    return [Record(ev.SessionConfigured(by, model, mode, effort, change.title), meta)]
