"""`Worktree`, which reviews, merges and discards the changes in a session's git worktree."""

from harness.rpc import RpcClient
from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.results import WorktreeDiff, WorktreeOutcome


class Worktree:
    def __init__(self, rpc: RpcClient, session_id: str) -> None:
        self._rpc = rpc
        self._id = session_id

    async def diff(self) -> WorktreeDiff:
        """Returns the worktree's changes that are not yet accepted, and which of them would conflict."""
        return await self._rpc.call(m.WORKTREE_DIFF, p.InSession(self._id))

    async def accept(self, version: str | None = None) -> WorktreeOutcome:
        """Merges the worktree's changes into the project. If the outcome has `conflicts`, nothing is written.

        Raises `Conflict` if the worktree has changed since the diff whose `version` is given.
        """
        return await self._rpc.call(m.WORKTREE_ACCEPT, p.AcceptWorktree(self._id, version))

    async def update(self) -> WorktreeOutcome:
        """Merges the project's changes into the worktree, and marks the conflicts there."""
        return await self._rpc.call(m.WORKTREE_UPDATE, p.InSession(self._id))

    async def discard(self, version: str | None = None) -> WorktreeOutcome:
        """Removes the worktree and its unaccepted changes. `restore` can bring it back for 7 days.

        Raises `Conflict` if the worktree has changed since the diff whose `version` is given.
        """
        return await self._rpc.call(m.WORKTREE_DISCARD, p.DiscardWorktree(self._id, version))

    async def restore(self) -> WorktreeOutcome:
        """Restores the last discarded worktree, discarding any that has taken its place."""
        return await self._rpc.call(m.WORKTREE_RESTORE, p.InSession(self._id))
