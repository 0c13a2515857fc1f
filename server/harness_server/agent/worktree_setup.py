"""Runs the user's set-up command in a new worktree, before the model's first request there."""

import asyncio
from collections.abc import Awaitable, Callable

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.agent import execution
from harness_server.agent.gate import DENIAL_ADVICE, Allowed, Refused
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import clean
from harness_server.providers.conversation import Call
from harness_server.settings.schema import WorktreeSettings
from harness_server.state.journal import Journal
from harness_server.state.turn import OpenCall
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import shell
from harness_server.tools.shell_aliases import MAX_SECONDS
from harness_server.workspace.worktrees import Worktree, format_conflicts

_MAX_SHOWN = 500


class WorktreeSetup(Struct, frozen=True):
    journal: Journal
    tool_runner: ToolRunner
    worktree: Worktree | None
    settings: Callable[[], Awaitable[WorktreeSettings]]

    async def run_if_due(self) -> bool:
        """Reports what a new worktree lacks and runs its set-up command. False if that is not due."""
        tree = self.worktree
        if not tree or self.journal.state.mode in ("read-only", "plan") or not tree.needs_setup:
            return False
        records = []
        if left_out := await asyncio.to_thread(tree.left_out):
            text = f"These were not copied into the worktree:{format_conflicts(left_out)}"
            records.append(_warning(f"{text}\nInstall what the task needs there."))
        if command := (await self.settings()).setup:
            records += await self._run(command)
        if records:
            await self.journal.record(records)
        await asyncio.to_thread(tree.finish_setup)
        return True

    async def _run(self, command: str) -> list[Record]:
        allowed = await self._authorize(command)
        if isinstance(allowed, Refused):
            return [_warning(f"`worktree.setup` was not run. {allowed.message.removesuffix(DENIAL_ADVICE)}")]
        # Undoing the turn must not take back the set-up.
        result, _, _ = await execution.execute(
            replace(allowed, may_write=False), self.tool_runner.checkpointer
        )
        output = result.output.replace(f" {shell.TIMEOUT_ADVICE}", "")
        ran = Record(ev.UserCommand(allowed.call.id, command, result.status, output, None, setup=True))
        failure = f"`worktree.setup` failed, so the worktree may not be ready:\n{output[-_MAX_SHOWN:]}"
        return [ran] if result.status == "ok" else [ran, Record(ev.Warned(failure))]

    async def _authorize(self, command: str) -> Allowed | Refused:
        """Passes the command through the gate, where only deny rules apply if it can run in the sandbox."""
        runner, config, call_id = self.tool_runner, await self.tool_runner.call_config(), new_id()
        arguments = {"command": command, "cwd": str(config.policy.root), "timeout": MAX_SECONDS}
        call = OpenCall(call_id, Call(call_id, shell.TOOL.name, arguments))
        confined = self.journal.state.mode != "full-access"
        if confined and config.policy.no_sandbox:
            # It runs the project's scripts, which a model may have written.
            if not await runner.runs_without_approval(call, config):
                return Refused("denied", "No sandbox works here, and no rule allows that command.")
            confined = False
        allowed = await runner.evaluate_for_user(call, config)
        if isinstance(allowed, Refused) or not confined:
            return allowed
        return replace(allowed, context=replace(allowed.context, sandbox_config=config.sandbox_config))


def _warning(message: str) -> Record:
    return Record(ev.Warned(clean(message)), md.Warned(notice=clean(message), setup=True))
