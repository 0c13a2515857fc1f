"""One live session. It has a task exactly while a turn is running."""

import asyncio
import re
import time
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager, suppress
from copy import copy
from functools import partial
from pathlib import Path

import structlog

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.params import Configure, Resolve
from harness_protocol.results import ContextUse, Explanation
from harness_protocol.values import Actor, SessionInfo
from harness_server.agent import budget, moves, window
from harness_server.agent.briefer import Briefer, opening_record
from harness_server.agent.calls import Calls, Workplace
from harness_server.agent.compaction.compactor import Compactor
from harness_server.agent.loop import Agent
from harness_server.agent.state import State
from harness_server.agent.step import Steps
from harness_server.providers import catalog
from harness_server.providers.conversation import Prompt
from harness_server.providers.pool import Model
from harness_server.sessions import requests
from harness_server.sessions.environment import Environment, checked
from harness_server.sessions.log import SessionLog
from harness_server.sessions.lookout import Lookout
from harness_server.sessions.services import Services, provider_of
from harness_server.settings.schema import Settings
from harness_server.store.records import Record
from harness_server.workspace.shells import Shells

log = structlog.get_logger()


class Session:
    def __init__(self, info: SessionInfo, state: State, prompt: Prompt, services: Services) -> None:
        self.id = info.session_id
        self.log = SessionLog(info, state, services.store, services.feeds, self._wake)
        self.used = time.monotonic()
        self._services = services
        self._state = state
        self._shells = Shells(services.reaper, services.spill(self.id))
        self._task: asyncio.Task[None] | None = None
        self._halts = 0
        self._sending = asyncio.Lock()
        self._turn_settings: Settings | None = None
        services.environments.setdefault(self.id, Environment.restored(state.env))
        folder = Path(state.folder) if state.folder else services.scratch(self.id)
        place = Workplace(
            folder=folder,
            root=Path(state.root or folder),
            home=services.home.path,
            state=services.home.state,
            spill=services.spill(self.id),
            shells=self._shells,
            env=self._command_env,
        )
        self._calls = Calls(self.log, place, [tool.name for tool in prompt.tools])
        self._folder, self._prompt, self._place = folder, prompt, services.place(state.folder, state.root)
        briefer = Briefer(self.log, self._place, self._shells)
        self.lookout = Lookout(services.watcher, self.log, self._place, briefer)
        self._agent = Agent(
            self.log,
            Steps(self.log, prompt, briefer, self._open_model),
            self._calls,
            Compactor(self.log, prompt, self._open_model),
            limits=lambda: budget.in_force(self._settings().limits, state.limits),
        )

    @property
    def busy(self) -> bool:
        return bool(self._task or self._halts or self.log.writes or self._shells.busy)

    def touch(self) -> None:
        self.used = time.monotonic()
        if not self._halts:
            self.lookout.hold(self._folder)

    async def send(self, message: ev.UserMessage, blobs: dict[str, bytes], key: str | None) -> ev.UserMessage:
        once = f"send {key}" if key else None
        async with self._sending:
            stored = await self._services.store.recorded_once(self.id, once) if once else None
            if not stored:
                stored = (
                    await self.log.write(partial(requests.send, message=message, blobs=blobs, once=once))
                )[0]
        assert isinstance(stored, ev.UserMessage)
        return stored

    async def withdraw(self, message_id: str) -> None:
        await self.log.write(partial(requests.withdraw, message_id=message_id))

    async def resume(self) -> None:
        await self.log.write(requests.resume)

    async def compact(self) -> None:
        await self.log.write(requests.compact)

    async def context(self) -> ContextUse:
        model = None
        with suppress(HarnessError):
            model = await self._open_model(self._services.settings.last_good())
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
        (event,) = await self.log.write([await asyncio.to_thread(opening_record, self._place, settings)])
        assert isinstance(event, ev.Instructions)
        return Explanation(self._state.folder, self._state.root, event.text, event.warnings, event.files)

    async def resolve(self, answer: Resolve, by: Actor) -> ev.ApprovalResolved | None:
        """None if another answer came first."""
        call = requests.waiting_on(self._state, answer.approval_id)
        stale = False
        if call and call.approval and answer.decision == "allow":
            offered = [offer.scope for offer in call.approval.scopes]
            if answer.scope not in offered:
                raise InvalidParams(f"This approval's `scope` can be: {', '.join(offered)}.")
            stale = await self._calls.is_stale(call)
        events = await self.log.write(partial(requests.resolve, answer=answer, by=by, stale=stale))
        return events[0] if events and isinstance(events[0], ev.ApprovalResolved) else None

    async def configure(self, change: Configure, by: Actor) -> None:
        if change.model:
            provider_of(change.model, self._services.settings.load().settings)
        # Someone who looks in on a turn, or answers its approval, must not change whose key it spends.
        turn = self._state.turn
        spending = turn and turn.paused != "no_credentials"
        keys = self._key_variables() - (self._env.values.keys() if spending else set())
        wanted = self._env.missing | keys
        offered = {name: value for name, value in checked(change.offer_env or {}).items() if name in wanted}
        supplied = offered | checked(change.env or {})
        await self.log.write(
            lambda state: requests.configure(state, change, by, self._env.updated(supplied).stored())
        )
        self._services.environments[self.id] = self._env.updated(supplied)

    async def cancel(self, by: Actor | None) -> None:
        if not self._state.turn and not self._state.compacting:
            return
        async with self._halted():
            if turn := self._state.turn:
                await self._shells.stop_jobs(turn.started_calls)
            await self.log.write(partial(moves.cancel, by=by, close=self._calls.close))

    async def delete(self, by: Actor) -> None:
        async with self._halted():
            await self._shells.stop_jobs()
            # Deleting is a way out of a full disk, so it must not depend on a write that adds.
            with suppress(HarnessError):
                await self.cancel(by)
            await self.log.delete()
            self._halts += 1

    async def close(self) -> None:
        """Stops work but not the turn, which the next daemon takes up."""
        async with self._halted():
            self._halts += 1
            self.lookout.let_go()
            await self._shells.stop_jobs()
            with suppress(HarnessError):
                await self.log.write(self._calls.uncommitted)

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

    def _wake(self) -> None:
        self.touch()
        if self._state.has_work and not self._task and not self._halts:
            self._task = asyncio.create_task(self._work(), name=f"session {self.id}")

    async def _work(self) -> None:
        self._turn_settings = None
        try:
            await self._warn_of_lost_variables()
            await self._agent.run()
        except Exception:
            log.exception("session stuck", session_id=self.id)
        finally:
            self._task = None

    async def _warn_of_lost_variables(self) -> None:
        if self._env.warned:
            return
        self._env.warned = True
        if lost := sorted(self._env.missing - self._key_variables()):
            # Secrets are the likeliest to be missed.
            lost.sort(key=lambda name: not re.search("KEY|TOKEN|SECRET|PASS", name))
            named = ", ".join(lost[:12]) + f" and {len(lost) - 12} more" * (len(lost) > 12)
            message = (
                f"The daemon restarted, so commands lack these variables: {named}. "
                f"`harness attach {self.id}` supplies them again."
            )
            await self.log.record([Record(ev.Warned(message))])

    @property
    def _env(self) -> Environment:
        return self._services.environments[self.id]

    def _settings(self) -> Settings:
        """Read once each time work starts, so that saving the file cannot upset a turn halfway."""
        if self._turn_settings is None:
            self._turn_settings = self._services.settings.load().settings
        return self._turn_settings

    def _key_variables(self) -> set[str]:
        return catalog.key_variables(self._services.settings.last_good())

    def _command_env(self) -> Mapping[str, str]:
        return self._env.for_commands(self._services.daemon_env, self._key_variables())

    async def _open_model(self, settings: Settings | None = None) -> Model:
        state, settings = self._state, settings or self._settings()
        if state.model.partition("/")[0] not in catalog.names(settings):
            # The provider may have been added, and chosen, since this turn began.
            settings = self._turn_settings = self._services.settings.load().settings
        key = self._services.key(provider_of(state.model, settings), self._env.values)
        return await self._services.providers.open(
            state.model, settings, key.value if key else None, effort=state.effort, cache_key=self.id
        )
