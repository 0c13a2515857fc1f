"""Builds the conversation that a rewind returns to, and the one that taking it back returns to.

Both come from folding part of the log again. The event stores the result, so the fold never looks back.
"""

from collections.abc import Iterator, Sequence
from copy import deepcopy

import msgspec
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.providers.conversation import UserMessage
from harness_server.state import notices
from harness_server.state.history import Entry
from harness_server.state.jobs import JobState
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Conversation

_OUT_OF_ORDER = (
    "The user had rewound some of the turns above, and the last ones ran without them. Now they have taken "
    "that back, so any file changes that it undid are back too. Read files again before you rely on them."
)


def before_turn(log: Sequence[Record], since: int) -> Conversation:
    """Returns the conversation just before the `turn_started` at `since`, given the whole log."""
    earlier, later = log[: since - 1], log[since - 1 :]
    delivered = {each.event.message_id for each in earlier if isinstance(each.event, ev.MessageDelivered)}
    # A message that was still waiting has already counted its attachments as read.
    earlier = [
        each
        for each in earlier
        if not isinstance(each.event, ev.UserMessage | ev.MessageWithdrawn)
        or each.event.message_id in delivered
    ]
    # The turn may have run after a rewind that has been taken back since.
    redone = (each.event for each in later if _conversation(each))
    first = min((each.rewind or since for each in redone if isinstance(each, ev.Redone)), default=since)
    state = _fold_without(earlier, first)
    kept_turns = {turn.id for turn in state.timeline.turns}
    jobs = deepcopy(state.jobs)
    for record in later:
        event, meta = record.event, record.meta
        jobs.apply(event, meta)
        if _outlasts_rewind(record):
            state.fold([record])
        elif (
            isinstance(event, ev.FilesRestored) and event.of_turn in kept_turns and not _conversation(record)
        ):
            state.plan_state.apply(event, meta, ())
            if meta.notice:
                state.pending_notices.append(_notice(event.seq, meta.notice, meta.quoted))
    state.pending_notices += _job_notices(state.jobs, jobs, since)
    return _capture(state)


def without_rewind(log: Sequence[Record], seq: int) -> Conversation:
    """Returns the conversation as if the rewind at `seq` had not happened, with any later turns."""
    return _capture(_fold_without(log, seq))


def _fold_without(log: Sequence[Record], seq: int) -> SessionState:
    """Folds a log as if the conversation had not been rewound from `seq` onwards."""
    state = SessionState().fold(each for each in log if each.event.seq < seq)
    length = len(state.history.entries)
    for record in (each for each in log if each.event.seq >= seq):
        # A later compaction summarised a history that lacked the old turns.
        if isinstance(record.event, ev.CompactionStarted | ev.Compacted):
            continue
        # Redo goes from last to first, so every later rewind has been taken back already.
        if _conversation(record):
            record = replace(record, meta=replace(record.meta, conversation=None, notice=None))
        elif isinstance(record.meta, md.AssistantMessage):
            # Signed thinking is valid only after the very messages that it followed.
            record = replace(record, meta=replace(record.meta, native=None))
        state.fold([record])
    if len(state.history.entries) > length:
        state.history.measured = None
        state.pending_notices.append(_notice(log[-1].event.seq, _OUT_OF_ORDER, None))
    return state


def _outlasts_rewind(record: Record) -> bool:
    """Whether a record tells the model of something that a rewind does not change."""
    match record.event, record.meta:
        case ev.SessionConfigured() | ev.WorktreeChanged() | ev.GitResult() | ev.UserCommand(setup=True), _:
            return True
        case ev.Instructions(), md.Instructions(sources=sources) if sources:
            return sources.directory is None
    return False


def _conversation(record: Record) -> Conversation | None:
    return record.meta.conversation if isinstance(record.meta, md.WithConversation) else None


def _job_notices(then: JobState, now: JobState, seq: int) -> Iterator[Entry]:
    for call_id, job in (then.open | now.open).items():
        if call_id not in now.open:
            yield _notice(seq, f"Job {job.number} has ended.", f"$ {job.command}")
        elif call_id not in then.open:
            yield _notice(seq, f"Job {job.number} was started in a turn that is rewound.", f"$ {job.command}")


def _notice(seq: int, text: str, quoted: str | None) -> Entry:
    return Entry("notice", seq, UserMessage(notices.notice(text, quoted)))


def _capture(state: SessionState) -> Conversation:
    instructions, start = state.instruction_state, state.session_start
    return Conversation(
        opening=state.history.opening,
        history=msgspec.json.encode(state.history.without_opening()).decode(),
        pending=msgspec.json.encode(state.pending_notices).decode(),
        measured=state.history.measured,
        seen=state.seen,
        outdated=state.outdated,
        plan=state.plan_state.plan,
        plan_open=state.plan_state.open,
        instructions_sent=instructions.sent,
        instructions_by_directory=instructions.files_by_directory,
        instructions_due=instructions.to_resend | instructions.touched,
        notes_due=state.index_due,
        environment=state.environment,
        before_attached=state.before_attached,
        skills_listed=state.skills.sent,
        skills_loaded=state.skills.loaded,
        skill_folders=state.skills.folders,
        skill_triggers=state.skills.triggers,
        start_source=start.source,
        start_hooks=start.hook_results,
        start_context=start.lasting,
    )
