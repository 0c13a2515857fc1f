"""Handlers for viewing, accepting and discarding a session's worktree."""

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles


@handles(m.WORKTREE_DIFF)
async def diff(caller: Caller, params: p.InSession) -> r.WorktreeDiff:
    return await (await caller.session(params)).changes.worktree_diff()


@handles(m.WORKTREE_ACCEPT)
async def accept(caller: Caller, params: p.AcceptWorktree) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.accept_worktree(params.version, caller.actor)


@handles(m.WORKTREE_UPDATE)
async def update(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.update_worktree(caller.actor)


@handles(m.WORKTREE_DISCARD)
async def discard(caller: Caller, params: p.DiscardWorktree) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.discard_worktree(caller.actor, version=params.version)


@handles(m.WORKTREE_RESTORE)
async def restore(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.restore_worktree(caller.actor)
