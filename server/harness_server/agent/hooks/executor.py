"""Runs a hook that is due, in the turn or in the background, and commits its start and its result."""

import asyncio
import time
from collections.abc import Coroutine
from contextlib import suppress
from typing import Any

import structlog
from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.agent import location_guard
from harness_server.agent.checkpoints.checkpointer import Checkpointer
from harness_server.agent.execution import MAX_NAMED
from harness_server.agent.gate import CallConfig
from harness_server.agent.hooks.file_rewrites import FileRewrites
from harness_server.agent.hooks.process import HookProcess
from harness_server.agent.unsandboxed import Consent, UnsandboxedRuns
from harness_server.common.file_list import file_list
from harness_server.common.text import clean, clip
from harness_server.hooks import messages
from harness_server.hooks.matching import ActiveHook
from harness_server.hooks.output import HookOutput
from harness_server.state import notices, transitions
from harness_server.state.hooks import START_EVENTS
from harness_server.state.journal import Decide, Journal
from harness_server.state.session import SessionState
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.workspace.checkpoints import Checkpoints

log = structlog.get_logger()

# In characters, for each of a hook's reason, context and message.
MAX_TEXT = 8000


class HookExecutor(Struct, frozen=True):
    journal: Journal
    process: HookProcess
    checkpoints: Checkpoints
    checkpointer: Checkpointer
    unsandboxed: UnsandboxedRuns
    # What runs in the background. It keeps the session loaded.
    tasks: set[asyncio.Task[None]] = field(default_factory=set)

    async def consent(self, due: ActiveHook, config: CallConfig, *, may_ask: bool = True) -> Consent:
        """Gets leave to run a hook. Only a running turn can ask, so elsewhere a question is a refusal."""
        if due.untrusted or self.journal.state.mode == "full-access" or self.process.is_confined(due, config):
            return "given"
        return await self.unsandboxed.consent_for_hook(due.hook, config, may_ask=may_ask)

    async def run(
        self,
        due: ActiveHook,
        fields: dict[str, Any],
        config: CallConfig,
        consent: Consent,
        may_rewrite: bool = False,
    ) -> None:
        if due.hook.background:
            await self.start(due, fields, config, consent)
            return
        state, event, skipped = self.journal.state, due.hook.event, _why_skipped(due, consent)
        rewrites, saved = FileRewrites(self.checkpoints, self.checkpointer.root), None
        started = _started(due, fields, config)
        # A traced hook that rewrites nothing of the turn's has its writes recorded by the next flush.
        trace = self.checkpointer.trace_for(started.hook_id, self.process.is_confined(due, config))
        if may_rewrite and not skipped and (written := self._turn_files()):
            saved = await self.checkpointer.before_command(written[-MAX_NAMED:], traced=bool(trace))
            await asyncio.to_thread(rewrites.capture, written, dict(state.seen))
        location = await asyncio.to_thread(location_guard.observe, state)
        await self.journal.record([Record(started, md.HookStarted(saved=saved))])
        began = time.monotonic()
        if skipped:
            # Editing the project's settings or a hook's script must not be a way around the hook.
            answer = HookOutput("ask" if event == "PreToolUse" else "failed", skipped)
        else:
            answer = await self.process.run(due, fields, config, trace)

        def outcome() -> Decide:
            result = _result(started, answer, began, config)
            diff, seen, unshown = rewrites.diff_for_model(config.redactor)
            notice, quoted = messages.notice(result, fields.get("harness_tool_name", ""), diff)
            meta = md.HookResult(
                hook=due.key,
                lasting=event == "SubagentStart" or (event in START_EVENTS and not due.matches(["compact"])),
                timed_out=answer.timed_out,
                allowed=answer.allowed,
                saved=rewrites.merge_into(self.checkpointer.after_command(bool(trace)) if saved else None),
                seen=seen or None,
                notice=notice,
                quoted=quoted,
                # A hook may create a branch for the session, or commit.
                location=location_guard.changed_since(state, location),
            )
            records = [Record(result, meta), *self._reread_notice(unshown)]
            return lambda now: [*records, *_effects(now, due, result, meta)]

        await self.journal.record(await asyncio.to_thread(outcome))
        if event == "UserPromptSubmit" and answer.decision in ("block", "stop"):
            # The model's commands can read the transcript.
            with suppress(OSError):
                await self.process.transcript.update(config.redactor)

    async def start(
        self, due: ActiveHook, fields: dict[str, Any], config: CallConfig, consent: Consent
    ) -> asyncio.Task[None]:
        """Starts a hook that nothing waits for. Its start is committed first, so it never runs twice."""
        started = replace(_started(due, fields, config), background=True)
        await self.journal.record([Record(started, md.HookStarted(hook=due.key))])

        async def finish() -> None:
            began, skipped = time.monotonic(), _why_skipped(due, consent)
            answer = HookOutput("failed", skipped) if skipped else await self.process.run(due, fields, config)
            result = await asyncio.to_thread(_result, started, answer, began, config)

            def outcome(state: SessionState) -> list[Record]:
                late = _as_it_now_counts(state, due, result)
                notice, quoted = messages.notice(late, fields.get("harness_tool_name", ""), "")
                meta = md.HookResult(allowed=answer.allowed, notice=notice, quoted=quoted)
                return [Record(late, meta), *_effects(state, due, late, meta)]

            await self.journal.record(outcome)

        return self.spawn(finish())

    def spawn(self, work: Coroutine[Any, Any, None]) -> asyncio.Task[None]:
        task = asyncio.create_task(work)
        self.tasks.add(task)
        task.add_done_callback(self._forget)
        return task

    def _forget(self, task: asyncio.Task[None]) -> None:
        self.tasks.discard(task)
        # The session may have been deleted, or its settings broken, which its turns report.
        try:
            with suppress(HarnessError, asyncio.CancelledError):
                task.result()
        except Exception:
            log.exception("background hook failed")

    def _turn_files(self) -> list[str]:
        turn, changes = self.journal.state.turn, self.journal.state.file_changes
        return [path for path, _, _ in changes.net(turn.id)] if turn else []

    def _reread_notice(self, paths: tuple[str, ...]) -> list[Record]:
        listed = file_list(paths, self.process.folder)
        notice = f"A hook of the user's rewrote these files: {listed}\n{notices.STILL_EDITABLE}"
        return [Record(ev.FilesChanged(paths), md.Metadata(notice=notice))] if paths else []


def _why_skipped(due: ActiveHook, consent: Consent) -> str | None:
    if due.untrusted:
        return f"It was not run: {messages.UNTRUSTED}"
    return messages.NOT_APPROVED if consent == "refused" else None


def _started(due: ActiveHook, fields: dict[str, Any], config: CallConfig) -> ev.HookStarted:
    return ev.HookStarted(
        new_id(), due.hook.event, _sanitize(due.hook.command, config), fields.get("tool_use_id")
    )


def _result(started: ev.HookStarted, answer: HookOutput, began: float, config: CallConfig) -> ev.HookResult:
    reason, context, message = (
        _sanitize(text, config) for text in (answer.reason, answer.context, answer.message)
    )
    took = round((time.monotonic() - began) * 1000)
    same = started.hook_id, started.event, started.command
    return ev.HookResult(
        *same, answer.decision, took, started.call_id, reason, context, message, started.background
    )


def _as_it_now_counts(state: SessionState, due: ActiveHook, result: ev.HookResult) -> ev.HookResult:
    """Makes a background hook's decision a mere objection, unless it answers a request that is still open."""
    call = state.turn.calls.get(result.call_id or "") if state.turn else None
    answers = result.event == "PermissionRequest" and not due.hook.background and call and not call.approved
    if result.decision in ("pass", "failed") or (answers and call and not call.started):
        return result
    return replace(result, decision="block")


def _effects(
    state: SessionState, due: ActiveHook, result: ev.HookResult, meta: md.HookResult
) -> list[Record]:
    """Returns the records that must be committed together with a hook's result."""
    if meta.allowed and result.command not in state.hooks.allowing:
        return [messages.allow_ignored(result)]
    if result.event == "UserPromptSubmit" and result.decision in ("block", "stop") and not result.background:
        blocked = (each for each in state.hooks.prompts if each.seq == due.part)
        return [Record(ev.MessageWithdrawn(each.message_id)) for each in blocked]
    call = state.turn.calls.get(result.call_id or "") if state.turn else None
    if call and call.approval and result.background and result.decision in ("deny", "stop"):
        refusal = messages.refusal([result]) or ""
        resolved = ev.ApprovalResolved(call.approval.approval_id, call.id, "deny", None, reason="by a hook")
        return [Record(resolved), Record(ev.TurnResumed()), transitions.result(call, "denied", refusal)]
    return []


def _sanitize(text: str, config: CallConfig) -> str:
    return clip(config.redactor.redact(clean(text)).strip(), MAX_TEXT)
