"""Decides whether a model that says it is done is done, by running the user's checks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct, structs
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Check
from harness_server.agent import execution
from harness_server.agent.calls import Calls
from harness_server.agent.gate import DENIAL_ADVICE, Cleared, Refused
from harness_server.agent.journal import Journal
from harness_server.agent.turn import OpenCall, Turn
from harness_server.governor import checks, repair
from harness_server.providers.conversation import Call
from harness_server.store.records import Private, Record, new_id
from harness_server.text import clean
from harness_server.tools.shell import TIMEOUT_ADVICE

_NO_PLAN = Record(
    ev.Nudge("plan", "The model gave no plan to accept, and was asked for one."),
    Private(notice="The user cannot accept a plan in prose. Call the plan tool with its steps."),
)
_LAPSED = (
    ".harness/config.toml has changed or gone since it was trusted. "
    "Run `harness trust`, or `harness trust --revoke` to do without it."
)


class Verifier(Struct, frozen=True):
    journal: Journal
    calls: Calls
    configured: Callable[[], Awaitable[tuple[Sequence[Check], Sequence[Check]]]]

    async def objects(self, turn: Turn) -> bool:
        """Makes one move against the turn's ending. False if there is none to make."""
        await self.calls.checkpointer.settle()
        review = turn.review
        if not turn.reminded_of_plan and "plan" in self.calls.tools.offered:
            unverified = self.journal.state.planner.unverified() if review.wrote else None
            if reminder := _NO_PLAN if turn.planning else unverified:
                return await self.journal.record([reminder])
        if not review.wrote:
            return False
        root = self.calls.checkpointer.root
        in_force, lapsed = await self.configured()
        # An edit to the project's settings must not be a way to be verified without its checks.
        lapsed = [structs.replace(check, name=f"{check.name} of the project") for check in lapsed]
        check = await asyncio.to_thread(checks.next_due, [*in_force, *lapsed], review, root)
        if check and check in lapsed:
            await self._skip(check, _LAPSED)
        elif check:
            await self._run(check, review)
        elif review.failures:
            await self.journal.record([repair.respond(review, self.calls.folder)])
        return bool(check or review.failures)

    async def _skip(self, check: Check, why: str) -> None:
        warning = ev.Warned(clean(f"The check {check.name} was not run. {why}"), kind="check_skipped")
        await self.journal.record([Record(warning, Private(skipped=check.name))])

    async def _run(self, check: Check, review: checks.Review) -> None:
        cleared = await self._clear(check, review)
        if isinstance(cleared, Refused):
            await self._skip(check, cleared.message.removesuffix(DENIAL_ADVICE))
            return
        check_id, checkpointer = cleared.call.id, self.calls.checkpointer
        # A check may be a formatter, and what it changes must be undone with the turn.
        saved = await execution.save(cleared, checkpointer)
        started = ev.CheckStarted(check_id, check.name, check.command)
        await self.journal.record([Record(started, Private(saved=saved))])
        activity = saved and checkpointer.announce(saved)
        try:
            ran = await execution.execute(cleared, checkpointer)
        finally:
            if activity:
                activity.ended = time.time()
        assert isinstance(ran.event, ev.ToolResult)
        passed, command = ran.event.status == "ok", check.command.strip()
        output = ran.event.output.replace(TIMEOUT_ADVICE, "The check's `timeout` sets that.")
        failed_before = not passed and review.before.get(command) is False
        result = ev.CheckResult(
            check_id, check.name, command, passed, output, ran.event.duration_ms, failed_before
        )
        await self.journal.record([Record(result, Private(saved=ran.private.saved))])

    async def _clear(self, check: Check, review: checks.Review) -> Cleared | Refused:
        """The user wrote the command, so it does not ask. The model wrote what it runs, so it is confined."""
        check_id, mode, terms = new_id(), self.journal.state.mode, await self.calls.terms()
        if mode == "read-only":
            return Refused("denied", "The session is in read-only mode.")
        if terms.policy.confined and terms.policy.no_sandbox:
            return Refused("denied", "This session runs commands only in the sandbox.")
        arguments = {"command": check.command, "cwd": str(terms.policy.root), "timeout": check.timeout}
        cleared = await self.calls.clear_for_user(
            OpenCall(check_id, Call(check_id, "shell", arguments)), terms
        )
        if isinstance(cleared, Refused):
            return cleared
        command = await asyncio.to_thread(checks.with_files, check, review, terms.policy.root)
        confined = mode != "full-access" and not terms.policy.no_sandbox
        return replace(
            cleared,
            arguments=structs.replace(cleared.arguments, command=command),
            context=replace(cleared.context, confinement=terms.confinement if confined else None),
        )
