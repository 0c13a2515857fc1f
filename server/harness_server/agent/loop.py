"""The agent loop: ask the model, run its calls, verify the result, end the turn.

Each pass does one thing and commits it. What to do next is chosen from the session's state alone, so after a
crash the loop just starts again.
"""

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
from harness_server.agent.hooks.runner import HookRunner
from harness_server.agent.location_guard import LocationGuard
from harness_server.agent.recovery.stalls import StallRecovery
from harness_server.agent.review.runner import ReviewRunner
from harness_server.agent.script_watch import ScriptWatch
from harness_server.agent.step import ModelStep
from harness_server.agent.tool_runner import ToolRunner
from harness_server.agent.worktree_setup import WorktreeSetup
from harness_server.common.text import clean
from harness_server.providers.conversation import UnavailableError
from harness_server.providers.unknown_model import UnknownModelError
from harness_server.state import transitions
from harness_server.state.journal import Decide, Journal
from harness_server.state.turn import Spent, Turn
from harness_server.store.records import Record
from harness_server.tools.builtin import plan

log = structlog.get_logger()


class Agent(Struct, frozen=True):
    """Runs one session's turns and compactions."""

    journal: Journal
    steps: ModelStep
    tool_runner: ToolRunner
    hooks: HookRunner
    compactor: Compactor
    checks: CheckRunner
    limits: Callable[[], Limits]
    # For a subagent: what its parent and siblings have used of their shared budget.
    spent_by_others: Callable[[], Awaitable[Spent]]
    output_validator: OutputValidator
    location: LocationGuard
    scripts: ScriptWatch
    worktree_setup: WorktreeSetup
    stalls: StallRecovery
    reviews: ReviewRunner

    async def run(self, stopping: asyncio.Event) -> None:
        """Runs the agent loop until no turn or compaction is left to do, or the daemon stops."""
        try:
            await self._loop(stopping)
        finally:
            await self.tool_runner.shells.release_sandbox()
            await self.tool_runner.checkpointer.release()

    async def _loop(self, stopping: asyncio.Event) -> None:
        state = self.journal.state
        while state.has_work and not stopping.is_set():
            compacting = state.compacting
            try:
                if compacting:
                    if not await self.hooks.run_pre_compact_hook(compacting):
                        await self.compactor.run(compacting)
                elif turn := state.running:
                    await self.scripts.begin()
                    self.tool_runner.shells.hold_sandbox()
                    await self._advance(turn)
            except HarnessError as error:
                if error.kind == "stopping":
                    # The daemon is shutting down. The next one resumes the turn.
                    return
                await self._fail(error, compacting)
            except Exception:
                log.exception("turn failed")
                bug = HarnessError("Harness hit a bug. `harness daemon log` has the details.")
                await self._fail(bug, compacting)

    async def _advance(self, turn: Turn) -> None:
        """Makes one pass of the loop. A method that returns a bool says whether it has used the pass."""
        if await self._catch_up(turn):
            return
        if turn.review and not turn.calls:
            await self._settle(await self.reviews.next_records(turn.review))
        elif not turn.calls and (self.journal.state.steering or not turn.answered):
            await self._ask_model(turn)
        elif turn.calls:
            await self.tool_runner.run_next(turn)
        elif not await self._verify(turn):
            await self._settle(partial(transitions.finish, answer=await self.output_validator.answer(turn)))

    async def _catch_up(self, turn: Turn) -> bool:
        """Does what is due: a plan's update, a pause if the folder moved, a worktree's set-up, or a hook."""
        done = await self._announce_plan() or await self._check_location(turn)
        done = done or (not turn.calls and await self.worktree_setup.run_if_due())
        return done or await self.hooks.run_pending(turn)

    async def _ask_model(self, turn: Turn) -> None:
        """Makes a model request, unless a message must go first, the model loops or the budget is spent."""
        budget.check_role_limit(turn, self.journal.state.origin)
        if self.journal.state.steering:
            await self.journal.record(transitions.deliver_steering)
        elif nudge_or_pause := turn.loops.respond(self.tool_runner.folder):
            await self._settle([nudge_or_pause])
        elif pause := budget.pause_if_over_limit(turn, self.limits(), await self.spent_by_others()):
            await self._settle([pause])
        elif not await self.stalls.after_call(turn):
            # What jobs have written decides which instruction files and notices the request needs.
            await self.tool_runner.checkpointer.flush(whole=False)
            await self.steps.run(turn)

    async def _verify(self, turn: Turn) -> bool:
        """Tests the model's claim to be done: runs a check or a hook, or sends the model back to work."""
        await self.tool_runner.checkpointer.flush()
        return (
            await self.stalls.after_answer(turn)
            or await self._remind_of_plan(turn)
            or await self.checks.run_next(turn)
            or await self.output_validator.rejects(turn)
            or await self.hooks.run_stop_hooks(turn)
        )

    async def _announce_plan(self) -> bool:
        """Reports a changed plan to clients, and writes outside the plan to the model."""
        if not self.journal.state.plan_state.pending_records():
            return False
        return await self.journal.record(lambda state: state.plan_state.pending_records())

    async def _remind_of_plan(self, turn: Turn) -> bool:
        """Sends the model back, once a turn, if it has yet to make a plan or to pass a step's check."""
        if turn.reminded_of_plan or plan.TOOL.name not in self.tool_runner.tools.offered:
            return False
        reminder = self.journal.state.plan_state.reminder(
            planning=turn.planning, wrote=turn.check_state.wrote
        )
        return reminder is not None and await self.journal.record([reminder])

    async def _check_location(self, turn: Turn) -> bool:
        """Pauses before the turn acts in a folder that has moved, or on another git branch."""
        if records := await self.location.check() if turn.needs_location_check else []:
            await self._settle(records)
        return bool(records)

    async def _settle(self, records: Sequence[Record] | Decide) -> None:
        """Commits records that may pause or end the turn, after checkpointing what it has changed."""
        await self.tool_runner.checkpointer.flush()
        # Some editors take no request once the turn has ended.
        await self.tool_runner.buffers.reloaded()
        await self.scripts.end()
        await self.tool_runner.shells.release_sandbox()
        await self.journal.record(records)

    async def _fail(self, error: HarnessError, compacting: str | None) -> None:
        if isinstance(error, UnknownModelError) and self.journal.state.parent_id:
            # A subagent fails rather than pauses, so that its parent can go on another way.
            error = HarnessError(error.cause, kind=error.kind)
        failure = Failure(error.kind, clean(error.message), error.data.get("cli_advice"))
        if compacting:
            # If the turn needed this compaction, it ends with the reason. If not, the warning gives it.
            why = failure.message if compacting == "request" else ""
            await self.journal.record(partial(transitions.give_up_compaction, why=why))
        if compacting == "request":
            return
        if error.kind == "no_credentials":
            await self._settle([transitions.pause("no_credentials", failure.message)])
        elif isinstance(error, UnavailableError):
            await self._settle(
                [transitions.pause("model_unavailable", failure.message, cli_advice=failure.cli_advice)]
            )
        else:
            await self.tool_runner.stop_children(None)
            await self._settle(
                partial(transitions.end, failure=failure, close=self.tool_runner.cancelled_result)
            )
