"""The agent's loop. Every move is chosen from the log alone, so it can start anywhere."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import structlog
from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_protocol.values import Failure, Limits
from harness_server.agent import budget
from harness_server.agent.checks.output_schema import OutputValidator
from harness_server.agent.checks.runner import CheckRunner
from harness_server.agent.compaction.compactor import Compactor
from harness_server.agent.location_guard import LocationGuard
from harness_server.agent.script_watch import ScriptWatch
from harness_server.agent.step import ModelStep
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import clean
from harness_server.state import transitions
from harness_server.state.journal import Decide, Journal
from harness_server.state.turn import Spent, Turn
from harness_server.store.records import Record

log = structlog.get_logger()


class Agent(Struct, frozen=True):
    journal: Journal
    steps: ModelStep
    tool_runner: ToolRunner
    compactor: Compactor
    checks: CheckRunner
    limits: Callable[[], Limits]
    # For a child session: what its parent and the other children have taken of their one budget.
    spent_by_others: Callable[[], Awaitable[Spent]]
    output_validator: OutputValidator
    location: LocationGuard
    scripts: ScriptWatch

    async def run(self, stopping: asyncio.Event) -> None:
        """Works until no turn or compaction is running, or the daemon is stopping."""
        state = self.journal.state
        while state.has_work and not stopping.is_set():
            compacting = state.compacting
            try:
                if compacting:
                    await self.compactor.run(compacting)
                elif turn := state.running:
                    await self.scripts.begin()
                    await self._move(turn)
            except HarnessError as error:
                if error.kind == "stopping":
                    # Its parent or child is out of reach. The next daemon takes the turn up.
                    return
                await self._stop(error, compacting)
            except Exception:
                log.exception("turn failed")
                await self._stop(
                    HarnessError("Harness hit a bug. `harness daemon log` has the details."), compacting
                )

    async def _move(self, turn: Turn) -> None:
        if self.journal.state.plan_state.pending_records():
            await self.journal.record(lambda state: state.plan_state.pending_records())
        elif turn.may_act and (moved := await self.location.check()):
            await self._leave(moved)
        elif await self.tool_runner.hooks.run_pending(turn):
            return
        elif turn.calls:
            await self.tool_runner.run_next(turn)
        elif self.journal.state.steering:
            await self.journal.record(transitions.deliver_steering)
        elif turn.answered:
            await self._conclude(turn)
        elif circling := turn.loops.respond(self.tool_runner.folder):
            await self._leave([circling])
        elif pause := budget.pause_if_over_limit(turn, self.limits(), await self.spent_by_others()):
            await self._leave([pause])
        else:
            await self.steps.run(turn)

    async def _conclude(self, turn: Turn) -> None:
        for objects in (
            self.checks.rejects,
            self.output_validator.rejects,
            self.tool_runner.hooks.run_stop_hooks,
        ):
            if await objects(turn):
                return
        await self._leave(partial(transitions.finish, answer=await self.output_validator.answer(turn)))

    async def _leave(self, how: Sequence[Record] | Decide) -> None:
        await self.tool_runner.checkpointer.flush()
        await self.scripts.end()
        await self.journal.record(how)

    async def _stop(self, error: HarnessError, compacting: str | None) -> None:
        failure = Failure(error.kind, clean(error.message))
        if compacting:
            # If the turn needed this compaction, it stops with the reason. If not, the warning gives it.
            why = failure.message if compacting == "request" else ""
            await self.journal.record(partial(transitions.give_up_compaction, why=why))
        if compacting == "request":
            return
        if error.kind == "no_credentials":
            await self._leave([transitions.pause("no_credentials", failure.message)])
        else:
            await self.tool_runner.stop_children(None)
            await self._leave(partial(transitions.end, failure=failure, close=self.tool_runner.close))
