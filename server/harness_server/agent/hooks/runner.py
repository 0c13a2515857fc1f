"""Runs the user's hooks, one to a move. The gate and the loop then act on what the log says of them."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable, Sequence
from functools import partial
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.limits import MIB
from harness_server.agent import location_guard
from harness_server.agent.checkpointer import Checkpointer
from harness_server.agent.gate import CallConfig, HookPending
from harness_server.agent.hooks.file_rewrites import FileRewrites
from harness_server.agent.unsandboxed import Consent, UnsandboxedRuns
from harness_server.common.file_list import file_list
from harness_server.common.text import clean, clip, decode
from harness_server.hooks import messages, output, payload
from harness_server.hooks.matching import ActiveHook, next_due
from harness_server.hooks.output import HookOutput
from harness_server.processes.piped import PipedRunner
from harness_server.processes.process import Program
from harness_server.processes.reaper import Reaper
from harness_server.state.hooks import FinishedCall
from harness_server.state.journal import Journal
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import TOOLS, edit_file
from harness_server.workspace.checkpoints import Checkpoints

MAX_STDOUT = MIB
# In characters, for each of a hook's reason, context and message.
MAX_TEXT = 8000
_READS = {tool.name for tool in TOOLS.values() if tool.takes_path and tool.kind in ("read", "search")}
_POST_EVENTS = {"ok": "PostToolUse", "error": "PostToolUseFailure"}


class HookRunner(Struct, frozen=True):
    session_id: str
    journal: Journal
    folder: Path
    temp: Path
    reaper: Reaper
    checkpoints: Checkpoints
    checkpointer: Checkpointer
    # Every move calls this, so with no hooks set it must do no I/O.
    active_hooks: Callable[[], Awaitable[Sequence[ActiveHook]]]
    call_config: Callable[[], Awaitable[CallConfig]]
    unsandboxed: UnsandboxedRuns

    async def run_pre_tool_hooks(self, waiting: Sequence[HookPending], config: CallConfig) -> None:
        """Runs the next hook of each call, side by side as the calls will be."""

        consents: dict[ActiveHook, Consent] = {}
        for hook in dict.fromkeys(each.hook for each in waiting):
            consents[hook] = await self._consent(hook, config)
            if consents[hook] == "asked":
                return

        async def hear(each: HookPending) -> None:
            allowed = each.allowed
            call = allowed.call.id, allowed.tool.name, allowed.call.request.arguments
            fields = await asyncio.to_thread(payload.call_payload, *call, self.folder, allowed.access)
            await self._run(each.hook, fields, config, consents[each.hook])

        # Unlike a bare gather, this waits until all have ended their processes.
        for error in filter(None, await asyncio.gather(*map(hear, waiting), return_exceptions=True)):
            raise error

    async def run_pending(self, turn: Turn) -> bool:
        """Runs one hook for the session's start or for a call that has ended. False if none is due."""
        if stop := turn.hooks.stopped_by:
            message = f"The turn was stopped by {messages.describe(stop)}. {stop.reason}".rstrip()
            raise HarnessError(message, kind="hook_stopped")
        hooks, starts = await self.active_hooks(), self.journal.state.session_start
        if not hooks or any(call.started or call.allowed or call.unsandboxed for call in turn.calls.values()):
            return False
        if starts.source and (hook := next_due(hooks, "SessionStart", [starts.source], starts.hook_results)):
            await self._run_or_ask(hook, {"source": starts.source})
            return True
        for each in turn.hooks.finished:
            result, event = each.result, _POST_EVENTS.get(each.result.status, "")
            hook = next_due(hooks, event, payload.names_of(result.tool), turn.hooks.on(result.call_id))
            if hook and not _has_pending_edit(each, turn):
                fields = await asyncio.to_thread(self._about, each)
                await self._run_or_ask(hook, fields, may_rewrite=result.tool not in _READS)
                return True
        return False

    async def run_stop_hooks(self, turn: Turn) -> bool:
        """Makes one move for the hooks at a turn's end. False if they let it end."""
        hook_results, state = turn.hooks.on(None), self.journal.state
        if hook := next_due(await self.active_hooks(), "Stop", (), hook_results):
            fields = {"stop_hook_active": turn.hooks.sent_back > 0, "last_assistant_message": turn.last_reply}
            await self._run_or_ask(hook, fields, may_rewrite=True)
            return True
        decisions = [each for each in hook_results.values() if each.event == "Stop"]
        objections = [each for each in decisions if each.decision == "block"]
        if not objections or any(each.decision == "stop" for each in decisions) or state.steering:
            return False
        return await self.journal.record([messages.send_back(objections, turn.hooks.sent_back)])

    def _about(self, call: FinishedCall) -> dict[str, Any]:
        fields = payload.call_payload(call.result.call_id, call.result.tool, call.arguments, self.folder)
        return payload.with_result(fields, call.result)

    def _is_confined(self, due: ActiveHook, config: CallConfig) -> bool:
        return due.sandboxed and self.journal.state.mode != "full-access" and not config.policy.no_sandbox

    async def _consent(self, due: ActiveHook, config: CallConfig) -> Consent:
        if due.untrusted or self.journal.state.mode == "full-access" or self._is_confined(due, config):
            return "given"
        return await self.unsandboxed.consent_for_hook(due.hook, config)

    async def _run_or_ask(self, due: ActiveHook, fields: dict[str, Any], may_rewrite: bool = False) -> None:
        config = await self.call_config()
        if (consent := await self._consent(due, config)) != "asked":
            await self._run(due, fields, config, consent, may_rewrite)

    async def _run(
        self,
        due: ActiveHook,
        fields: dict[str, Any],
        config: CallConfig,
        consent: Consent,
        may_rewrite: bool = False,
    ) -> None:
        state, event, call_id = self.journal.state, due.hook.event, fields.get("tool_use_id")
        hook_input = (
            payload.session_payload(self.session_id, event, self.folder, state.effective_mode) | fields
        )
        withheld = (
            messages.UNTRUSTED if due.untrusted else messages.NOT_APPROVED if consent == "refused" else None
        )
        rewrites, saved = FileRewrites(self.checkpoints, self.checkpointer.root), None
        if written := self._turn_files() if may_rewrite and not withheld else None:
            saved = await self.checkpointer.before_command((), ())
            await asyncio.to_thread(rewrites.capture, written, dict(state.seen))
        location = await asyncio.to_thread(location_guard.observe, state)
        started = ev.HookStarted(new_id(), event, _sanitize(due.hook.command, config), call_id)
        await self.journal.record([Record(started, md.HookStarted(saved=saved))])
        activity, began = saved and self.checkpointer.register_call(saved), time.monotonic()
        try:
            # An edit to the project's settings or to a hook's script must not be a way round its guards.
            unrun = withheld and HookOutput("ask" if event == "PreToolUse" else "failed", withheld)
            answer = unrun or await self._execute(due, hook_input, config)
        finally:
            if activity:
                activity.ended = time.time()
        took = round((time.monotonic() - began) * 1000)

        def outcome() -> list[Record]:
            texts = (_sanitize(text, config) for text in (answer.reason, answer.context, answer.message))
            reason, context, message = texts
            result = ev.HookResult(
                started.hook_id,
                event,
                started.command,
                answer.decision,
                took,
                call_id,
                reason,
                context,
                message,
            )
            diff, seen, unshown = rewrites.diff_for_model(config.redactor)
            notice, quoted = messages.notice(result, fields.get("harness_tool_name", ""), diff)
            meta = md.HookResult(
                hook=due.key,
                lasting=event == "SessionStart" and not due.matches(["compact"]),
                saved=rewrites.merge_into(self.checkpointer.after_command() if saved else None),
                seen=seen or None,
                notice=notice,
                quoted=quoted,
                # A hook may start a branch for the session, or commit.
                location=location_guard.changed_since(state, location),
            )
            return [Record(result, meta), *self._to_read_again(unshown)]

        await self.journal.record(await asyncio.to_thread(outcome))

    async def _execute(self, due: ActiveHook, hook_input: dict[str, Any], config: CallConfig) -> HookOutput:
        hook, policy = due.hook, config.policy
        confined = self._is_confined(due, config)
        piped = PipedRunner(
            self.reaper, self.temp, config.redactor, config.sandbox_config if confined else None
        )
        argv = [shutil.which("bash") or "/bin/sh", "-c", "--", hook.command]
        program = Program(argv, policy.root, {**config.env, "CLAUDE_PROJECT_DIR": str(policy.root)})
        try:
            ran = await piped.run(program, msgspec.json.encode(hook_input) + b"\n", hook.timeout, MAX_STDOUT)
        except OSError as error:
            return HookOutput("failed", f"It could not start: {error}.")
        if ran.status is None:
            return HookOutput("failed", f"It gave no answer within its `timeout` of {hook.timeout:g} s.")
        if ran.cut and ran.status == 0 and hook.event == "PreToolUse":
            return HookOutput("failed", f"It printed over {MAX_STDOUT // MIB} MiB.")
        read = partial(output.interpret, hook_input, ran.status, decode(ran.stdout), ran.stderr)
        answer = await asyncio.to_thread(read)
        if confined and answer.decision == "failed":
            hint = "It ran in the sandbox; `sandbox = false` in its settings lets it out."
            return HookOutput("failed", f"{answer.reason}\n{hint}")
        return answer

    def _turn_files(self) -> list[str]:
        state = self.journal.state
        latest = state.file_changes.turns[-1:]
        return [
            path for each in latest if state.turn and each.turn_id == state.turn.id for path in each.files
        ]

    def _to_read_again(self, paths: tuple[str, ...]) -> list[Record]:
        notice = (
            f"A hook of the user's rewrote these files, so read them again: {file_list(paths, self.folder)}"
        )
        return [Record(ev.FilesChanged(paths), md.Metadata(notice=notice))] if paths else []


def _has_pending_edit(call: FinishedCall, turn: Turn) -> bool:
    """The batch's other edits of a file were written against its text before any formatting."""
    later = (each.request for each in turn.calls.values() if each.request.tool == edit_file.TOOL.name)
    path = call.arguments.get("path")
    return call.result.tool not in _READS and any(
        path and each.arguments.get("path") == path for each in later
    )


def _sanitize(text: str, config: CallConfig) -> str:
    return clip(config.redactor.redact(clean(text)).strip(), MAX_TEXT)
