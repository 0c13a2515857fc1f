"""Runs the user's checks when the model says that it is done, and sends failures back to it."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence, Set

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Check
from harness_server.agent import execution
from harness_server.agent.checks import repair, selection
from harness_server.agent.checks.validity import CheckValidity
from harness_server.agent.gate import DENIAL_ADVICE, Allowed, CallConfig, Refused
from harness_server.agent.tool_runner import ToolRunner
from harness_server.agent.unsandboxed import Consent
from harness_server.common.text import clean
from harness_server.hooks.messages import UNTRUSTED
from harness_server.providers.conversation import Call
from harness_server.state.checks import UNSEEN, CheckState
from harness_server.state.journal import Journal
from harness_server.state.turn import OpenCall, Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.store.values import Saved
from harness_server.tools.builtin.shell import TIMEOUT_ADVICE


class CheckRunner(Struct, frozen=True):
    journal: Journal
    tool_runner: ToolRunner
    # Returns the checks to run, and the project's checks that have changed since they were trusted.
    configured: Callable[[], Awaitable[tuple[Sequence[Check], Sequence[Check]]]]
    validity: CheckValidity
    # Returns the files that the watcher has seen change since it was last called, with none missed.
    watched_changes: Callable[[], Awaitable[set[str]]]

    async def run_next(self, turn: Turn) -> bool:
        """Runs the next check that is due, or asks the model to fix the failures. False when done."""
        state = turn.check_state
        if not state.wrote:
            return False
        root = self.tool_runner.checkpointer.root
        trusted, untrusted = await self.configured()
        # Untrusted checks count as skipped, so that editing the settings cannot get a turn verified.
        untrusted = [replace(check, name=f"{check.name} of the project") for check in untrusted]
        check = await asyncio.to_thread(selection.next_due, [*trusted, *untrusted], state, root)
        if check and check in untrusted:
            await self._skip(check, UNTRUSTED)
        elif check:
            await self._run(check, trusted, state)
        elif state.failures:
            await self.journal.record([repair.request_repair(state, self.tool_runner.folder)])
        return bool(check or state.failures)

    async def _skip(self, check: Check, why: str) -> None:
        warning = ev.Warned(clean(f"The check {check.name} was not run. {why}"), kind="check_skipped")
        await self.journal.record([Record(warning, md.Warned(skipped=check.name))])

    async def _consent(self, check: Check, trusted: Sequence[Check], state: CheckState) -> Consent:
        """Gets consent to run a check where no sandbox works, if the model would need approval for it."""
        runner, config = self.tool_runner, await self.tool_runner.call_config()
        if self.journal.state.mode == "full-access" or not config.policy.no_sandbox:
            return "given"
        due = await asyncio.to_thread(selection.applicable, trusted, state, config.policy.root)
        asking = [c for c in due if not await runner.runs_without_approval(_shell_call(c, config), config)]
        return await runner.unsandboxed.consent_for_checks(asking, config) if check in asking else "given"

    async def _run(self, check: Check, trusted: Sequence[Check], state: CheckState) -> None:
        allowed = await self._authorize(check, state)
        if isinstance(allowed, Refused):
            await self._skip(check, allowed.message.removesuffix(DENIAL_ADVICE))
            return
        if (consent := await self._consent(check, trusted, state)) != "given":
            if consent == "refused":
                await self._skip(check, "No sandbox works here, and it was not allowed to run without one.")
            return
        check_id, checkpointer = allowed.call.id, self.tool_runner.checkpointer
        await self.tool_runner.buffers.save([checkpointer.root])
        # A check may be a formatter, and what it changes must be undone with the turn.
        saved = await execution.checkpoint_before(allowed, checkpointer)
        started = ev.CheckStarted(check_id, check.name, check.command)
        traced = checkpointer.trace_for(check_id, bool(allowed.context.sandbox_config)) is not None
        since_last = await (self._watched() if traced else self._compared(state.snapshot, saved))
        await self.journal.record(
            [Record(started, md.CheckStarted(saved=saved, changed=since_last if state.round else ()))]
        )
        async with self.validity.monitor(check) as doubts:
            ran, ran_meta, _ = await execution.execute(allowed, checkpointer)
        passed, command = ran.status == "ok", check.command.strip()
        output = ran.output.replace(TIMEOUT_ADVICE, "The check's `timeout` sets that.")
        failed_before = not passed and state.before.get(command) is False
        result = ev.CheckResult(check_id, check.name, command, passed, output, ran.duration_ms, failed_before)
        after = ran_meta.saved
        if traced:
            meanwhile = await self._watched(checkpointer.last_touched if after else set())
        else:
            meanwhile = await self._compared(saved.snapshot if saved else None, after)
        meta = md.CheckResult(
            saved=after,
            changed=(UNSEEN,) if allowed.may_write and not (saved and after) else meanwhile,
            doubt=clean(doubts[0]) if doubts and passed else None,
        )
        await self.journal.record([Record(result, meta)])

    async def _watched(self, own: Set[str] = frozenset()) -> tuple[str, ...]:
        """Lists the files that have changed since the last check began or ended, apart from its `own`."""
        if not (changed := await self.watched_changes() - own):
            return ()
        covered = await asyncio.to_thread(selection.covered, changed, self.tool_runner.checkpointer.root)
        return tuple(covered[: execution.MAX_NAMED])

    async def _compared(self, since: str | None, now: Saved | None) -> tuple[str, ...]:
        """Lists the files that the user or another session has changed since the snapshot `since`."""
        if not since or not now or not now.snapshot:
            return ()
        changed = set(await self.tool_runner.checkpointer.comparison.changed_between(since, now.snapshot))
        return tuple(sorted(changed - {path for path, _, _ in now.changes})[: execution.MAX_NAMED])

    async def _authorize(self, check: Check, state: CheckState) -> Allowed | Refused:
        """Passes a check through the gate, where only deny rules apply, and sets it to run in the sandbox."""
        mode, config = self.journal.state.mode, await self.tool_runner.call_config()
        if mode == "read-only":
            return Refused("denied", "The session is in read-only mode.")
        if config.policy.confined and config.policy.no_sandbox:
            return Refused("denied", "This session runs commands only in the sandbox.")
        allowed = await self.tool_runner.evaluate_for_user(_shell_call(check, config), config)
        if isinstance(allowed, Refused):
            return allowed
        command = await asyncio.to_thread(selection.build_script, check, state, config.policy.root)
        confined = mode != "full-access" and not config.policy.no_sandbox
        return replace(
            allowed,
            arguments=replace(allowed.arguments, command=command),
            context=replace(allowed.context, sandbox_config=config.sandbox_config if confined else None),
        )


def _shell_call(check: Check, config: CallConfig) -> OpenCall:
    check_id = new_id()
    arguments = {"command": check.command, "cwd": str(config.policy.root), "timeout": check.timeout}
    return OpenCall(check_id, Call(check_id, "shell", arguments))
