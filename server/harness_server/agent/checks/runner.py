"""Decides whether a model that says it is done is done, by running the user's checks."""

import asyncio
import time
from collections.abc import Awaitable, Callable, Sequence

from msgspec import Struct, structs
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Check
from harness_server.agent import execution
from harness_server.agent.checks import repair
from harness_server.agent.checks.validity import CheckDoubts
from harness_server.agent.gate import DENIAL_ADVICE, Cleared, Refused, Terms
from harness_server.agent.tool_runner import Calls
from harness_server.agent.unsandboxed import Consent
from harness_server.common.text import clean
from harness_server.providers.conversation import Call
from harness_server.state import checks
from harness_server.state.journal import Journal
from harness_server.state.turn import OpenCall, Turn
from harness_server.store.records import Private, Record, Saved, new_id
from harness_server.tools.builtin.shell import TIMEOUT_ADVICE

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
    doubts: CheckDoubts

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
            await self._run(check, in_force, review)
        elif review.failures:
            await self.journal.record([repair.respond(review, self.calls.folder)])
        return bool(check or review.failures)

    async def _skip(self, check: Check, why: str) -> None:
        warning = ev.Warned(clean(f"The check {check.name} was not run. {why}"), kind="check_skipped")
        await self.journal.record([Record(warning, Private(skipped=check.name))])

    async def _consent(self, check: Check, in_force: Sequence[Check], review: checks.Review) -> Consent:
        """Where no sandbox works, a check asks as the same command of the model's would."""
        terms = await self.calls.terms()
        if self.journal.state.mode == "full-access" or not terms.policy.no_sandbox:
            return "given"
        due = await asyncio.to_thread(checks.applicable, in_force, review, terms.policy.root)
        asking = [each for each in due if not await self.calls.runs_unasked(_call_of(each, terms), terms)]
        return await self.calls.unsandboxed.consent_for_checks(asking, terms) if check in asking else "given"

    async def _run(self, check: Check, in_force: Sequence[Check], review: checks.Review) -> None:
        cleared = await self._clear(check, review)
        if isinstance(cleared, Refused):
            await self._skip(check, cleared.message.removesuffix(DENIAL_ADVICE))
            return
        if (consent := await self._consent(check, in_force, review)) != "given":
            if consent == "refused":
                await self._skip(check, "No sandbox works here, and it was not allowed to run without one.")
            return
        check_id, checkpointer = cleared.call.id, self.calls.checkpointer
        # A check may be a formatter, and what it changes must be undone with the turn.
        saved = await execution.save(cleared, checkpointer)
        started = ev.CheckStarted(check_id, check.name, check.command)
        since_last = await self._changed_by_others(review.snapshot, saved)
        await self.journal.record([Record(started, Private(saved=saved, changed=since_last))])
        activity = saved and checkpointer.announce(saved)
        try:
            async with self.doubts.around(check) as doubts:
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
        after = ran.private.saved
        meanwhile = await self._changed_by_others(saved.snapshot if saved else None, after)
        private = Private(
            saved=after,
            changed=(checks.UNSEEN,) if cleared.may_write and not (saved and after) else meanwhile,
            doubt=clean(doubts[0]) if doubts and passed else None,
        )
        await self.journal.record([Record(result, private)])

    async def _changed_by_others(self, since: str | None, now: Saved | None) -> tuple[str, ...]:
        """What another session, or the user between two checks, has changed."""
        if not since or not now or not now.snapshot:
            return ()
        changed = set(await self.calls.checkpointer.changed_between(since, now.snapshot))
        return tuple(sorted(changed - {path for path, _, _ in now.changes})[: execution.MAX_NAMED])

    async def _clear(self, check: Check, review: checks.Review) -> Cleared | Refused:
        """The user wrote the command, so only deny rules hold. It runs the model's code, so is confined."""
        mode, terms = self.journal.state.mode, await self.calls.terms()
        if mode == "read-only":
            return Refused("denied", "The session is in read-only mode.")
        if terms.policy.confined and terms.policy.no_sandbox:
            return Refused("denied", "This session runs commands only in the sandbox.")
        cleared = await self.calls.clear_for_user(_call_of(check, terms), terms)
        if isinstance(cleared, Refused):
            return cleared
        command = await asyncio.to_thread(checks.script_of, check, review, terms.policy.root)
        confined = mode != "full-access" and not terms.policy.no_sandbox
        return replace(
            cleared,
            arguments=structs.replace(cleared.arguments, command=command),
            context=replace(cleared.context, confinement=terms.confinement if confined else None),
        )


def _call_of(check: Check, terms: Terms) -> OpenCall:
    check_id = new_id()
    arguments = {"command": check.command, "cwd": str(terms.policy.root), "timeout": check.timeout}
    return OpenCall(check_id, Call(check_id, "shell", arguments))
