"""Points a session, and its subagents, at the new place of a folder that has moved."""

import asyncio
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.values import Actor
from harness_server.instructions.place import Place
from harness_server.sessions import host_approvals
from harness_server.sessions.services import Services
from harness_server.sessions.session import Session
from harness_server.state.rebase import rebased
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.workspace import location


async def move(
    session: Session, children: Sequence[Session], services: Services, folder: str, by: Actor
) -> None:
    """Moves a session to `folder`, with its undo history, trust, grants and notes. A paused turn stays so."""
    state = session.log.state
    place = await asyncio.to_thread(services.locate, folder, state.instruction_state.settings)
    if str(place.folder) == session.log.info.folder:
        return
    await _check_movable(session)
    old, new = state.project or "", str(place.root)
    if any(each.log.state.has_work for each in (session, *children)):
        raise Conflict("The session is working. Wait for it to pause, or cancel it first.", kind="busy")
    if old != new:
        for tree in filter(None, (each.tree for each in (session, *children))):
            await asyncio.to_thread(tree.tree.follow_move, old, new)
        vacated = not await asyncio.to_thread(location.is_present, Path(old))
        await services.store.move_project(old, new, session.id, vacated=vacated)
    # The parent goes last, so that a move which a crash cuts short can be asked for again.
    for each in (*children, session):
        await asyncio.shield(_move_one(each, place, by))


async def _check_movable(session: Session) -> None:
    state, folder = session.log.state, session.log.info.folder
    if state.parent_id:
        raise InvalidParams(f"A subagent moves with its parent. Move the session {state.parent_id[:8]}.")
    if not folder:
        raise InvalidParams("This session has no folder to move. Start a new session in the one you want.")
    with suppress(Conflict):
        found = await session.require_folder()
        if not found or not state.location or found.inode == state.location.inode:
            raise InvalidParams(
                f"The session's folder is still at {folder}. To work in another, start a new session there.",
                kind="not_moved",
            )


async def _move_one(session: Session, place: Place, by: Actor) -> None:
    assert place.root
    state, before = session.log.state, session.log.info.folder
    checkout = rebased(state.checkout, state.project or "", str(place.root))
    async with session.sending, session.worker.halted():
        # Background jobs' sandboxes and working folders still point at the old place.
        await session.components.shells.stop_jobs(reason="because the project moved")
        await session.log.write(host_approvals.withdraw_all)
        meta = md.SessionConfigured(
            root=str(place.root),
            checkout=checkout,
            location=await asyncio.to_thread(location.observe, place.root, with_branch=not checkout),
            notice=f"The project's folder has moved from {before} to {place.folder}.",
        )
        await session.log.write([Record(ev.SessionConfigured(by, folder=str(place.folder)), meta)])
        session.release()
        session.assemble()
