"""Handlers for viewing and undoing a session's file changes, and for its worktree."""

from itertools import islice

from harness_protocol import changes as c
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.events import FilesRestored
from harness_server.agent.gate import CallConfig
from harness_server.agent.review.runner import compare
from harness_server.api.caller import Caller, handles
from harness_server.sessions.changes.diffs import MAX_DIFF, MAX_PATHS
from harness_server.workspace import git_diff


@handles(m.SESSION_DIFF)
async def diff(caller: Caller, params: p.DiffOf) -> r.Diff:
    return await (await caller.session(params)).changes.diff(params.turn_id)


@handles(m.CHANGES_LIST)
async def list_changes(caller: Caller, params: c.ListChanges) -> c.ChangeList:
    return await (await caller.session(params)).changes.list_files(params)


@handles(m.CHANGES_FILE)
async def file_diff(caller: Caller, params: c.DiffOfFile) -> c.DiffPart:
    return await (await caller.session(params)).changes.file_diff(params)


@handles(m.CHANGES_CHECKS)
async def checks(caller: Caller, params: p.InSession) -> c.LastChecks:
    return await (await caller.session(params)).changes.checks()


@handles(m.SESSION_UNCOMMITTED)
async def uncommitted(caller: Caller, params: p.InSession) -> r.GitDiff:
    def diff(config: CallConfig) -> r.GitDiff:
        git_diff.require_repository(root := config.policy.root)
        found = compare(config, git_diff.resolve(root, "HEAD"), None, MAX_DIFF)
        return r.GitDiff(found.diff, found.shown, found.left_out)

    return await (await caller.session(params)).config.for_calls(diff)


@handles(m.SESSION_VERSIONS)
async def file_versions(caller: Caller, params: p.VersionsOf) -> r.Versions:
    return await (await caller.session(params)).changes.versions(params)


@handles(m.SESSION_PROJECT)
async def project(caller: Caller, params: p.PageProject) -> r.ProjectPage:
    return await (await caller.session(params)).changes.project_page(params.cursor)


@handles(m.SESSION_UNDO)
async def undo(caller: Caller, params: p.Undo) -> r.Restoration:
    return restoration(await (await caller.session(params)).changes.undo(params, caller.actor))


@handles(m.SESSION_REDO)
async def redo(caller: Caller, params: p.InSession) -> r.Restoration:
    return restoration(await (await caller.session(params)).changes.redo())


@handles(m.WORKTREE_DIFF)
async def worktree_diff(caller: Caller, params: p.InSession) -> r.WorktreeDiff:
    return await (await caller.session(params)).changes.worktree_diff()


@handles(m.WORKTREE_ACCEPT)
async def accept(caller: Caller, params: p.AcceptWorktree) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.accept_worktree(params.version, caller.actor)


@handles(m.WORKTREE_UPDATE)
async def update(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.update_worktree(caller.actor)


@handles(m.WORKTREE_REVERT)
async def revert(caller: Caller, params: c.RevertInWorktree) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.revert_in_worktree(params, caller.actor)


@handles(m.WORKTREE_REDO)
async def redo_revert(caller: Caller, params: c.RedoInWorktree) -> r.WorktreeOutcome:
    return await (await caller.session(params)).changes.redo_in_worktree(params.revert_id, caller.actor)


@handles(m.WORKTREE_DISCARD)
async def discard(caller: Caller, params: p.DiscardWorktree) -> r.WorktreeOutcome:
    session = await caller.session(params)
    outcome = await session.changes.discard_worktree(caller.actor, version=params.version)
    await caller.sessions.cancel_approvals_in_worktree(session, caller.actor, "its worktree was discarded")
    return outcome


@handles(m.WORKTREE_RESTORE)
async def restore(caller: Caller, params: p.InSession) -> r.WorktreeOutcome:
    session = await caller.session(params)
    outcome = await session.changes.restore_worktree(caller.actor)
    if outcome.seq:
        await caller.sessions.cancel_approvals_in_worktree(session, caller.actor, "its worktree was replaced")
    return outcome


def restoration(event: FilesRestored | None) -> r.Restoration:
    if not event:
        return r.Restoration(None, [], {})
    left = dict(islice(event.left.items(), MAX_PATHS))
    return r.Restoration(event.seq, list(event.restored[:MAX_PATHS]), left)
