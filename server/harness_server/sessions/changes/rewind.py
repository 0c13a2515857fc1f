"""Returns a session's files, its conversation or both to just before a turn."""

import asyncio
from collections.abc import Iterable, Sequence
from pathlib import Path

import msgspec
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, NotFound
from harness_protocol.params import Rewind
from harness_protocol.results import RewindPoint, RewindPoints
from harness_protocol.values import Actor
from harness_server.common.file_list import file_list
from harness_server.sessions.changes.actions import SessionChanges
from harness_server.sessions.changes.undo import Planner, Restoration
from harness_server.state import rewind as conversations
from harness_server.state.file_changes import FileChanges, TurnChanges, by_turn
from harness_server.state.session import SessionState
from harness_server.state.timeline import StartedTurn
from harness_server.store import metadata as md
from harness_server.store.paging import fitting
from harness_server.store.records import Record
from harness_server.store.store import Store
from harness_server.workspace.checkpoints.values import is_folder

MAX_TURNS = 500
MAX_PATHS = 5
_BEFORE_FORK = "it was changed before this session was forked, so only the original can undo that"


def list_turns(state: SessionState) -> RewindPoints:
    entries = {each[0].turn_id: each for each in by_turn(state.file_changes.turns)}
    points = []
    for turn in state.timeline.standing[-MAX_TURNS:]:
        changing = [each for each in entries[turn.id] if each.files or each.not_saved]
        undone = bool(changing) and all(each.undone for each in changing)
        paths = _changed(state.file_changes, changing, whole=undone)
        listed = paths[:MAX_PATHS]
        points.append(RewindPoint(turn.number, turn.id, turn.time, turn.text, len(paths), listed, undone))
    latest = fitting(enumerate(map(msgspec.json.encode, reversed(points))))
    return RewindPoints(points[len(points) - len(latest) :])


async def rewind(changes: SessionChanges, wanted: Rewind, by: Actor) -> ev.FilesRestored | None:
    """Returns None if only the files were asked for, and there is nothing to say about them."""
    state, store, session_id = changes.log.state, changes.services.store, wanted.session_id
    if state.agent and wanted.restore != "files":
        message = "An outside agent keeps its own conversation. Rewind only the files, or rewind its parent."
        raise Conflict(message, kind="outside_agent")

    async def work() -> ev.FilesRestored | None:
        turn = _find(state, wanted.turn)
        record = Record(await _event(store, session_id, turn, wanted))

        def plan(planner: Planner) -> Restoration:
            later = _from(planner.file_changes, turn) if wanted.restore != "conversation" else []
            return planner.take_back(later, record, wanted.uncertain)

        if state.turn:
            # Planned first, so that the question about uncertain changes leaves the turn paused.
            await changes.try_plan(plan, wanted)
            await changes.cancel(by)
        found = await changes.plan(plan, wanted)
        assert found
        log = await store.records(session_id, 0, changes.log.info.last_seq)
        held = _changed(state.file_changes, _from(state.file_changes, turn))
        inputs = found.record, log, held, changes.config.root
        completed = await asyncio.to_thread(_complete, *inputs)
        event = completed.event
        assert isinstance(event, ev.Rewound)
        if wanted.restore == "files" and not (found.writes or event.restored or event.left):
            return None
        return await changes.restore(replace(found, record=completed))

    return await changes.exclusively(work)


def _find(state: SessionState, number: int) -> StartedTurn:
    standing = state.timeline.standing
    if turn := next((each for each in standing if each.number == number), None):
        return turn
    problem, advice = f"This session has no turn {number}.", "`harness rewind` lists them."
    if number <= len(state.timeline.turns):
        problem = f"Turn {number} is rewound already."
        advice += " `harness redo` takes a rewind back."
    last = f"The last turn of the conversation is {standing[-1].number}" if standing else "It has no turns"
    raise NotFound(f"{problem} {last}.", cli_advice=advice)


async def _event(store: Store, session_id: str, turn: StartedTurn, wanted: Rewind) -> ev.Rewound:
    (first,) = await store.records(session_id, turn.messages[0] - 1, turn.messages[0])
    assert isinstance(first.event, ev.UserMessage)
    title, text = " ".join(turn.text.split()) or "An image", first.event.text
    event = ev.Rewound(turn.id, (), {}, turn=turn.number, title=title)
    return replace(event, restore=wanted.restore, text=text, since=turn.seq)


def _complete(record: Record, log: Sequence[Record], changed: list[str], root: Path) -> Record:
    """Adds the conversation to a planned rewind. `changed` are the files that its turns have changed."""
    event = record.event
    assert isinstance(event, ev.Rewound)
    forked = _changed_before_forks(log, event.since)
    if event.restore != "conversation":
        event = replace(event, left=dict.fromkeys(forked, _BEFORE_FORK) | event.left)
    if event.restore == "files":
        return replace(record, event=event)
    notice = None
    if still := sorted({*changed, *forked} if event.restore == "conversation" else event.left):
        notice = (
            "The user rewound this conversation, so some turns are no longer in it. "
            f"These files still have changes from those turns: {file_list(still, root)}"
        )
    conversation = conversations.before_turn(log, event.since)
    assert isinstance(record.meta, md.Rewound)
    return Record(event, replace(record.meta, conversation=conversation, notice=notice))


def _changed_before_forks(log: Sequence[Record], since: int) -> list[str]:
    """Lists the files that turns from the seq `since` changed in the sessions that this is a fork of."""
    state, paths, start = SessionState(), [], 0
    for end in (n for n in range(since, len(log)) if isinstance(log[n].event, ev.SessionForked)):
        changes, start = state.fold(log[start:end]).file_changes, end
        paths += _changed(changes, [turn for turn in changes.turns if turn.seq >= since])
    return paths


def _from(file_changes: FileChanges, first: StartedTurn) -> list[TurnChanges]:
    return [turn for turn in file_changes.turns if turn.number >= first.number]


def _changed(file_changes: FileChanges, turns: Iterable[TurnChanges], *, whole: bool = False) -> list[str]:
    """Lists what still has changes from `turns`, or with `whole` ever had. A git folder counts as one."""
    paths: set[str] = set()
    for turn in turns:
        paths.update(turn.not_saved)
        for path, steps in (turn.files if whole else turn.in_effect).items():
            if not is_folder(steps[-1].after or steps[0].before):
                paths.add(file_changes.git_folder(path) or path)
    return sorted(paths)
