"""Keeps the checkpoints within `checkpoints.max_mb`, and warns each session whose turns lose their copies."""

import asyncio
import shutil
import time
from contextlib import suppress

import structlog

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.sessions.manager import SessionManager
from harness_server.sessions.services import Services
from harness_server.state.file_changes import FileChanges
from harness_server.store.records import Record
from harness_server.workspace.checkpoints import CheckpointError
from harness_server.workspace.checkpoints.garbage import InUse, SavedTurn
from harness_server.workspace.checkpoints.values import RAISE_BUDGET, split_version

log = structlog.get_logger()

TICK_SECONDS = 1.0
# Measuring a large store takes time, so the pause after it is this many times as long.
_PAUSE_FACTOR = 20
_MAX_PAUSE_SECONDS = 600
# Between turns, a job's changes reach the log within this time.
_SETTLE_SECONDS = 2
_LOW_DISK_BYTES = 100_000_000
_NAMED_TURNS = 20


async def enforce(sessions: SessionManager, services: Services) -> None:
    checkpoints, seen, retry_at, wait = services.checkpoints, None, None, TICK_SECONDS
    while True:
        await asyncio.sleep(TICK_SECONDS)
        began, stamp = time.monotonic(), (checkpoints.stamp(), sessions.busy)
        if stamp == seen and (retry_at is None or began < retry_at):
            continue
        # What keeps the store too large may be in use for long, so each try waits longer than the last.
        seen, wait = stamp, min(2 * wait, _MAX_PAUSE_SECONDS) if stamp == seen else TICK_SECONDS
        try:
            fits = await _check(sessions, services)
        except (HarnessError, CheckpointError, OSError) as error:
            log.warning("cannot keep the checkpoints within their budget", problem=str(error))
            fits = False
        retry_at = None if fits else time.monotonic() + wait
        await asyncio.sleep(min(_PAUSE_FACTOR * (time.monotonic() - began), 60))


async def _check(sessions: SessionManager, services: Services) -> bool:
    """Frees what it must, and returns whether the store was fine as it was."""
    checkpoints = services.checkpoints
    used = await asyncio.to_thread(checkpoints.used_bytes)
    # On a nearly full disk, this frees at once what a failed save left behind.
    if not used or (
        used <= checkpoints.max_bytes and shutil.disk_usage(services.home.state).free > _LOW_DISK_BYTES
    ):
        return True
    if sessions.any_halted:
        # An undo may have saved files for redo that are not in its log yet.
        return False
    turns, in_use = await _needs(sessions, services)
    evicted = await asyncio.to_thread(checkpoints.shrink, turns, in_use)
    if evicted:
        log.info("let go of checkpoints", copies=len(evicted))
        for session_id in await asyncio.to_thread(_sessions_with, turns, evicted):
            with suppress(HarnessError):
                await _warn(sessions, session_id, evicted, checkpoints.max_bytes)
    return False


async def _needs(sessions: SessionManager, services: Services) -> tuple[list[SavedTurn], InUse]:
    now, saved = time.time(), services.store.saved
    unfinished, snapshots = await saved.unfinished_turns(), await saved.snapshots()
    loaded = {each: sessions.loaded(each) for each in {*unfinished, *snapshots}}
    busy = {each for each, session in loaded.items() if session and session.busy}
    # A paused turn has everything in its log, and may stay paused for weeks.
    since = min([now, *(unfinished[each] for each in busy & unfinished.keys())]) - _SETTLE_SECONDS
    at_work = [snapshots[each] for each in snapshots.keys() & {*busy, *unfinished}]
    needed, turns = [snapshot for _, snapshot in at_work], []
    for turn in await saved.by_turn():
        if turn.time >= unfinished.get(turn.session_id, float("inf")):
            needed += turn.versions
        else:
            turns.append(SavedTurn(turn.session_id, turn.time, turn.versions))
    return turns, InUse(needed, {root for root, _ in at_work}, since)


def _sessions_with(turns: list[SavedTurn], evicted: set[str]) -> set[str]:
    return {turn.session_id for turn in turns if any(_is_in(each, evicted) for each in turn.versions)}


async def _warn(sessions: SessionManager, session_id: str, evicted: set[str], budget: int) -> None:
    session = await sessions.get(session_id)
    numbers = await asyncio.to_thread(_turns_with, session.log.state.file_changes.copy(), evicted)
    named = ", ".join(map(str, numbers[:_NAMED_TURNS]))
    if len(numbers) > _NAMED_TURNS:
        named += f" and {len(numbers) - _NAMED_TURNS} more, up to {numbers[-1]}"
    what = f"turn{'' if len(numbers) == 1 else 's'} {named}" if numbers else "an undo"
    message = (
        f"To keep checkpoints within {budget / 1e6:,.0f} MB, Harness let go of saved copies from {what}. "
        f"Undo, redo and diff will name the files that they lack. {RAISE_BUDGET}."
    )
    await session.log.write([Record(ev.Warned(message))], sync=False)


def _turns_with(changes: FileChanges, evicted: set[str]) -> list[int]:
    return sorted(
        {
            turn.number
            for turn in changes.turns
            for steps in turn.files.values()
            if any(_is_in(step.before, evicted) or _is_in(step.after, evicted) for step in steps)
        }
    )


def _is_in(version: str | None, keys: set[str]) -> bool:
    return version is not None and split_version(version)[1] in keys
