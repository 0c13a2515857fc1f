"""Viewing and undoing a session's file changes, and accepting or discarding its worktree."""

import asyncio
import os
from collections.abc import Awaitable, Callable
from contextlib import suppress
from typing import TypeVar

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.changes import (
    ChangeList,
    ChangesOf,
    DiffOfFile,
    DiffPart,
    LastChecks,
    ListChanges,
    RevertInWorktree,
)
from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_protocol.params import Rewind, Undo, VersionsOf
from harness_protocol.results import Diff, ProjectPage, Versions, WorktreeDiff, WorktreeOutcome
from harness_protocol.values import Actor
from harness_server.agent.editors.buffers import Buffers
from harness_server.agent.loop import Agent
from harness_server.common.text import clip
from harness_server.redaction import Redactor
from harness_server.sessions.changes import diffs, export, file_versions, question
from harness_server.sessions.changes.by_file import SessionFiles, WorktreeFiles
from harness_server.sessions.changes.last_checks import last_checks
from harness_server.sessions.changes.transactions import Transactions
from harness_server.sessions.changes.undo import Planner, Restoration
from harness_server.sessions.changes.worktrees import SessionWorktree
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.file_watch import FileWatch
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.sessions.worker import Worker
from harness_server.state import rewind
from harness_server.state.file_changes import enclosing
from harness_server.state.rebase import rebased
from harness_server.store.records import Record
from harness_server.store.values import Checkout
from harness_server.workspace.checkpoints import CheckpointError
from harness_server.workspace.worktrees import KEPT_DAYS

T = TypeVar("T")
Plan = Callable[[Planner], Restoration | None]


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

    @property
    def transactions(self) -> Transactions:
        return Transactions(self.log, self.services.store, self.services.intents(self.log.info.session_id))

    @property
    def _buffers(self) -> Buffers:
        return self.agent.tool_runner.buffers

    async def flush_if_idle(self) -> None:
        """Records what jobs have written since the last turn. On a full disk, that waits."""
        if not (self.log.state.has_work or self.worker.busy or self.sending.locked()):
            async with self.sending, self.worker.halted():
                with suppress(HarnessError):
                    await self._flush()

    async def diff(self, turn_id: str | None) -> Diff:
        await self.flush_if_idle()
        inputs = self.log.state.file_changes.copy(), self.services.checkpoints, self.config.root, turn_id
        return await asyncio.to_thread(diffs.diff, *inputs, await self._redactor())

    async def list_files(self, wanted: ListChanges) -> ChangeList:
        if not wanted.worktree:
            await self.flush_if_idle()
        return await asyncio.to_thread(self._files(wanted).page, wanted)

    async def file_diff(self, wanted: DiffOfFile) -> DiffPart:
        return await asyncio.to_thread(self._files(wanted).part, wanted, await self._redactor())

    def _files(self, wanted: ChangesOf) -> SessionFiles | WorktreeFiles:
        if wanted.worktree:
            return WorktreeFiles(self._worktree().tree)
        return SessionFiles(self.log.state.file_changes.copy(), self.services.checkpoints, self.config.root)

    async def checks(self) -> LastChecks:
        paths = [str(self.tree.tree.path / name) for name in await self.tree.changed()] if self.tree else []
        file_changes, root = self.log.state.file_changes.copy(), str(self.config.root)
        return await last_checks(self.services.store, self.log.info, file_changes, root, paths)

    async def versions(self, wanted: VersionsOf) -> Versions:
        """A file's whole text before and after a change that waits for approval, or one that was made."""
        state = self.log.state
        if wanted.approval_id and not wanted.turn_id:
            path, sides = await file_versions.proposed(
                state, self.agent.tool_runner, wanted.approval_id, wanted.path
            )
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

    async def undo(self, wanted: Undo, by: Actor) -> ev.FilesRestored | None:
        """Returns None if there was nothing to undo."""
        if wanted.path and (checkout := self.log.state.checkout):
            wanted = replace(wanted, path=await asyncio.to_thread(_in_worktree, wanted.path, checkout))

        async def work() -> ev.FilesRestored | None:
            turn = self.log.state.turn
            if turn and turn.paused == "repair_limit" and not wanted.path:
                # Planned first, so that the question about uncertain changes leaves the turn paused.
                await self.try_plan(lambda planner: planner.undo(wanted), wanted)
                await self.cancel(by)
            found = await self.plan(lambda planner: planner.undo(wanted), wanted)
            return await self.restore(found) if found else None

        return await self.exclusively(work)

    async def redo(self) -> ev.FilesRestored | None:
        """Takes back the last undo or rewind. Returns None if there is none."""

        async def work() -> ev.FilesRestored | None:
            if not (found := await self.plan(Planner.redo)):
                return None
            return await self.restore(replace(found, record=await self._with_conversation(found.record)))

        return await self.exclusively(work)

    async def _with_conversation(self, redone: Record) -> Record:
        """Adds to a redo's metadata the conversation that its rewind, `event.rewind`, took away."""
        event, info = redone.event, self.log.info
        assert isinstance(event, ev.Redone)
        if not event.rewind or event.rewind not in self.log.state.timeline.rewinds.since:
            return redone
        log = await self.services.store.records(info.session_id, 0, info.last_seq)
        conversation = await asyncio.to_thread(rewind.without_rewind, log, event.rewind)
        return replace(redone, meta=replace(redone.meta, conversation=conversation))

    async def exclusively(self, work: Callable[[], Awaitable[T]]) -> T:
        """Runs `work` while nothing else of the session does, and with all its changes in the log."""

        async def run() -> T:
            state = self.log.state
            async with self.sending:
                if state.has_work or (state.turn and state.turn.delegated):
                    raise Conflict("The session is working. Wait for it, or cancel it first.", kind="busy")
                async with self.worker.halted():
                    await self.transactions.recover()
                    await self._flush()
                    return await work()

        await self.agent.location.require_folder()
        # Shielded, so that a client which disconnects halfway cannot keep the outcome out of the log.
        return await asyncio.shield(run())

    async def plan(self, plan: Plan, wanted: Undo | Rewind | None = None) -> Restoration | None:
        """Makes a plan. If running jobs wrote its files, stops them and makes it again."""
        runner, found = self.agent.tool_runner, await self.try_plan(plan, wanted)
        calls = runner.checkpointer.jobs_that_wrote(found.paths) if found else []
        if found and wanted and wanted.uncertain == "restore":
            calls = [*calls, *runner.checkpointer.comparison.jobs_that_may_have_written(found.paths)]
        if not (jobs := [job for job in runner.shells.jobs.values() if job.call_id in calls and job.running]):
            return found
        await runner.shells.stop_jobs(
            calls, reason="because the user took back changes to files that it wrote"
        )
        await self._flush()
        if not (found := await self.try_plan(plan, wanted)):
            return None
        event = replace(found.record.event, stopped_jobs=tuple(clip(job.command, 200) for job in jobs))
        return replace(found, record=replace(found.record, event=event))

    async def try_plan(self, plan: Plan, wanted: Undo | Rewind | None = None) -> Restoration | None:
        """Makes a plan that allows for what editors had not saved, and stops no job."""
        found = await self._plan(plan, wanted)
        if not (found and found.paths and self._buffers.attached):
            return found
        await self._buffers.require_saved(found.paths)
        return await self._plan(plan, wanted)

    async def _plan(self, plan: Plan, wanted: Undo | Rewind | None) -> Restoration | None:
        redactor = await self._redactor()
        info, version = self.log.info, wanted and wanted.version
        inputs = self.log.state.file_changes.copy(), self.services.checkpoints, self.config.root
        unseen = await question.unseen_since(version, info, self.services.store) if version else frozenset()
        try:
            return await asyncio.to_thread(plan, Planner(*inputs, redactor, str(info.last_seq), unseen))
        except CheckpointError as error:
            message = f"{error} Nothing was changed. Try again when that is fixed."
            raise HarnessError(message, kind="checkpoint") from error

    async def restore(self, found: Restoration) -> ev.FilesRestored:
        inputs = found.record, found.writes, self.services.checkpoints.open, found.groups, self.config.root
        event, _ = await self.transactions.run(*inputs)
        assert isinstance(event, ev.FilesRestored)
        await self._buffers.reloaded()
        # The plan's update is sent at the next step otherwise.
        with suppress(HarnessError):
            await self.log.write(lambda state: state.plan_state.pending_records())
        return event

    async def _flush(self) -> None:
        await self.log.write(await self.agent.tool_runner.checkpointer.pending_changes())

    async def worktree_diff(self) -> WorktreeDiff:
        return await asyncio.to_thread(self._worktree().diff, await self._redactor())

    async def accept_worktree(self, version: str | None, by: Actor) -> WorktreeOutcome:
        await self.agent.location.require_folder()

        async def accept(tree: SessionWorktree) -> WorktreeOutcome:
            if self._buffers.attached:
                await self._buffers.require_saved([tree.tree.path])
                await self._buffers.require_saved(tree.tree.origin / name for name in await tree.changed())
            return await tree.accept(version, by, self.transactions)

        return await self._with_idle_worktree(accept)

    async def update_worktree(self, by: Actor) -> WorktreeOutcome:
        await self.agent.location.require_folder()

        async def update(tree: SessionWorktree) -> WorktreeOutcome:
            await self._buffers.save([tree.tree.origin])
            await self._buffers.require_saved([tree.tree.path])
            return await tree.update(by, self.transactions)

        return await self._with_idle_worktree(update)

    async def revert_in_worktree(self, wanted: RevertInWorktree, by: Actor) -> WorktreeOutcome:
        async def revert(tree: SessionWorktree) -> WorktreeOutcome:
            await self._buffers.require_saved([tree.tree.path])
            return await tree.revert(wanted, await self._redactor(), by, self.transactions)

        return await self._with_idle_worktree(revert)

    async def redo_in_worktree(self, revert_id: str, by: Actor) -> WorktreeOutcome:
        async def redo(tree: SessionWorktree) -> WorktreeOutcome:
            await self._buffers.require_saved([tree.tree.path])
            return await tree.redo(revert_id, by, self.transactions)

        return await self._with_idle_worktree(redo)

    async def discard_worktree(
        self, by: Actor | None, *, if_unchanged: bool = False, version: str | None = None
    ) -> WorktreeOutcome:
        """Discards the worktree. With `if_unchanged`, only one with nothing to accept, which is not kept."""

        async def discard(tree: SessionWorktree) -> WorktreeOutcome:
            await self._buffers.save([tree.tree.path])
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
                "This session has no worktree: its changes are in the project already.",
                cli_advice="`harness --worktree` starts one that has.",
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
                async with self.worker.halted(), self.services.merge_locks[tree.tree.origin]:
                    await self.transactions.recover()
                    outcome = await work(tree)
                    await self._buffers.reloaded()
                    return outcome

        # Shielded, so that a client which disconnects halfway cannot keep the outcome out of the log.
        return await asyncio.shield(exclusively())


def _in_worktree(path: str, checkout: Checkout) -> str:
    """Takes a path in the original checkout, where the user is, to mean that file in the worktree."""
    folder, name = os.path.split(path)
    real = os.path.join(os.path.realpath(folder), name) if os.path.isabs(path) else path
    return real if enclosing(real, [checkout.path]) else rebased(real, checkout.origin, checkout.path)
