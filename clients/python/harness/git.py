"""`Git`, which commits and pushes a session's work. Each action takes the preview that the user agreed to."""

import asyncio
import secrets
from collections.abc import Sequence
from contextlib import suppress

from harness.connection import Disconnected
from harness.rpc import RETRY_SECONDS, RpcClient
from harness_protocol import methods as m
from harness_protocol import shipping as s
from harness_protocol.events import GitResult
from harness_protocol.params import InSession


class Git:
    def __init__(self, rpc: RpcClient, session_id: str) -> None:
        self._rpc = rpc
        self._id = session_id

    async def preview_commit(
        self, paths: Sequence[str] | None = None, *, new_branch: bool = False
    ) -> s.CommitPreview:
        """Returns what a commit of `paths`, by default the session's files, would hold.

        Paths start at the checkout's top. With `new_branch`, they are among the worktree's changes.
        """
        chosen = None if paths is None else tuple(paths)
        return await self._rpc.call(m.GIT_PREVIEW_COMMIT, s.ChooseFiles(self._id, chosen, new_branch))

    async def propose_message(self, preview: s.CommitPreview, *, new_branch: bool = False) -> str:
        """Asks the session's model for a commit message. The conversation stays as it is."""
        wanted = s.ChooseFiles(self._id, tuple(preview.chosen), new_branch)
        return (await self._rpc.call(m.GIT_PROPOSE_MESSAGE, wanted)).message

    async def commit(
        self,
        preview: s.CommitPreview,
        message: str,
        *,
        branch: str | None = None,
        allow_unsandboxed: bool = False,
    ) -> GitResult:
        """Commits a preview's files, or puts a worktree's on the new `branch`. Check the result's `status`.

        Raises `Conflict` if they have changed since, or if the preview's `unsandboxed` is not allowed.
        """
        chosen, key = tuple(preview.chosen), secrets.token_hex(16)
        return await self._once(
            m.GIT_COMMIT, s.Commit(self._id, chosen, message, preview.version, branch, allow_unsandboxed, key)
        )

    async def preview_push(self, branch: str | None = None, remote: str | None = None) -> s.PushPreview:
        """Returns what a push would send, and where. It does not contact the remote."""
        return await self._rpc.call(m.GIT_PREVIEW_PUSH, s.ChooseBranch(self._id, branch, remote))

    async def push(self, preview: s.PushPreview, *, allow_unsandboxed: bool = False) -> GitResult:
        """Pushes a preview's commits, never by force. Check the result's `status`."""
        key = secrets.token_hex(16)
        return await self._once(
            m.GIT_PUSH,
            s.Push(self._id, preview.branch, preview.remote, preview.version, allow_unsandboxed, key),
        )

    async def stop(self) -> None:
        """Stops the commit or push that is running, with its hooks."""
        await self._rpc.call(m.GIT_STOP, InSession(self._id))

    async def _once(self, method: m.Method[m.P, GitResult], params: m.P) -> GitResult:
        """Calls again after a lost connection, which the key makes safe. A cancellation stops git."""
        try:
            for seconds in RETRY_SECONDS:
                with suppress(Disconnected):
                    return await self._rpc.call(method, params)
                await asyncio.sleep(seconds)
            return await self._rpc.call(method, params)
        except asyncio.CancelledError:
            with suppress(Disconnected):
                await self.stop()
            raise
