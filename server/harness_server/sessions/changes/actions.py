"""What a person does with a session's changes: undoing them, and settling its worktree.

A message that comes meanwhile waits, so that the model hears of this first.
"""

import asyncio
from collections.abc import Awaitable, Callable
from copy import deepcopy
from typing import TYPE_CHECKING

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.results import Diff, WorktreeOutcome
from harness_protocol.values import Actor
from harness_server.sessions.changes import undo
from harness_server.sessions.changes.worktrees import SessionWorktree
from harness_server.sessions.services import Services
from harness_server.workspace.worktrees import KEPT_DAYS

if TYPE_CHECKING:
    from harness_server.sessions.session import Session


async def diff(session: "Session", services: Services, turn_id: str | None) -> Diff:
    config, file_changes = session.config, deepcopy(session.log.state.file_changes)
    redactor = await asyncio.to_thread(config.redactor, services.settings.last_good())
    return await asyncio.to_thread(
        undo.diff, file_changes, services.checkpoints, config.root, turn_id, redactor
    )


async def restore(
    session: "Session", services: Services, by: Actor, *, redo: bool
) -> ev.Undone | ev.Redone | None:
    log, state = session.log, session.log.state
    async with session.sending:
        if state.has_work or (state.turn and state.turn.delegated):
            raise Conflict("The session is at work. Wait for it, or cancel it first.", kind="busy")
        if not redo and state.turn and state.turn.paused == "repair_limit":
            await session.cancel(by)
        async with session.worker.halted():
            await log.write(await session.components.tool_runner.checkpointer.pending_changes())
            inputs = state.file_changes, services.checkpoints, session.config.root
            record = await asyncio.to_thread(undo.redo if redo else undo.undo, *inputs)
            events = await log.write([record] if record else [])
            await log.write(lambda state: state.plan_state.pending_records())
    return events[0] if events and isinstance(events[0], ev.Undone | ev.Redone) else None


def worktree_of(session: "Session") -> SessionWorktree:
    if not session.tree:
        raise InvalidParams(
            "This session has no worktree: its changes are in the project already. "
            "`harness --worktree` starts one that has.",
            kind="no_worktree",
        )
    return session.tree


async def with_idle_worktree(
    session: "Session", work: Callable[[SessionWorktree], Awaitable[WorktreeOutcome]]
) -> WorktreeOutcome:
    tree = worktree_of(session)

    async def alone() -> WorktreeOutcome:
        async with session.sending:
            await tree.require_idle()
            async with session.worker.halted():
                return await work(tree)

    # A client that leaves halfway must not keep what was done out of the log.
    return await asyncio.shield(alone())


async def discard_worktree(
    session: "Session", by: Actor | None, *, if_unchanged: bool = False, version: str | None = None
) -> WorktreeOutcome:
    """With `if_unchanged`, it only cleans up: a worktree with nothing to accept is deleted, and not kept."""

    async def discard(tree: SessionWorktree) -> WorktreeOutcome:
        # Before the jobs are stopped, so that a refusal changes nothing.
        if version and tree.tree.exists:
            await tree.pending_at(version)
        await session.components.shells.stop_jobs()
        if if_unchanged:
            await tree.require_no_pending_changes()
        session.components.file_watch.stop()
        return await tree.discard(by, keep=not if_unchanged)

    return await with_idle_worktree(session, discard)


async def restore_worktree(session: "Session", by: Actor) -> WorktreeOutcome:
    async def restore(tree: SessionWorktree) -> WorktreeOutcome:
        if not (found := await asyncio.to_thread(tree.tree.restorable)):
            message = f"There is nothing to restore. A discarded worktree is kept for {KEPT_DAYS} days."
            return WorktreeOutcome(None, message, [], {})
        await session.components.shells.stop_jobs()
        session.components.file_watch.stop()
        return await tree.restore(found[0], by)

    outcome = await with_idle_worktree(session, restore)
    session.touch()
    return outcome
