"""The git worktree of a session that has one."""

from harness.rpc import RpcClient
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.results import WorktreeDiff, WorktreeOutcome


class Worktree:
    def __init__(self, rpc: RpcClient, session_id: str) -> None:
        self._rpc = rpc
        self._id = session_id

    async def diff(self) -> WorktreeDiff:
        """What has not been accepted, and what in it would conflict."""
        return await self._rpc.call(m.WORKTREE_DIFF, p.InSession(self._id))

    async def accept(self, version: str | None = None) -> WorktreeOutcome:
        """Merges it into the project. With `conflicts` in the outcome, nothing was written.

        Given a diff's `version`, it raises `Conflict` if the worktree has changed since.
        """
        return await self._rpc.call(m.WORKTREE_ACCEPT, p.AcceptWorktree(self._id, version))

    async def update(self) -> WorktreeOutcome:
        """Merges the project's changes into the worktree, and marks the conflicts there."""
        return await self._rpc.call(m.WORKTREE_UPDATE, p.InSession(self._id))

    async def discard(self, version: str | None = None) -> WorktreeOutcome:
        """Removes it, with whatever was not accepted. For 7 days `restore` can bring it back.

        Given a diff's `version`, it raises `Conflict` if the worktree has changed since.
        """
        return await self._rpc.call(m.WORKTREE_DISCARD, p.DiscardWorktree(self._id, version))

    async def restore(self) -> WorktreeOutcome:
        """Brings back the last discarded worktree. One that is in its place is discarded."""
        return await self._rpc.call(m.WORKTREE_RESTORE, p.InSession(self._id))
