"""One loaded session, and the operations that clients can request of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from functools import partial

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_protocol.params import Configure, Resolve, Send
from harness_protocol.results import Explanation
from harness_protocol.values import Actor, SessionInfo
from harness_server.agent.context import instruction_records, job_notices
from harness_server.providers.conversation import Prompt
from harness_server.sessions import (
    added_folders,
    edited_approvals,
    host_approvals,
    messages,
    recovery,
    requests,
    user_calls,
)
from harness_server.sessions.changes.actions import SessionChanges
from harness_server.sessions.changes.worktrees import SessionWorktree
from harness_server.sessions.config import mcp_servers, rules
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services, provider_of
from harness_server.sessions.shipping.actions import Shipping
from harness_server.sessions.subagents.coordinator import SessionSource, SubagentCoordinator
from harness_server.sessions.views import SessionViews
from harness_server.sessions.wiring import assemble
from harness_server.sessions.worker import Worker
from harness_server.state import transitions
from harness_server.state.journal import Decide
from harness_server.state.session import SessionState
from harness_server.store.database import StorageError
from harness_server.store.records import Record
from harness_server.store.values import Location

# How long a call that is running when the daemon stops has to finish.
GRACE_SECONDS = 3


class Session:
    """A loaded session: its log, its agent, and the operations that the API offers on it."""

    def __init__(
        self,
        info: SessionInfo,
        state: SessionState,
        prompt: Prompt,
        services: Services,
        sessions: SessionSource,
    ) -> None:
        self.id = info.session_id
        self.log = SessionLog(info, state, services.store, services.broadcaster, self._on_commit)
        self.worker = Worker(self.log, self._work, self.touch)
        self.subagents = SubagentCoordinator(self, sessions, services)
        # While this lock is held, new messages wait.
        self.sending = asyncio.Lock()
        self.used = time.monotonic()
        self._services = services
        self._state = state
        self._prompt = prompt
        self._user_commands = 0
        self.assemble()

    def assemble(self) -> None:
        """Builds everything that depends on the session's folder. Called again when the folder moves."""
        log, services = self.log, self._services
        self.config = config = SessionConfig(self.id, self._state, services)
        self.tree = SessionWorktree(config.worktree, log, services) if config.worktree else None
        self.components = assemble(log, self._prompt, config, self.subagents, services)
        agent, file_watch = self.components.agent, self.components.file_watch
        self.views = SessionViews(self._state, config, services, self._prompt, agent.steps)
        self.changes = SessionChanges(
            log, config, services, self.worker, self.sending, agent, file_watch, self.tree, self.cancel
        )
        self.shipping = Shipping(self.changes)

    @property
    def tool_names(self) -> list[str]:
        return [tool.name for tool in self._prompt.tools]

    @property
    def client_tool_names(self) -> list[str]:
        return [tool.name for tool in self._state.client_tools]

    @property
    def has_mcp(self) -> bool:
        return self.components.mcp is not None

    def mcp_scope(self) -> mcp_servers.McpScope:
        return mcp_servers.scope_of(self._services, self.log)

    async def _locate(self) -> Location | None:
        """Returns the location to record with a message. A missing folder only warns: the turn cannot act."""
        try:
            return await self.require_folder()
        except Conflict as error:
            await self.log.write([Record(ev.Warned(error.message))], sync=False)
            return None

    def release(self) -> None:
        """Stops the session's file and script watches, and releases its MCP servers."""
        self.components.agent.scripts.end_soon()
        self.components.lifecycle_hooks.release()
        self.components.file_watch.stop()
        if self.components.mcp:
            self.components.mcp.release_servers()

    async def require_folder(self) -> Location | None:
        return await self.components.agent.location.require_folder()

    @property
    def busy(self) -> bool:
        working = self.worker.busy or self._user_commands or self.log.writes or self.subagents.tasks
        return bool(working or self.components.shells.busy or self.shipping.busy)

    def touch(self) -> None:
        self.used = time.monotonic()
        if not self.worker.is_halted and (not self.tree or self.tree.tree.exists):
            self.components.file_watch.start(self.config.folder)

    async def load_indexes(self) -> None:
        """Adds the indexes of notes and skills to a new session. On an error, its first step adds them."""
        with suppress(HarnessError):
            notes = await self.components.memory_index.pending_records()
            if index := [*notes, *await self.components.skills.pending_records()]:
                await self.log.write(lambda state: [] if state.history.entries else index, sync=False)

    async def refresh_mcp_servers(self) -> None:
        if self.components.mcp:
            await self.components.mcp.refresh()
            await self.components.mcp.warn_of_problems()

    async def send(self, params: Send, by: Actor) -> ev.UserMessage:
        pictures, location = await messages.validate(params), await self._locate()
        await self._renew_worktree()
        agent = self.components.agent
        if params.schema is not None:
            await agent.output_validator.check_schema(params.schema)
        message = await messages.compose(params, by, pictures, location, self.config, agent.tool_runner)
        return await self._commit_message(message)

    async def _commit_message(self, message: Record) -> ev.UserMessage:
        self._refuse_if_external("takes no messages")
        async with self.sending:
            stored = await self._services.store.event_with_key(self.id, message.key) if message.key else None
            if not stored:
                await self.subagents.renew_budget()
                await self._record_job_changes()
                stored = (await self.log.write(partial(requests.send, message=message)))[0]
        assert isinstance(stored, ev.UserMessage)
        return stored

    async def _record_job_changes(self) -> None:
        """Commits what jobs have written since the last turn, so that it does not count as the next one's."""
        checkpointer = self.components.tool_runner.checkpointer
        if not self._state.turn and (records := await checkpointer.pending_changes()):
            await self.log.write(records, sync=False)

    async def run_command(self, command: str, by: Actor) -> None:
        await self.require_folder()
        await self._renew_worktree()
        self._user_commands += 1
        try:
            await user_calls.run_command(self.components.tool_runner, self.log, command, by)
        finally:
            self._user_commands -= 1

    async def withdraw(self, message_id: str) -> None:
        await self.log.write(partial(requests.withdraw, message_id=message_id))

    async def resume(self) -> None:
        await self.subagents.renew_budget()
        await self.log.write(requests.resume)

    async def compact(self) -> None:
        self._refuse_if_external("cannot be compacted")
        await self.log.write(requests.compact)

    async def reload_instructions(self) -> Explanation:
        state, loaded = self._state, self._state.instruction_state
        settings = loaded.settings if state.bare else self._services.settings.load().settings.instructions
        inputs = self.config.place, settings, loaded, state.instructions
        (event,) = await self.log.write([await asyncio.to_thread(instruction_records.opening, *inputs)])
        assert isinstance(event, ev.Instructions)
        return Explanation(state.folder, state.root, event.text, event.warnings, event.files)

    async def resolve(self, answer: Resolve, by: Actor) -> ev.ApprovalResolved | None:
        """Records an answer to an approval. Returns None if another answer came first."""
        await self.expire()
        root = str(self.config.project)
        for_host = answer.approval_id in self._state.host_approvals.own
        if answer.edited and (answer.decision == "deny" or for_host or self._state.agent):
            raise InvalidParams(edited_approvals.NOT_AN_EDIT)
        if for_host:
            events = await self.log.write(partial(host_approvals.resolve, answer=answer, by=by, root=root))
            return next((event for event in events if isinstance(event, ev.ApprovalResolved)), None)
        call = requests.waiting_on(self._state, answer.approval_id)
        stale, edited = False, None
        if call and call.approval:
            requests.validate_answer(call.approval, answer)
            if answer.decision == "allow" and self.tree and not self.tree.tree.exists:
                await self.cancel_if_waiting(None, "its worktree is gone")
                return None
            if answer.edited:
                runner = self.components.agent.tool_runner
                edited = await edited_approvals.save(call, answer.edited, runner, self._services.checkpoints)
                stale = edited is None
            # In another folder or branch the turn pauses, and the gate evaluates the call when it resumes.
            elif answer.decision == "allow" and not self.components.external_agent:
                agent = self.components.agent
                stale = not await agent.location.check() and await agent.tool_runner.is_stale(call)
        decide = partial(requests.resolve, answer=answer, by=by, stale=stale, root=root, edited=edited)
        async with self.subagents.changing_mode(answer.mode if call and not stale else None, by):
            events = await self.log.write(decide)
        return events[0] if events and isinstance(events[0], ev.ApprovalResolved) else None

    async def expire(self) -> None:
        await self.log.write(lambda state: [*requests.expire(state), *host_approvals.expire(state)])

    async def configure(self, change: Configure, by: Actor) -> SessionInfo:
        if change.model:
            provider_of(change.model, self._services.settings.load().settings)
        rules.check_mode(change.mode, self._state.restrictions)
        config = self.config
        supplied = config.supplied(change)
        if change.add_folders or change.remove_folders:
            await self._change_folders(change, by)
        async with self.subagents.changing_mode(change.mode, by):
            await self.log.write(
                lambda state: requests.configure(state, change, by, config.env.updated(supplied).stored())
            )
            self._services.environments[config.top_session_id] = config.env.updated(supplied)
            config.env.offered |= bool(change.offer_env or change.env)
        if change.mcp_servers is not None:
            self._services.mcp.supplied[config.top_session_id] = change.mcp_servers
            if self.components.mcp:
                await self.components.mcp.refresh()
        if change.mode or change.add_folders:
            why = f"the mode is now {change.mode}" if change.mode else "its folder was added"
            await self.settle_allowed(by, why)
        return self.log.info

    async def _change_folders(self, change: Configure, by: Actor) -> None:
        state = self._state
        if state.parent_id:
            raise InvalidParams(f"A subagent has its parent's folders. Change session {state.parent_id[:8]}.")
        names, unwanted = (
            added_folders.from_folder(self.log.info.folder, each)
            for each in (change.add_folders, change.remove_folders)
        )
        inputs = names, self.config.project, self._services.home.path, state.restrictions
        adding = await asyncio.to_thread(added_folders.checked, *inputs)
        removing = await asyncio.to_thread(added_folders.to_remove, unwanted, state.added_folders)
        await self.log.write(partial(added_folders.change, adding=adding, removing=removing, by=by))

    async def settle_allowed(self, by: Actor, why: str) -> None:
        """Settles the waiting approvals, subagents' too, that the session's settings have made needless."""
        await self.expire()
        call = self._state.turn.waiting if self._state.turn else None
        if call and (approval := call.approval) and not self.components.external_agent:
            # While the settings are broken or the worktree is gone, the call goes on waiting.
            with suppress(InvalidParams, Conflict):
                if await self.components.tool_runner.no_longer_asks(call):
                    await self.log.write(lambda state: requests.settle(state, approval.approval_id, by, why))
        await self.log.write(partial(host_approvals.settle, by=by, why=why))
        await self.subagents.settle_allowed(by, why)

    async def _renew_worktree(self) -> None:
        if self.tree:
            async with self.sending:
                if await self.tree.renew(self.config.worktree_settings):
                    self.components.file_watch.stop()
                    self.touch()

    async def cancel(self, by: Actor | None, *, jobs: bool = False) -> None:
        """Ends the turn or compaction, if any. With `jobs`, earlier turns' background jobs stop too."""
        if self._state.turn or self._state.compacting:
            async with self.worker.halted(partial(self._request_cancel, by)):
                await self._end_as_cancelled(by, self.log.write)
        if jobs:
            await self.components.shells.stop_jobs(reason="by a cancel")

    async def cancel_if_waiting(self, by: Actor | None, why: str) -> None:
        """Ends a turn that waits for an approval which can no longer be allowed."""
        if self._state.turn and self._state.turn.waiting:
            async with self.worker.halted():
                if self._state.turn and self._state.turn.waiting:
                    await self._end_as_cancelled(by, self.log.write, why)

    async def _request_cancel(self, by: Actor | None) -> None:
        # On a full disk the processes are still stopped, and the write that ends the turn reports the error.
        with suppress(StorageError):
            await self.log.write(partial(transitions.request_cancel, by=by))

    async def _end_as_cancelled(
        self,
        by: Actor | None,
        write: Callable[[Sequence[Record] | Decide], Awaitable[object]],
        why: str | None = None,
    ) -> None:
        runner = self.components.tool_runner
        if turn := self._state.turn:
            stopping = runner.shells.stop_jobs(turn.started_calls, "because its turn was cancelled")
            await asyncio.gather(stopping, runner.stop_children(by))
        await write(await runner.checkpointer.pending_changes())
        await write(partial(transitions.cancel, by=by, close=runner.cancelled_result, why=why))

    async def delete(self, by: Actor | None) -> None:
        await self.shipping.stop()
        async with self.worker.halted():
            own_tree = self.tree if self.tree and not await self.tree.is_shared() else None
            if own_tree:
                await own_tree.require_no_pending_changes()
            await self.components.shells.stop_jobs()
            with suppress(HarnessError):
                await self.cancel(by)
                await self.log.write(host_approvals.withdraw_all)
            await self.components.lifecycle_hooks.close()
            if own_tree:
                self.components.file_watch.stop()
                # Ignored files, such as a database, are in no diff, so they are kept as after a discard.
                remove = own_tree.tree.discard if self._state.history.entries else own_tree.tree.remove
                await asyncio.to_thread(remove)
            await self.log.delete()
            if self._state.parent_id:
                self.subagents.schedule_review()
            self.worker.stay_halted()

    async def close(self) -> None:
        """Stops work for the daemon's shutdown. The turn stays open, and the next daemon resumes it."""
        self.worker.stopping.set()
        await self.shipping.stop()
        turn = self._state.turn
        if turn and any(call.started for call in turn.calls.values()):
            await self.worker.wait(GRACE_SECONDS)
        async with self.worker.halted():
            self.worker.stay_halted()
            self.components.file_watch.stop()
            await self.components.shells.stop_jobs(reason="because the daemon stopped")
            await self.components.lifecycle_hooks.close()
            with suppress(HarnessError):
                await self.log.write(host_approvals.withdraw_all)
                await self.log.write(self.components.tool_runner.uncommitted)
                if (span := self._state.baseline.span) and span.jobs:
                    # Otherwise all that the user writes until the next start would be in doubt.
                    await self.log.write(await self.components.tool_runner.checkpointer.pending_changes())
                await self.record_ended_jobs()
                await self.log.write(recovery.note_stop)

    async def record_ended_jobs(self) -> None:
        """Commits the notices of ended jobs before memory loses them. Call it while no step runs."""
        seq = self.log.info.last_seq
        if records := await job_notices.pending_records(self._state.jobs, self.components.shells):
            await self.log.write(lambda state: records if self.log.info.last_seq == seq else [])

    def _refuse_if_external(self, what: str) -> None:
        if self.components.external_agent:
            message = f"This session only records an outside agent, and {what}. Use its parent."
            raise Conflict(message, kind="outside_agent")

    def _on_commit(self, records: Sequence[Record]) -> None:
        events = [record.event for record in records]
        self._services.comparisons.on_commit(self.log, records)
        if self.components.external_agent:
            self.components.external_agent.changed.set()
        self.components.tool_runner.host_approver.on_commit(events)
        self.components.tool_runner.buffers.on_commit(records)
        self.components.lifecycle_hooks.on_commit(events)
        self.subagents.on_commit(events)
        self.worker.wake()

    async def _work(self) -> None:
        # The model must not change files under a running git hook.
        await self.shipping.wait()
        if requested := await self.subagents.unfinished_cancel():
            # A crash or a full disk kept the turn from ending.
            await self._end_as_cancelled(requested.by, self.log.record)
            if not self._state.has_work:
                return
        if self._state.running and (why := self.config.pause_reason()):
            await self.log.record([transitions.pause("interrupted", why)])
        if warnings := self.config.begin_work():
            await self.log.record(warnings)
        await self.refresh_mcp_servers()
        external_agent, agent = self.components.external_agent, self.components.agent
        try:
            self.components.file_watch.set_idle(False)
            await agent.scripts.begin()
            await (external_agent.run() if external_agent else agent.run(self.worker.stopping))
        finally:
            self.components.file_watch.set_idle(True)
            agent.scripts.end_soon()
