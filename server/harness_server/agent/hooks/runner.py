"""Runs the user's hooks and commits their results, which the gate and the loop then act on."""

import asyncio
import shutil
import time
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.limits import MIB
from harness_server.agent import location_guard
from harness_server.agent.checkpoints.checkpointer import Checkpointer
from harness_server.agent.execution import MAX_NAMED
from harness_server.agent.gate import CallConfig, HookPending
from harness_server.agent.hooks.file_rewrites import FileRewrites
from harness_server.agent.unsandboxed import Consent, UnsandboxedRuns
from harness_server.common.file_list import file_list
from harness_server.common.text import clean, clip, decode
from harness_server.hooks import messages, output, payload
from harness_server.hooks.matching import ActiveHook, next_due, next_for_call
from harness_server.hooks.output import HookOutput
from harness_server.processes.piped import PipedRunner
from harness_server.processes.process import Program, Trace
from harness_server.processes.reaper import Reaper
from harness_server.state import notices
from harness_server.state.hooks import FinishedCall
from harness_server.state.journal import Journal
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import TOOLS, apply_patch, edit_file
from harness_server.tools.tool import ToolError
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
    # Every pass of the loop calls this, so it must do no I/O when no hooks are configured.
    active_hooks: Callable[[], Awaitable[Sequence[ActiveHook]]]
    call_config: Callable[[], Awaitable[CallConfig]]
    unsandboxed: UnsandboxedRuns

    async def run_pre_tool_hooks(self, waiting: Sequence[HookPending], config: CallConfig) -> None:
        """Runs each waiting call's next `PreToolUse` hook, in parallel."""
        consents: dict[ActiveHook, Consent] = {}
        for hook in dict.fromkeys(each.hook for each in waiting):
            consents[hook] = await self._consent(hook, config)
            if consents[hook] == "asked":
                return

        async def run(each: HookPending) -> None:
            allowed = each.allowed
            call = allowed.call.id, allowed.tool.name, allowed.call.request.arguments
            fields = await asyncio.to_thread(
                payload.call_payload, "PreToolUse", each.hook.part, *call, self.folder, allowed.access
            )
            await self._run(each.hook, fields, config, consents[each.hook])

        # `return_exceptions` makes gather wait until every hook's process has ended.
        for error in filter(None, await asyncio.gather(*map(run, waiting), return_exceptions=True)):
            raise error

    async def run_pending(self, turn: Turn) -> bool:
        """Runs the next hook that is due for the session's start or a finished call. False if none is."""
        if stop := turn.hooks.stopped_by:
            message = f"The turn was stopped by {messages.describe(stop)}. {stop.reason}".rstrip()
            raise HarnessError(message, kind="hook_stopped")
        hooks, starts = await self.active_hooks(), self.journal.state.session_start
        if not hooks or any(
            call.started or call.approved or call.unsandboxed for call in turn.calls.values()
        ):
            return False
        if starts.source and (hook := next_due(hooks, "SessionStart", [starts.source], starts.hook_results)):
            await self._run_or_ask(hook, {"source": starts.source})
            return True
        for each in turn.hooks.finished:
            result, event = each.result, _POST_EVENTS.get(each.result.status, "")
            hook = next_for_call(hooks, event, result.tool, each.arguments, turn.hooks.on(result.call_id))
            if hook and not _has_pending_edit(each, turn):
                call = result.call_id, result.tool, each.arguments
                fields = await asyncio.to_thread(payload.call_payload, event, hook.part, *call, self.folder)
                fields = payload.with_result(fields, result)
                await self._run_or_ask(hook, fields, may_rewrite=result.tool not in _READS)
                return True
        return False

    async def run_stop_hooks(self, turn: Turn) -> bool:
        """Runs the next `Stop` hook, or sends the model back if one blocked. False if the turn may end."""
        hook_results, state = turn.hooks.on(None), self.journal.state
        if hook := next_due(await self.active_hooks(), "Stop", (), hook_results):
            fields = {"stop_hook_active": turn.hooks.sent_back > 0, "last_assistant_message": turn.last_reply}
            await self._run_or_ask(hook, fields, may_rewrite=True)
            return True
        results = [each for each in hook_results.values() if each.event == "Stop"]
        objections = [each for each in results if each.decision == "block"]
        if not objections or any(each.decision == "stop" for each in results) or state.steering:
            return False
        return await self.journal.record([messages.send_back(objections, turn.hooks.sent_back)])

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
        skipped = messages.NOT_APPROVED if consent == "refused" else None
        if due.untrusted:
            skipped = f"It was not run: {messages.UNTRUSTED}"
        rewrites, saved = FileRewrites(self.checkpoints, self.checkpointer.root), None
        hook_id, command = new_id(), _sanitize(due.hook.command, config)
        # A traced hook that rewrites nothing of the turn's has its writes recorded by the next flush.
        trace = self.checkpointer.trace_for(hook_id, self._is_confined(due, config))
        if may_rewrite and not skipped and (written := self._turn_files()):
            saved = await self.checkpointer.before_command(written[-MAX_NAMED:], traced=bool(trace))
            await asyncio.to_thread(rewrites.capture, written, dict(state.seen))
        location = await asyncio.to_thread(location_guard.observe, state)
        started = ev.HookStarted(hook_id, event, command, call_id)
        await self.journal.record([Record(started, md.HookStarted(saved=saved))])
        began = time.monotonic()
        if skipped:
            # Editing the project's settings or a hook's script must not be a way around the hook.
            answer = HookOutput("ask" if event == "PreToolUse" else "failed", skipped)
        else:
            answer = await self._execute(due, hook_input, config, trace)
        took = round((time.monotonic() - began) * 1000)

        def outcome() -> list[Record]:
            texts = (_sanitize(text, config) for text in (answer.reason, answer.context, answer.message))
            result = ev.HookResult(hook_id, event, command, answer.decision, took, call_id, *texts)
            diff, seen, unshown = rewrites.diff_for_model(config.redactor)
            notice, quoted = messages.notice(result, fields.get("harness_tool_name", ""), diff)
            meta = md.HookResult(
                hook=due.key,
                lasting=event == "SessionStart" and not due.matches(["compact"]),
                saved=rewrites.merge_into(self.checkpointer.after_command(bool(trace)) if saved else None),
                seen=seen or None,
                notice=notice,
                quoted=quoted,
                # A hook may create a branch for the session, or commit.
                location=location_guard.changed_since(state, location),
            )
            return [Record(result, meta), *self._reread_notice(unshown)]

        await self.journal.record(await asyncio.to_thread(outcome))

    async def _execute(
        self, due: ActiveHook, hook_input: dict[str, Any], config: CallConfig, trace: Trace | None
    ) -> HookOutput:
        hook, root = due.hook, config.policy.root
        sandbox = config.sandbox_config if self._is_confined(due, config) else None
        piped = PipedRunner(self.reaper, self.temp, config.redactor, sandbox, config.resource_limits)
        argv = [shutil.which("bash") or "/bin/sh", "-c", "--", hook.command]
        program = Program(argv, root, {**config.env, "CLAUDE_PROJECT_DIR": str(root)}, trace=trace)
        try:
            ran = await piped.run(program, msgspec.json.encode(hook_input) + b"\n", hook.timeout, MAX_STDOUT)
        except OSError as error:
            return HookOutput("failed", f"It could not start: {error}.")
        if ran.exceeded:
            return HookOutput("failed", f"It was killed, because {ran.exceeded}.")
        if ran.status is None:
            return HookOutput("failed", f"It gave no answer within its `timeout` of {hook.timeout:g} s.")
        if ran.cut and ran.status == 0 and hook.event == "PreToolUse":
            return HookOutput("failed", f"It printed over {MAX_STDOUT // MIB} MiB.")
        stdout = decode(ran.stdout)
        answer = await asyncio.to_thread(output.interpret, hook_input, ran.status, stdout, ran.stderr)
        if sandbox and answer.decision == "failed":
            hint = "It ran in the sandbox. To run it outside, set `sandbox = false` on the hook."
            return HookOutput("failed", f"{answer.reason}\n{hint}")
        return answer

    def _turn_files(self) -> list[str]:
        turn, changes = self.journal.state.turn, self.journal.state.file_changes
        return [path for path, _, _ in changes.net(turn.id)] if turn else []

    def _reread_notice(self, paths: tuple[str, ...]) -> list[Record]:
        listed = file_list(paths, self.folder)
        notice = f"A hook of the user's rewrote these files: {listed}\n{notices.STILL_EDITABLE}"
        return [Record(ev.FilesChanged(paths), md.Metadata(notice=notice))] if paths else []


def _has_pending_edit(call: FinishedCall, turn: Turn) -> bool:
    """Checks for a later edit of the same file in the batch, which a formatter hook would break."""
    requests = (each.request for each in turn.calls.values())
    editors = edit_file.TOOL.name, apply_patch.TOOL.name
    later = [path for each in requests if each.tool in editors for path in _paths(each.tool, each.arguments)]
    return call.result.tool not in _READS and any(
        path in later for path in _paths(call.result.tool, call.arguments)
    )


def _paths(tool: str, arguments: dict[str, Any]) -> list[object]:
    if tool in TOOLS and (file_edits := TOOLS[tool].file_edits):
        with suppress(ToolError):
            return [edit.path for edit in file_edits(arguments)]
    return [path] if (path := arguments.get("path")) else []


def _sanitize(text: str, config: CallConfig) -> str:
    return clip(config.redactor.redact(clean(text)).strip(), MAX_TEXT)
