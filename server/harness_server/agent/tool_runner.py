"""Takes a reply's tool calls through the gate, and runs those that are allowed."""

import asyncio
from contextlib import suppress
from functools import partial
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Actor, CallStatus
from harness_server.agent import execution, location_guard, unsandboxed
from harness_server.agent.approval_request import request_approval
from harness_server.agent.checkpoints.checkpointer import Checkpointer
from harness_server.agent.editors.buffers import Buffers
from harness_server.agent.editors.calls import Use, next_use, save_for
from harness_server.agent.gate import (
    STALE,
    Allowed,
    CallConfig,
    GateDecision,
    HookPending,
    NeedsApproval,
    Refused,
    WithCallConfig,
    access_of,
    evaluate,
    visibility_filter,
)
from harness_server.agent.hooks.runner import HookRunner
from harness_server.agent.host_approver import HostApprover
from harness_server.agent.subagents.delegation import Delegations
from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.common.safe_files import remove_temp_files
from harness_server.common.text import clean
from harness_server.hooks.messages import refusal
from harness_server.memory import Memory
from harness_server.permissions.access import Edit, Edits, Outside, Read, Remember, SaveSkill
from harness_server.processes.jobs import ShellManager
from harness_server.providers.conversation import Call
from harness_server.state import transitions
from harness_server.state.journal import Journal
from harness_server.state.session import SessionState
from harness_server.state.turn import OpenCall, Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Plan
from harness_server.tools.tool import Context, WriteFiles
from harness_server.tools.toolbox import Toolbox
from harness_server.workspace.location import is_detached

MAX_PARALLEL_CALLS = 8
UNKNOWN = (
    "Outcome unknown: the daemon stopped while this call ran, and it was not run again. "
    "Check what it did before you repeat it."
)
CANCELLED = "Cancelled while it ran; it may have had some effect."
PLAN_FIRST = " Nothing can change until the user accepts a plan, which the plan tool proposes."


class ToolRunner(Struct, frozen=True):
    journal: Journal
    tools: Toolbox
    folder: Path
    shells: ShellManager
    checkpointer: Checkpointer
    with_call_config: WithCallConfig
    memory: Memory | None
    delegations: Delegations
    hooks: HookRunner
    unsandboxed: UnsandboxedRuns
    host_approver: HostApprover
    write_files: WriteFiles
    buffers: Buffers
    # Results that are finished but not yet committed. A cancel must not replace them.
    _finished: dict[str, Record] = field(default_factory=dict)

    async def run_next(self, turn: Turn) -> None:
        """Advances the turn's first open tool call: runs it or its hook, refuses it, or requests approval."""
        calls = list(turn.calls.values())
        first = calls[0]
        if first.child_id:
            await self.checkpointer.flush()
            await self.journal.record(await self.delegations.collect(turn))
            return
        if first.started:
            result = await asyncio.to_thread(self._interrupted_result, first, "unknown", UNKNOWN)
            await self._commit([first], [result])
            return
        unsaved = await self.save_buffers(calls[:MAX_PARALLEL_CALLS])
        config, decisions = await self.with_call_config(lambda now: (now, self._evaluate_next(calls, now)))
        if unsaved and not isinstance(decisions[0], Refused):
            decisions = [unsaved]
        if hooks_pending := [decision for decision in decisions if isinstance(decision, HookPending)]:
            await self.hooks.run_pre_tool_hooks(hooks_pending, config)
            return
        if isinstance(allowed := decisions[0], Allowed) and (
            reason := await execution.why_not_undoable(allowed, self.checkpointer)
        ):
            config = replace(config, not_undoable=reason)
            decisions = [await asyncio.to_thread(self._evaluate, first, config)]
        match decisions[0]:
            case Refused(status, message):
                message = config.redactor.redact(clean(message))
                if status == "denied" and self.journal.state.mode == "plan":
                    message += PLAN_FIRST
                await self.journal.record([transitions.result(first, status, message)])
            case NeedsApproval() as ask:
                if await self.hooks.run_permission_hooks(first, ask.access, config):
                    return
                await self.checkpointer.flush()
                request = partial(request_approval, call=first, ask=ask, config=config)
                # A `PermissionRequest` hook may have denied the call since the gate decided.
                await self.journal.record(
                    lambda state: [] if refusal(first.hook_results.values()) else request(state), sync=True
                )
            case Allowed():
                batch = [decision for decision in decisions if isinstance(decision, Allowed)]
                if batch[0].tool.run:
                    await self._run(batch, config)
                else:
                    await self.delegations.start(batch, config.policy.mode)

    async def call_config(self) -> CallConfig:
        return await self.with_call_config(lambda config: config)

    async def stop_children(self, by: Actor | None) -> None:
        """Cancels the turn's subagents. Call it before ending a turn early, to keep their results."""
        if (turn := self.journal.state.turn) and turn.delegated:
            self._finished.update(await self.delegations.cancel(turn, by))

    async def is_stale(self, call: OpenCall) -> bool:
        """Checks whether a call's target has changed since its approval preview was made."""
        await self.save_buffers([call])
        return await self.evaluate_as_approved(call) is STALE

    async def no_longer_asks(self, call: OpenCall) -> bool:
        """Checks whether the gate would now run a waiting call unasked, with the access that it wanted."""
        decision = await self.with_call_config(partial(self._evaluate, call))
        if isinstance(decision, HookPending) and not decision.needs_approval:
            decision = decision.allowed
        if not isinstance(decision, Allowed):
            return False
        sandbox = decision.context.sandbox_config
        if sandbox and sandbox.read_only and self.journal.state.effective_mode == "read-only":
            return False
        return not await execution.why_not_undoable(decision, self.checkpointer)

    async def evaluate_as_approved(self, call: OpenCall) -> GateDecision:
        call = replace(call, approved=True)
        return await self.with_call_config(lambda config: self._evaluate(call, replace(config, hooks=())))

    async def run_for_user(self, call_id: str, tool: str, arguments: dict[str, Any]) -> execution.CallResult:
        """Runs a tool call that the user made directly, and returns its result without committing it."""
        call = OpenCall(call_id, Call(call_id, tool, arguments))
        await self.save_buffers([call], Toolbox((tool,)))
        allowed = await self.evaluate_for_user(call, await self.call_config())
        if isinstance(allowed, Refused):
            refused = ev.ToolResult(call_id, tool, allowed.status, clean(allowed.message), 0)
            return execution.CallResult(refused, md.ToolResult())
        allowed = replace(allowed, context=replace(allowed.context, status_is_verdict=False))
        # Undoing a turn must not revert what the user's own command changed.
        result = await execution.execute(replace(allowed, may_write=False), self.checkpointer)
        return result._replace(meta=replace(result.meta, touched=execution.touched_paths(allowed)))

    async def runs_without_approval(self, call: OpenCall, config: CallConfig) -> bool:
        """Checks whether the mode and rules would let the model make this call without approval."""
        return isinstance(await self._evaluate_without_hooks(call, config), Allowed)

    async def evaluate_for_user(self, call: OpenCall, config: CallConfig) -> Allowed | Refused:
        """Passes a call that the user wrote through the gate, where only a deny rule can stop it."""
        denials = tuple(rule for rule in config.policy.rules if rule.action == "deny" and not rule.model_only)
        # A user's command is never sandboxed, and `CheckRunner` sandboxes a check itself.
        confined = config.policy.confined and call.request.tool != "shell"
        policy = replace(config.policy, mode="full-access", rules=denials, confined=confined)
        decision = await self._evaluate_without_hooks(call, replace(config, policy=policy))
        assert not isinstance(decision, HookPending)
        if isinstance(decision, NeedsApproval):
            return Refused("denied", f"Denied: {decision.verdict.reason}.")
        if isinstance(decision, Refused):
            return decision
        return replace(decision, context=replace(decision.context, status_is_verdict=True))

    async def _evaluate_without_hooks(self, call: OpenCall, config: CallConfig) -> GateDecision:
        tools = Toolbox((call.request.tool,))
        return await asyncio.to_thread(self._evaluate, call, replace(config, hooks=()), tools)

    def cancelled_result(self, call: OpenCall) -> Record:
        """Builds the result of a call that is still open when its turn ends early."""
        if not call.started:
            return transitions.result(call, "cancelled", "Cancelled before it ran.")
        return self._interrupted_result(call, "cancelled", CANCELLED)

    def uncommitted(self, state: SessionState) -> list[Record]:
        """Returns the results that are finished but not committed, up to the first unfinished call."""
        open_ids = state.turn.calls if state.turn else ()
        return [self._finished[call_id] for call_id in takewhile(self._finished.__contains__, open_ids)]

    def _interrupted_result(self, call: OpenCall, status: CallStatus, message: str) -> Record:
        if call.id in self._finished:
            return self._finished[call.id]
        if editing := self.journal.state.file_changes.editing:
            remove_temp_files(Path(editing[0]))
        if output := self.shells.partial_output(call.id):
            message += f"\nOutput so far:\n{clean(output)}"
        meta = md.ToolResult(saved=self.checkpointer.after_edit())
        return replace(transitions.result(call, status, message), meta=meta)

    def _evaluate_next(self, calls: list[OpenCall], config: CallConfig) -> list[GateDecision]:
        """Returns the gate's decisions on the first call and on those after it that can run in parallel."""
        decisions = [self._evaluate(calls[0], config)]
        group = _parallel_group(decisions[0])
        for call in calls[1:MAX_PARALLEL_CALLS] if group else ():
            if _parallel_group(decision := self._evaluate(call, config)) != group:
                break
            decisions.append(decision)
        return decisions

    async def save_buffers(self, calls: list[OpenCall], tools: Toolbox | None = None) -> Refused | None:
        """Has editors save what the next calls use, before the gate looks at the files."""

        def find(config: CallConfig) -> Use:
            accesses = (
                access_of(call, tools or self._tools_for(call), self._context(call, config)) for call in calls
            )
            # The gate meets the same fault, and reports it.
            with suppress(Exception):
                return next_use(accesses, config.policy)
            return Use()

        if not self.buffers.attached:
            return None
        return await save_for(await self.with_call_config(find), self.buffers, self.folder)

    def _evaluate(self, call: OpenCall, config: CallConfig, tools: Toolbox | None = None) -> GateDecision:
        context, tools = self._context(call, config), tools or self._tools_for(call)
        try:
            if call.edited:
                context = replace(context, edited=self.checkpointer.contents(call.edited))
            if call.unsandboxed:
                asking = msgspec.convert(call.request.arguments, unsandboxed.Arguments)
                tools = Toolbox((), [lambda _: self.unsandboxed.tool(asking, config)])
                config = replace(config, hooks=())
            return evaluate(call, tools, config, context)
        except Exception as error:
            return Refused("error", execution.unexpected_error(call, error))

    def _tools_for(self, call: OpenCall) -> Toolbox:
        if call.checkout:
            return Toolbox((), [lambda _: self.delegations.accept_changes_tool(call)])
        # The user asked for a review, so the model need not have been offered the tool.
        return Toolbox((call.request.tool,)) if call.review else self.tools

    def _context(self, call: OpenCall, config: CallConfig) -> Context:
        state = self.journal.state
        return Context(
            call_id=call.id,
            folder=self.folder,
            root=config.policy.root,
            seen=state.seen,
            own_versions=state.own_versions,
            write_files=self.write_files,
            may_show=visibility_filter(config.policy),
            shells=self.shells,
            env=config.env,
            emit=lambda text: self.journal.delta(call.id, "tool_output", clean(text)),
            log=self.journal,
            redactor=config.redactor,
            plan=state.plan_state.plan if state.plan_state.open else Plan(),
            planning=state.planning or call.planning,
            tiny_model=state.profile == "tiny",
            answer=call.answer,
            memory=self.memory,
            agents=config.agents,
            policy=config.policy,
            session_id=config.session_id,
            resource_limits=config.resource_limits,
            ask_host=partial(
                self.host_approver.ask,
                background=call.request.arguments.get("background") is True,
                expiry_minutes=config.expiry_minutes,
            ),
            current_policy=lambda: self.with_call_config(lambda current: current.policy),
        )

    async def _run(self, batch: list[Allowed], config: CallConfig) -> None:
        first = batch[0]
        saved = await execution.checkpoint_before(first, self.checkpointer)
        starts = [
            Record(
                ev.ToolStarted(each.call.id, each.tool.name),
                md.ToolStarted(
                    touched=execution.touched_paths(each), saved=saved, unsaved=each.may_write and not saved
                ),
                key=f"start {each.call.id}",
            )
            for each in batch
        ]
        # If the mode changed while the gate was deciding, nothing starts, and the next pass decides again.
        if not await self.journal.record(
            lambda state: starts if state.effective_mode == config.policy.mode else [],
            sync=first.may_write or first.call.approved or isinstance(first.access, Outside),
        ):
            return
        work = asyncio.gather(*map(self._execute, batch), return_exceptions=True)
        try:
            # A write cannot be stopped halfway, so a cancel waits for its result.
            writes = isinstance(first.access, Edit | Edits | Remember | SaveSkill)
            outcomes = await (asyncio.shield(work) if writes else work)
        except asyncio.CancelledError:
            await asyncio.wait([work])
            raise
        for error in filter(None, outcomes):
            raise error
        calls = [allowed.call for allowed in batch]
        await self._commit(calls, [self._finished[call.id] for call in calls])

    async def _execute(self, allowed: Allowed) -> None:
        event, meta, blobs = await execution.execute(allowed, self.checkpointer)
        self._finished[allowed.call.id] = Record(event, meta, blobs)
        # On a detached HEAD, any script that commits changes the location.
        here = self.journal.state.location
        if allowed.may_switch_branch or (allowed.may_write and here and is_detached(here.branch)):
            location = await asyncio.to_thread(location_guard.observe, self.journal.state)
            self._finished[allowed.call.id] = Record(event, replace(meta, location=location), blobs)

    async def _commit(self, calls: list[OpenCall], results: list[Record]) -> None:
        await self.journal.record(results)
        for call in calls:
            self._finished.pop(call.id, None)


def _parallel_group(decision: GateDecision) -> str | None:
    """Names the group of calls that a call may run in parallel with. Returns None if it must run alone."""
    if isinstance(decision, HookPending) and not decision.needs_approval:
        decision = decision.allowed
    if not isinstance(decision, Allowed):
        return None
    return "reads" if isinstance(decision.access, Read) else None if decision.tool.run else "subagents"
