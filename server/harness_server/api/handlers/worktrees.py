import asyncio

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles
from harness_server.sessions.changes import actions


@handles(m.WORKTREE_DIFF)
async def diff(caller: Caller, params: p.InSession) -> r.WorktreeDiff:
    session = await caller.sessions.get(params.session_id)
    tree, settings = actions.worktree_of(session), caller.services.settings.last_good()
    return await asyncio.to_thread(lambda: tree.diff(session.config.redactor(settings)))


@handles(m.WORKTREE_ACCEPT)
async def accept(caller: Caller, params: p.AcceptWorktree) -> r.WorktreeOutcome:
    session = await caller.sessions.get(params.session_id)
    await session.require_folder()
    return await actions.with_idle_worktree(session, lambda tree: tree.accept(params.version, caller.actor))


@handles(m.WORKTREE_UPDATE)
async def update(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    session = await caller.sessions.get(params.session_id)
    await session.require_folder()
    return await actions.with_idle_worktree(session, lambda tree: tree.update(caller.actor))


@handles(m.WORKTREE_DISCARD)
async def discard(caller: Caller, params: p.DiscardWorktree) -> r.WorktreeOutcome:
    session = await caller.sessions.get(params.session_id)
    return await actions.discard_worktree(session, caller.actor, version=params.version)


@handles(m.WORKTREE_RESTORE)
async def restore(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    return await actions.restore_worktree(await caller.sessions.get(params.session_id), caller.actor)
