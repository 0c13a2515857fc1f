"""One live session, and what can be asked of it."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from copy import copy
from functools import partial
from typing import TYPE_CHECKING

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_protocol.params import Configure, Resolve
from harness_protocol.results import ContextUse, Explanation
from harness_protocol.values import Actor, SessionInfo
from harness_server.agent.context import instruction_records, window
from harness_server.providers.conversation import Prompt
from harness_server.sessions import recovery, requests, user_calls
from harness_server.sessions.changes.worktrees import SessionTree
from harness_server.sessions.config import rules
from harness_server.sessions.config.resolver import Surroundings
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services, provider_of
from harness_server.sessions.subagents.coordinator import Family
from harness_server.sessions.wiring import assemble
from harness_server.sessions.worker import Worker
from harness_server.state import transitions
from harness_server.state.journal import Decide
from harness_server.state.session import State
from harness_server.store.database import StorageError
from harness_server.store.records import Location, Record

if TYPE_CHECKING:
    from harness_server.sessions.manager import Sessions

# How long a call that is running when the daemon stops has to finish.
GRACE_SECONDS = 3


class Session:
    def __init__(
        self, info: SessionInfo, state: State, prompt: Prompt, services: Services, sessions: "Sessions"
    ) -> None:
        self.id = info.session_id
        self.log = SessionLog(info, state, services.store, services.feeds, self._committed)
        self.worker = Worker(self.log, self._work, self.touch)
        self.family = Family(self, sessions, services)
        # Whoever holds it keeps messages waiting.
        self.sending = asyncio.Lock()
        self.used = time.monotonic()
        self._services = services
        self._state = state
        self._prompt = prompt
        self._user_commands = 0
        self.assemble()

    def assemble(self) -> None:
        """Builds everything that depends on the session's folder. A move does it again."""
        self.surroundings = around = Surroundings(self.id, self._state, self._services)
        self.tree = SessionTree(around.worktree, self.log, self._services) if around.worktree else None
        self.parts = assemble(self.log, self._prompt, around, self.family, self._services)

    async def locate(self) -> Location | None:
        """For a message. One can still talk in a session whose folder is gone, but its turn cannot act."""
        try:
            return await self.require_folder()
        except Conflict as error:
            await self.log.write([Record(ev.Warned(error.message))], sync=False)
            return None

    def release(self) -> None:
        """Gives up its hold on the watcher and on MCP servers."""
        self.parts.agent.scripts.end_soon()
        self.parts.lookout.let_go()
        if self.parts.mcp:
            self.parts.mcp.let_go()

    async def require_folder(self) -> Location | None:
        return await self.parts.agent.location.require_folder()

    @property
    def busy(self) -> bool:
        working = self.worker.busy or self._user_commands or self.log.writes or self.family.tasks
        return bool(working or self.parts.shells.busy)

    def touch(self) -> None:
        self.used = time.monotonic()
        if not self.worker.is_halted and (not self.tree or self.tree.tree.exists):
            self.parts.lookout.hold(self.surroundings.folder)

    async def load_notes(self) -> None:
        """Puts notes and skills ahead of the first message. If that fails, the first step tells them."""
        with suppress(HarnessError):
            if index := [*await self.parts.recaller.due(), *await self.parts.skills.due()]:
                await self.log.write(lambda state: [] if state.history.entries else index, sync=False)

    async def take_up_servers(self) -> None:
        if self.parts.mcp:
            await self.parts.mcp.refresh()
            await self.parts.mcp.warn_of_trouble()

    async def send(self, message: Record) -> ev.UserMessage:
        self._refuse_if_outside("takes no messages")
        async with self.sending:
            stored = await self._services.store.recorded_once(self.id, message.once) if message.once else None
            if not stored:
                await self.family.renew_budget()
                stored = (await self.log.write(partial(requests.send, message=message)))[0]
        assert isinstance(stored, ev.UserMessage)
        return stored

    async def run_command(self, command: str, by: Actor) -> None:
        await self.require_folder()
        await self.renew_worktree()
        self._user_commands += 1
        try:
            await user_calls.run_command(self.parts.calls, self.log, command, by)
        finally:
            self._user_commands -= 1

    async def withdraw(self, message_id: str) -> None:
        await self.log.write(partial(requests.withdraw, message_id=message_id))

    async def resume(self) -> None:
        await self.family.renew_budget()
        await self.log.write(requests.resume)

    async def compact(self) -> None:
        self._refuse_if_outside("cannot be compacted")
        await self.log.write(requests.compact)

    async def context(self) -> ContextUse:
        model = None
        with suppress(HarnessError):
            model = await self.surroundings.open_model(self._services.settings.last_good())
        history, gauge = copy(self._state.history), self.parts.agent.steps.gauge(model)
        # Before the first message the opening block is in no entry yet.
        total = gauge.size if history.entries else gauge.fixed
        parts = await asyncio.to_thread(window.parts, history, self._prompt, total)
        return ContextUse(parts, total, gauge.window, gauge.limit)

    async def reload_instructions(self) -> Explanation:
        settings = (
            self._state.briefed.settings
            if self._state.bare
            else self._services.settings.load().settings.instructions
        )
        inputs = self.surroundings.place, settings, self._state.briefed, self._state.instructions
        (event,) = await self.log.write([await asyncio.to_thread(instruction_records.opening, *inputs)])
        assert isinstance(event, ev.Instructions)
        return Explanation(self._state.folder, self._state.root, event.text, event.warnings, event.files)

    async def resolve(self, answer: Resolve, by: Actor) -> ev.ApprovalResolved | None:
        """None if another answer came first."""
        await self.expire()
        call = requests.waiting_on(self._state, answer.approval_id)
        stale = False
        if (
            call
            and call.approval
            and answer.answer
            and (call.approval.choices is None or answer.decision == "deny")
        ):
            raise InvalidParams(
                "`answer` goes with `allow`, and only to a question. A denial takes `reason`."
            )
        if call and call.approval and answer.decision == "allow":
            offered = [offer.scope for offer in call.approval.scopes]
            if answer.scope not in offered:
                raise InvalidParams(f"This approval's `scope` can be: {', '.join(offered)}.")
            # In another folder or branch the turn pauses, and the call is judged when it goes on.
            judged_now = not self.parts.outside and not await self.parts.agent.location.check()
            stale = judged_now and await self.parts.calls.is_stale(call)
        root = str(self.surroundings.project)
        events = await self.log.write(partial(requests.resolve, answer=answer, by=by, stale=stale, root=root))
        return events[0] if events and isinstance(events[0], ev.ApprovalResolved) else None

    async def expire(self) -> None:
        await self.log.write(requests.expire)

    async def configure(self, change: Configure, by: Actor) -> None:
        if change.model:
            provider_of(change.model, self._services.settings.load().settings)
        rules.check_mode(change.mode, self._state.restrictions)
        around = self.surroundings
        supplied = around.supplied(change)
        async with self.family.changing_mode(change.mode, by):
            await self.log.write(
                lambda state: requests.configure(state, change, by, around.env.updated(supplied).stored())
            )
            self._services.environments[around.family_id] = around.env.updated(supplied)
            around.env.offered |= bool(change.offer_env or change.env)
        if change.mcp_servers is not None:
            self._services.mcp.supplied[around.family_id] = change.mcp_servers
            if self.parts.mcp:
                await self.parts.mcp.refresh()

    async def renew_worktree(self) -> None:
        if self.tree:
            async with self.sending:
                if await self.tree.renew():
                    self.parts.lookout.let_go()
                    self.touch()

    async def cancel(self, by: Actor | None) -> None:
        if not self._state.turn and not self._state.compacting:
            return
        async with self.worker.halted(partial(self._request_cancel, by)):
            await self._end_as_cancelled(by, self.log.write)

    async def _request_cancel(self, by: Actor | None) -> None:
        # On a full disk the processes are still stopped, and the write that ends the turn reports the error.
        with suppress(StorageError):
            await self.log.write(partial(transitions.request_cancel, by=by))

    async def _end_as_cancelled(
        self, by: Actor | None, write: Callable[[Sequence[Record] | Decide], Awaitable[object]]
    ) -> None:
        calls = self.parts.calls
        if turn := self._state.turn:
            await asyncio.gather(self.parts.shells.stop_jobs(turn.started_calls), calls.stop_children(by))
        await write(await calls.checkpointer.settlement())
        await write(partial(transitions.cancel, by=by, close=calls.close))

    async def delete(self, by: Actor | None) -> None:
        async with self.worker.halted():
            last = self.tree if self.tree and not await self.tree.is_shared() else None
            if last:
                await last.check_nothing_pending()
            await self.parts.shells.stop_jobs()
            with suppress(HarnessError):
                await self.cancel(by)
            if last:
                self.parts.lookout.let_go()
                # Its ignored files, such as a database, are in no diff, so they get the days of a discard.
                await asyncio.to_thread(
                    last.tree.discard if self._state.history.entries else last.tree.remove
                )
            await self.log.delete()
            if self._state.parent_id:
                self.family.stir()
            self.worker.stay_halted()

    async def close(self) -> None:
        """Stops work but not the turn, which the next daemon takes up."""
        self.worker.stopping.set()
        turn = self._state.turn
        if turn and any(call.started for call in turn.calls.values()):
            await self.worker.wait(GRACE_SECONDS)
        async with self.worker.halted():
            self.worker.stay_halted()
            self.parts.lookout.let_go()
            await self.parts.shells.stop_jobs()
            with suppress(HarnessError):
                await self.log.write(self.parts.calls.uncommitted)
                await self.log.write(recovery.note_stop)

    def _refuse_if_outside(self, what: str) -> None:
        if self.parts.outside:
            raise Conflict(
                f"This session only records an outside agent, and {what}. Use its parent.",
                kind="outside_agent",
            )

    def _committed(self, events: Sequence[ev.Event]) -> None:
        if self.parts.outside:
            self.parts.outside.changed.set()
        self.family.heard(events)
        self.worker.wake()

    async def _work(self) -> None:
        if requested := await self.family.unfinished_cancel():
            # A crash or a full disk kept the turn from ending.
            await self._end_as_cancelled(requested.by, self.log.record)
            if not self._state.has_work:
                return
        if self._state.running and (why := self.surroundings.pause_reason()):
            await self.log.record([transitions.pause("interrupted", why)])
        if warnings := self.surroundings.begin_work():
            await self.log.record(warnings)
        await self.take_up_servers()
        outside, agent = self.parts.outside, self.parts.agent
        try:
            await agent.scripts.begin()
            await (outside.run() if outside else agent.run(self.worker.stopping))
        finally:
            agent.scripts.end_soon()
