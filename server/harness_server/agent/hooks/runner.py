"""Picks the hooks that are due in a turn or a compaction, and acts on their results."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol.errors import HarnessError
from harness_server.agent.gate import CallConfig, HookPending
from harness_server.agent.hooks.executor import HookExecutor
from harness_server.agent.unsandboxed import Consent
from harness_server.hooks import messages, payload
from harness_server.hooks.matching import ActiveHook, next_due, next_for_call
from harness_server.permissions.access import Access
from harness_server.state.hooks import STOP_EVENTS, FinishedCall
from harness_server.state.journal import Journal
from harness_server.state.turn import OpenCall, Turn
from harness_server.tools.builtin import TOOLS, apply_patch, edit_file
from harness_server.tools.tool import ToolError

# How long an approval is held back for `PermissionRequest` hooks. A later denial settles the open request.
APPROVAL_DELAY_SECONDS = 3
_READS = {tool.name for tool in TOOLS.values() if tool.takes_path and tool.kind in ("read", "search")}
_POST_EVENTS = {"ok": "PostToolUse", "error": "PostToolUseFailure"}


class HookRunner(Struct, frozen=True):
    journal: Journal
    folder: Path
    executor: HookExecutor
    # Every pass of the loop calls this, so it must do no I/O when no hooks are configured.
    active_hooks: Callable[[], Awaitable[Sequence[ActiveHook]]]
    call_config: Callable[[], Awaitable[CallConfig]]

    async def run_pre_tool_hooks(self, waiting: Sequence[HookPending], config: CallConfig) -> None:
        """Runs each waiting call's next `PreToolUse` hook, in parallel."""
        consents: dict[ActiveHook, Consent] = {}
        for hook in dict.fromkeys(each.hook for each in waiting):
            consents[hook] = await self.executor.consent(hook, config)
            if consents[hook] == "asked":
                return

        async def run(each: HookPending) -> None:
            fields = await self._call_fields(each.hook, each.allowed.call, each.allowed.access)
            await self.executor.run(each.hook, fields, config, consents[each.hook])

        # `return_exceptions` makes gather wait until every hook's process has ended.
        for error in filter(None, await asyncio.gather(*map(run, waiting), return_exceptions=True)):
            raise error

    async def run_permission_hooks(self, call: OpenCall, access: Access, config: CallConfig) -> bool:
        """Starts the `PermissionRequest` hooks of a call that is about to ask. False if none is due."""
        event, tasks = "PermissionRequest", []
        if call.unsandboxed or all(each.hook.event != event for each in config.hooks):
            return False
        request, where = call.request, (self.folder, config.policy)
        inputs = config.hooks, event, request.tool, request.arguments, call.hook_results, where, access
        while hook := await asyncio.to_thread(next_for_call, *inputs):
            fields = await self._call_fields(hook, call, access)
            fields["permission_suggestions"] = []
            consent = await self.executor.consent(hook, config, may_ask=False)
            task = await self.executor.start(hook, fields, config, consent)
            tasks += [] if hook.hook.background else [task]
        if tasks:
            await asyncio.wait(tasks, timeout=APPROVAL_DELAY_SECONDS)
        return bool(tasks)

    async def run_pending(self, turn: Turn) -> bool:
        """Runs the next hook that is due for the start, a message or a finished call. False if none is."""
        self._raise_if_stopped(turn)
        hooks = await self.active_hooks()
        if not hooks or any(
            call.started or call.approved or call.unsandboxed for call in turn.calls.values()
        ):
            return False
        return (
            await self._run_start_hook(hooks)
            or await self._run_prompt_hook(hooks)
            or await self._run_post_tool_hook(hooks, turn)
        )

    async def run_stop_hooks(self, turn: Turn) -> bool:
        """Runs the next stop hook, or sends the model back if one blocked. False if the turn may end."""
        hook_results, state = turn.hooks.on(None), self.journal.state
        event = "SubagentStop" if state.parent_id else "Stop"
        if hook := next_due(await self.active_hooks(), event, payload.agent_types(state.role), hook_results):
            fields = {"stop_hook_active": turn.hooks.sent_back > 0, "last_assistant_message": turn.last_reply}
            await self._run(hook, fields, may_rewrite=True)
            return True
        results = [each for each in hook_results.values() if each.event in STOP_EVENTS]
        if any(each.decision == "stop" for each in results) or state.steering:
            return False
        if objections := [each for each in results if each.decision == "block"]:
            return await self.journal.record([messages.send_back(objections, turn.hooks.sent_back)])
        if late := turn.hooks.timed_out:
            message = f"The turn's work was not judged: {messages.describe(late)} needs a longer `timeout`."
            raise HarnessError(message, kind="hook_timeout")
        return False

    async def run_pre_compact_hook(self, reason: str) -> bool:
        """Runs the next hook that is due before a compaction. False if none is, and raises if one blocked."""
        results = self.journal.state.hooks.pre_compact
        if blocked := next((each for each in results.values() if each.decision in ("block", "stop")), None):
            message = f"A hook blocked the compaction. {blocked.reason}".rstrip()
            raise HarnessError(message, kind="hook_blocked")
        hooks, trigger = await self.active_hooks(), "manual" if reason == "request" else "auto"
        # The request for a summary would carry a message whose hooks were cancelled.
        if await self._run_prompt_hook(hooks, may_ask=False):
            return True
        if hook := next_due(hooks, "PreCompact", [trigger], results):
            await self._run(hook, {"trigger": trigger, "custom_instructions": ""}, may_ask=False)
        return hook is not None

    def _raise_if_stopped(self, turn: Turn) -> None:
        if stop := turn.hooks.stopped_by:
            message = f"The turn was stopped by {messages.describe(stop)}. {stop.reason}".rstrip()
            raise HarnessError(message, kind="hook_stopped")
        # A blocked message ends only a turn that has no other.
        if (block := turn.hooks.blocked_by) and not turn.hooks.messages and not self.journal.state.steering:
            message = f"A hook blocked the message, so it was not sent. {block.reason}".rstrip()
            raise HarnessError(message, kind="hook_blocked")

    async def _run_start_hook(self, hooks: Sequence[ActiveHook]) -> bool:
        state = self.journal.state
        source, done, hook = state.session_start.source, state.session_start.hook_results, None
        if source and not state.parent_id:
            if hook := next_due(hooks, "SessionStart", [source], done):
                await self._run(hook, {"source": source, "model": state.model})
        elif source == "startup" and (
            hook := next_due(hooks, "SubagentStart", payload.agent_types(state.role), done)
        ):
            await self._run(hook, {})
        return hook is not None

    async def _run_prompt_hook(self, hooks: Sequence[ActiveHook], may_ask: bool = True) -> bool:
        for prompt in self.journal.state.hooks.prompts:
            numbered = [replace(each, part=prompt.seq) for each in hooks]
            if hook := next_due(numbered, "UserPromptSubmit", (), prompt.hook_results):
                await self._run(hook, {"prompt": prompt.text}, may_ask=may_ask)
                return True
        return False

    async def _run_post_tool_hook(self, hooks: Sequence[ActiveHook], turn: Turn) -> bool:
        for each in turn.hooks.finished:
            result, event = each.result, _POST_EVENTS.get(each.result.status, "")
            inputs = hooks, event, result.tool, each.arguments, turn.hooks.on(result.call_id)
            if (hook := next_for_call(*inputs)) and hook.hook.when:
                where = self.folder, (await self.call_config()).policy
                hook = await asyncio.to_thread(next_for_call, *inputs, where)
            if hook and not _has_pending_edit(each, turn):
                call = result.call_id, result.tool, each.arguments
                fields = await asyncio.to_thread(payload.call_payload, event, hook.part, *call, self.folder)
                await self._run(
                    hook, payload.with_result(fields, result), may_rewrite=result.tool not in _READS
                )
                return True
        return False

    async def _call_fields(self, due: ActiveHook, call: OpenCall, access: Access) -> dict[str, Any]:
        inputs = call.id, call.request.tool, call.request.arguments, self.folder, access
        return await asyncio.to_thread(payload.call_payload, due.hook.event, due.part, *inputs)

    async def _run(
        self, due: ActiveHook, fields: dict[str, Any], may_rewrite: bool = False, may_ask: bool = True
    ) -> None:
        """Runs a hook, or first asks for leave to. The loop comes back to it after the answer."""
        config = await self.call_config()
        if (consent := await self.executor.consent(due, config, may_ask=may_ask)) != "asked":
            await self.executor.run(due, fields, config, consent, may_rewrite)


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
