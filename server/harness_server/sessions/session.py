"""One live session. It has a task exactly while a turn is running."""

import asyncio
import time
from collections.abc import AsyncIterator, Awaitable, Callable, Sequence
from contextlib import asynccontextmanager, suppress
from copy import copy, deepcopy
from functools import partial
from typing import TYPE_CHECKING

import structlog

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_protocol.params import Configure, Resolve
from harness_protocol.results import ContextUse, Diff, Explanation, WorktreeOutcome
from harness_protocol.values import Actor, SessionInfo
from harness_server.agent import announcements, moves, window
from harness_server.agent.briefer import Briefer
from harness_server.agent.calls import Calls
from harness_server.agent.checkpointer import Checkpointer
from harness_server.agent.compaction.compactor import Compactor
from harness_server.agent.delegations import Delegations
from harness_server.agent.hooks import Hooks
from harness_server.agent.loop import Agent
from harness_server.agent.recall import Recaller
from harness_server.agent.shape import Shape
from harness_server.agent.skill_lister import SkillLister
from harness_server.agent.state import State
from harness_server.agent.step import Steps
from harness_server.agent.verifier import Verifier
from harness_server.memory import TOOL_NAME, Memory
from harness_server.providers.conversation import Prompt
from harness_server.redaction import Redactor
from harness_server.sessions import by_hand, mcp_servers, requests, rules, undo
from harness_server.sessions.family import Family
from harness_server.sessions.log import SessionLog
from harness_server.sessions.lookout import Lookout
from harness_server.sessions.outside.driver import Driver
from harness_server.sessions.services import Services, provider_of
from harness_server.sessions.surroundings import Surroundings
from harness_server.sessions.worktrees import SessionTree
from harness_server.skills import skill
from harness_server.store.records import Record
from harness_server.tools.toolbox import Toolbox
from harness_server.workspace.piped import Piped
from harness_server.workspace.shells import Shells

if TYPE_CHECKING:
    from harness_server.sessions.registry import Sessions

log = structlog.get_logger()

# How long a call that is running when the daemon stops has to finish.
GRACE_SECONDS = 3
_NO_SECRETS = Redactor({})


class Session:
    def __init__(
        self, info: SessionInfo, state: State, prompt: Prompt, services: Services, sessions: "Sessions"
    ) -> None:
        self.id = info.session_id
        self.log = SessionLog(info, state, services.store, services.feeds, self._committed)
        self.used = time.monotonic()
        self._services = services
        self._state = state
        self._shells = Shells(services.reaper, services.spill(self.id))
        self._task: asyncio.Task[None] | None = None
        self._halts = 0
        self._user_commands = 0
        self._sending = asyncio.Lock()
        self._stopping = asyncio.Event()
        self._prompt, self.place = prompt, services.place(state.folder, state.root)
        around = self.surroundings = Surroundings(self.id, state, services)
        self.tree = around.worktree and SessionTree(around.worktree, self.log, services)
        tools, store = [tool.name for tool in prompt.tools], services.store
        memory = (
            Memory(str(around.project), store.notes, store.passages, self.id) if TOOL_NAME in tools else None
        )
        self._recaller = Recaller(self.log, memory, around.terms)
        self._skills = SkillLister(
            self.log, skill.TOOL_NAME in tools, around.folder, self.place, around.terms
        )
        briefer = Briefer(self.log, self.place, self._shells, self._recaller, self._skills)
        self.lookout = Lookout(services.watcher, self.log, self.place, briefer)
        self._checkpointer = Checkpointer(
            self.log, services.checkpoints, around.root, self._shells, services.activity, around.worktree
        )
        self.family = Family(self, sessions, services)
        delegations = Delegations(self.log, self.family, around.root)
        hooks = Hooks(
            self.id,
            self.log,
            around.folder,
            services.pipes(self.id),
            services.reaper,
            services.checkpoints,
            self._checkpointer,
            around.hooks,
            around.terms,
        )
        served = services.client_tools.source(
            state.client_tools, self.id, served_for=state.parent_id or self.id
        )
        self.mcp = mcp_servers.tools_for(services, self.log, tools)
        self.calls = Calls(
            self.log,
            Toolbox(tools, [served, self.mcp.find] if self.mcp else [served]),
            around.folder,
            self._shells,
            self._checkpointer,
            around.for_calls,
            memory,
            delegations,
            hooks,
        )
        steps = Steps(self.log, prompt, briefer, around.open_model)
        compactor = Compactor(self.log, prompt, around.open_model)
        verifier = Verifier(self.log, self.calls, around.checks)
        self.shape = Shape(self.log, Piped(services.reaper, services.pipes(self.id), _NO_SECRETS))
        self._agent = Agent(
            self.log,
            steps,
            self.calls,
            compactor,
            verifier,
            around.limits,
            self.family.spent_by_others,
            self.shape,
        )

        self.outside = (
            Driver(self.log, self.calls, around, services.reaper, self.family.spent_by_others)
            if state.agent
            else None
        )

    @property
    def busy(self) -> bool:
        working = self._task or self._halts or self._user_commands or self.log.writes or self.family.tasks
        return bool(working or self._shells.busy)

    def touch(self) -> None:
        self.used = time.monotonic()
        if not self._halts and (not self.tree or self.tree.tree.exists):
            self.lookout.hold(self.surroundings.folder)

    async def load_notes(self) -> None:
        """Puts notes and skills ahead of the first message. If that fails, the first step tells them."""
        with suppress(HarnessError):
            if index := [*await self._recaller.due(), *await self._skills.due()]:
                await self.log.write(lambda state: [] if state.history.entries else index, sync=False)

    async def take_up_servers(self) -> None:
        if self.mcp:
            await self.mcp.refresh()
            await self.mcp.warn_of_trouble()

    async def send(self, message: Record) -> ev.UserMessage:
        self._refuse_if_outside("takes no messages")
        async with self._sending:
            stored = await self._services.store.recorded_once(self.id, message.once) if message.once else None
            if not stored:
                await self.family.renew_budget()
                stored = (await self.log.write(partial(requests.send, message=message)))[0]
        assert isinstance(stored, ev.UserMessage)
        return stored

    async def run_command(self, command: str, by: Actor) -> None:
        await self.renew_worktree()
        self._user_commands += 1
        try:
            await by_hand.run_command(self.calls, self.log, command, by)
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
        history, gauge = copy(self._state.history), self._agent.steps.gauge(model)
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
        inputs = self.place, settings, self._state.briefed, self._state.instructions
        (event,) = await self.log.write([await asyncio.to_thread(announcements.opening, *inputs)])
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
            stale = not self.outside and await self.calls.is_stale(call)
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
        if change.mcp_servers is not None:
            self._services.mcp.supplied[around.family_id] = change.mcp_servers
            if self.mcp:
                await self.mcp.refresh()

    async def restore(self, by: Actor, *, redo: bool) -> ev.Undone | ev.Redone | None:
        # A message that comes meanwhile waits, so that the model hears of this first.
        async with self._sending:
            if self._state.has_work or (self._state.turn and self._state.turn.delegated):
                raise Conflict("The session is at work. Wait for it, or cancel it first.", kind="busy")
            if not redo and self._state.turn and self._state.turn.paused == "repair_limit":
                await self.cancel(by)
            async with self._halted():
                await self.log.write(await self._checkpointer.settlement())
                inputs = self._state.ledger, self._services.checkpoints, self.surroundings.root
                record = await asyncio.to_thread(undo.redo if redo else undo.undo, *inputs)
                events = await self.log.write([record] if record else [])
                await self.log.write(lambda state: state.planner.news())
        return events[0] if events and isinstance(events[0], ev.Undone | ev.Redone) else None

    async def diff(self, turn_id: str | None) -> Diff:
        around, ledger = self.surroundings, deepcopy(self._state.ledger)
        redactor = await asyncio.to_thread(around.redactor, self._services.settings.last_good())
        return await asyncio.to_thread(
            undo.diff, ledger, self._services.checkpoints, around.root, turn_id, redactor
        )

    def own_worktree(self) -> SessionTree:
        if not self.tree:
            raise InvalidParams(
                "This session has no worktree: its changes are in the project already. "
                "`harness --worktree` starts one that has.",
                kind="no_worktree",
            )
        return self.tree

    async def renew_worktree(self) -> None:
        if self.tree:
            async with self._sending:
                if await self.tree.renew():
                    self.lookout.let_go()
                    self.touch()

    async def with_worktree_at_rest(
        self, work: Callable[[SessionTree], Awaitable[WorktreeOutcome]]
    ) -> WorktreeOutcome:
        tree = self.own_worktree()

        async def alone() -> WorktreeOutcome:
            async with self._sending:
                await tree.check_at_rest()
                async with self._halted():
                    return await work(tree)

        # A client that leaves halfway must not keep what was done out of the log.
        return await asyncio.shield(alone())

    async def discard_worktree(self, by: Actor | None, *, if_unchanged: bool = False) -> WorktreeOutcome:
        async def discard(tree: SessionTree) -> WorktreeOutcome:
            await self._shells.stop_jobs()
            if if_unchanged:
                await tree.check_nothing_pending()
            self.lookout.let_go()
            return await tree.discard(by)

        return await self.with_worktree_at_rest(discard)

    async def cancel(self, by: Actor | None) -> None:
        if not self._state.turn and not self._state.compacting:
            return
        async with self._halted():
            if turn := self._state.turn:
                await self._shells.stop_jobs(turn.started_calls)
                await self.calls.stop_children(by)
            await self.log.write(await self._checkpointer.settlement())
            await self.log.write(partial(moves.cancel, by=by, close=self.calls.close))

    async def stop_jobs(self) -> None:
        await self._shells.stop_jobs()

    async def delete(self, by: Actor | None) -> None:
        async with self._halted():
            last = self.tree if self.tree and not await self.tree.is_shared() else None
            if last:
                await last.check_nothing_pending()
            await self._shells.stop_jobs()
            with suppress(HarnessError):
                await self.cancel(by)
            if last:
                self.lookout.let_go()
                await asyncio.to_thread(last.tree.remove)
            await self.log.delete()
            if self._state.parent_id:
                self.family.stir()
            self._halts += 1

    async def close(self) -> None:
        """Stops work but not the turn, which the next daemon takes up."""
        self._stopping.set()
        turn = self._state.turn
        if self._task and turn and any(call.started for call in turn.calls.values()):
            await asyncio.wait([self._task], timeout=GRACE_SECONDS)
        async with self._halted():
            self._halts += 1
            self.lookout.let_go()
            await self._shells.stop_jobs()
            with suppress(HarnessError):
                await self.log.write(self.calls.uncommitted)

    @asynccontextmanager
    async def _halted(self) -> AsyncIterator[None]:
        self._halts += 1
        try:
            if task := self._task:
                if not task.cancelling():
                    task.cancel()
                await asyncio.wait([task])
                # A task that is cancelled before its first line never reaches its own `finally`.
                self._task = None
            yield
        finally:
            self._halts -= 1
            self._wake()

    def _refuse_if_outside(self, what: str) -> None:
        if self.outside:
            raise Conflict(
                f"This session only records an outside agent, and {what}. Use its parent.",
                kind="outside_agent",
            )

    def _committed(self, events: Sequence[ev.Event]) -> None:
        if self.outside:
            self.outside.changed.set()
        self.family.heard(events)
        self._wake()

    def _wake(self) -> None:
        self.touch()
        if self._state.has_work and not (self._task or self._halts or self._stopping.is_set()):
            self._task = asyncio.create_task(self._work(), name=f"session {self.id}")

    async def _work(self) -> None:
        try:
            if warnings := self.surroundings.begin_work():
                await self.log.record(warnings)
            await self.take_up_servers()
            await (self.outside.run() if self.outside else self._agent.run(self._stopping))
        except Exception:
            log.exception("session stuck", session_id=self.id)
        finally:
            self._task = None
