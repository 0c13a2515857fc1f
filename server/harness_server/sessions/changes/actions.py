"""Viewing and undoing a session's file changes, and accepting or discarding its worktree."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from copy import deepcopy

from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.params import VersionsOf
from harness_protocol.results import Diff, ProjectPage, Versions, WorktreeDiff, WorktreeOutcome
from harness_protocol.values import Actor
from harness_server.agent.loop import Agent
from harness_server.redaction import Redactor
from harness_server.sessions.changes import export, file_versions, undo
from harness_server.sessions.changes.worktrees import SessionWorktree
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.file_watch import FileWatch
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.sessions.worker import Worker
from harness_server.workspace.worktrees import KEPT_DAYS


class SessionChanges(Struct, frozen=True):
    log: SessionLog
    config: SessionConfig
    services: Services
    worker: Worker
    # Held while files are changed, so that the model learns of the change before the next message.
    sending: asyncio.Lock
    agent: Agent
    file_watch: FileWatch
    tree: SessionWorktree | None
    cancel: Callable[[Actor], Awaitable[None]]

    async def diff(self, turn_id: str | None) -> Diff:
        inputs = deepcopy(self.log.state.file_changes), self.services.checkpoints, self.config.root, turn_id
        return await asyncio.to_thread(undo.diff, *inputs, await self._redactor())

    async def versions(self, wanted: VersionsOf) -> Versions:
        """A file's whole text before and after a change that waits for approval, or one that was made."""
        state = self.log.state
        if wanted.approval_id and not (wanted.path or wanted.turn_id):
            path, sides = await file_versions.proposed(state, self.agent.tool_runner, wanted.approval_id)
        elif wanted.path and not wanted.approval_id:
            path = os.path.join(self.config.root, wanted.path)
            sides = await file_versions.made(state, self.services.checkpoints, path, wanted.turn_id)
        else:
            raise InvalidParams("Give `approval_id`, or else `path` and perhaps `turn_id`.")
        return await asyncio.to_thread(file_versions.as_text, path, sides, await self._redactor())

    async def project_page(self, cursor: str | None) -> ProjectPage:
        """One page of the project's text files, before and after the session's changes."""
        call_config, made = await self.config.call_config(), self.log.state.file_changes.net(None)
        return await asyncio.to_thread(export.page, call_config, made, self.services.checkpoints, cursor)

    async def undo_or_redo(self, by: Actor, *, redo: bool) -> ev.Undone | ev.Redone | None:
        """Returns None if there was nothing to undo or redo."""
        log, state = self.log, self.log.state
        await self.agent.location.require_folder()
        async with self.sending:
            if state.has_work or (state.turn and state.turn.delegated):
                raise Conflict("The session is working. Wait for it, or cancel it first.", kind="busy")
            if not redo and state.turn and state.turn.paused == "repair_limit":
                await self.cancel(by)
            async with self.worker.halted():
                await log.write(await self.agent.tool_runner.checkpointer.pending_changes())
                inputs = state.file_changes, self.services.checkpoints, self.config.root
                record = await asyncio.to_thread(undo.redo if redo else undo.undo, *inputs)
                events = await log.write([record] if record else [])
                await log.write(lambda state: state.plan_state.pending_records())
        return events[0] if events and isinstance(events[0], ev.Undone | ev.Redone) else None

    async def worktree_diff(self) -> WorktreeDiff:
        return await asyncio.to_thread(self._worktree().diff, await self._redactor())

    async def accept_worktree(self, version: str | None, by: Actor) -> WorktreeOutcome:
        await self.agent.location.require_folder()
        return await self._with_idle_worktree(lambda tree: tree.accept(version, by))

    async def update_worktree(self, by: Actor) -> WorktreeOutcome:
        await self.agent.location.require_folder()
        return await self._with_idle_worktree(lambda tree: tree.update(by))

    async def discard_worktree(
        self, by: Actor | None, *, if_unchanged: bool = False, version: str | None = None
    ) -> WorktreeOutcome:
        """Discards the worktree. With `if_unchanged`, only one with nothing to accept, which is not kept."""

        async def discard(tree: SessionWorktree) -> WorktreeOutcome:
            # Before the jobs are stopped, so that a refusal changes nothing.
            if version and tree.tree.exists:
                await tree.pending_at(version)
            await self.agent.tool_runner.shells.stop_jobs(reason="because the worktree was discarded")
            if if_unchanged:
                await tree.require_no_pending_changes()
            self.file_watch.stop()
            return await tree.discard(by, keep=not if_unchanged)

        return await self._with_idle_worktree(discard)

    async def restore_worktree(self, by: Actor) -> WorktreeOutcome:
        async def restore(tree: SessionWorktree) -> WorktreeOutcome:
            if not (found := await asyncio.to_thread(tree.tree.restorable)):
                message = f"There is nothing to restore. A discarded worktree is kept for {KEPT_DAYS} days."
                return WorktreeOutcome(None, message, [], {})
            await self.agent.tool_runner.shells.stop_jobs(reason="because the worktree was restored")
            self.file_watch.stop()
            return await tree.restore(found[0], by)

        return await self._with_idle_worktree(restore)

    async def _redactor(self) -> Redactor:
        return await asyncio.to_thread(self.config.secrets.redactor, self.services.settings.last_good())

    def _worktree(self) -> SessionWorktree:
        if not self.tree:
            raise InvalidParams(
                "This session has no worktree: its changes are in the project already. "
                "`harness --worktree` starts one that has.",
                kind="no_worktree",
            )
        return self.tree

    async def _with_idle_worktree(
        self, work: Callable[[SessionWorktree], Awaitable[WorktreeOutcome]]
    ) -> WorktreeOutcome:
        tree = self._worktree()

        async def exclusively() -> WorktreeOutcome:
            async with self.sending:
                await tree.require_idle()
                # Leaving this block restarts the file watcher, if the worktree exists.
                async with self.worker.halted():
                    return await work(tree)

        # Shielded, so that a client which disconnects halfway cannot keep the outcome out of the log.
        return await asyncio.shield(exclusively())
