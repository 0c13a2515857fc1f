"""Takes a batch of calls through the gate and runs them."""

import asyncio
import time
from itertools import takewhile
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field, structs
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Actor, CallStatus, ScopeOffer
from harness_server.agent import execution, location_guard, unsandboxed
from harness_server.agent.checkpointer import Checkpointer
from harness_server.agent.gate import (
    STALE,
    Ask,
    Cleared,
    Refused,
    Ruling,
    Terms,
    UnderTerms,
    Unheard,
    rule_on,
    shows,
)
from harness_server.agent.hooks.runner import Hooks
from harness_server.agent.subagents.delegation import Delegations
from harness_server.agent.unsandboxed import UnsandboxedRuns
from harness_server.common.safe_files import remove_drafts
from harness_server.common.text import clean
from harness_server.memory import Memory
from harness_server.permissions.access import Edit, Edits, Outside, Read, Remember, SaveSkill
from harness_server.processes.jobs import Shells
from harness_server.providers.conversation import Call
from harness_server.state import transitions
from harness_server.state.journal import Journal
from harness_server.state.session import State
from harness_server.state.turn import OpenCall, Turn
from harness_server.store.records import Plan, Private, Record, new_id, now
from harness_server.tools.tool import Context
from harness_server.tools.toolbox import Toolbox
from harness_server.workspace.location import is_detached

MAX_SIDE_BY_SIDE = 8
UNKNOWN = (
    "Outcome unknown: the daemon stopped while this call ran, and it was not run again. "
    "Check what it did before you repeat it."
)
CANCELLED = "Cancelled while it ran; it may have had some effect."


class Calls(Struct, frozen=True):
    journal: Journal
    tools: Toolbox
    folder: Path
    shells: Shells
    checkpointer: Checkpointer
    under_terms: UnderTerms
    memory: Memory | None
    delegations: Delegations
    hooks: Hooks
    unsandboxed: UnsandboxedRuns
    # Results that are known but not committed, which a cancel must not replace.
    _finished: dict[str, Record] = field(default_factory=dict)

    async def advance(self, turn: Turn) -> None:
        """Takes the first open call one move on: to its result, or to a person."""
        calls = list(turn.calls.values())
        first = calls[0]
        if first.child_id:
            await self.checkpointer.settle()
            await self.journal.record(await self.delegations.attend(turn))
            return
        if first.started:
            await self._commit([first], [await asyncio.to_thread(self._cut_short, first, "unknown", UNKNOWN)])
            return
        terms, rulings = await self.under_terms(lambda terms: (terms, self._rule_on_next(calls, terms)))
        if unheard := [ruling for ruling in rulings if isinstance(ruling, Unheard)]:
            await self.hooks.before(unheard, terms)
            return
        match rulings[0]:
            case Refused(status, message):
                await self.journal.record(
                    [transitions.result(first, status, terms.redactor.redact(clean(message)))]
                )
            case Ask() as ask:
                await self.checkpointer.settle()
                await self.journal.record(_request_approval(first, ask, terms), sync=True)
            case Cleared():
                batch = [ruling for ruling in rulings if isinstance(ruling, Cleared)]
                if batch[0].tool.run:
                    await self._run(batch, terms)
                else:
                    await self.delegations.start(batch, terms.policy.mode)

    async def terms(self) -> Terms:
        return await self.under_terms(lambda terms: terms)

    async def stop_children(self, by: Actor | None) -> None:
        """Call it before a turn is ended early, so that `close` has their results."""
        if (turn := self.journal.state.turn) and turn.delegated:
            self._finished.update(await self.delegations.cancel(turn, by))

    async def is_stale(self, call: OpenCall) -> bool:
        """Whether the call's target differs from the one in its preview."""
        return await self.if_allowed(call) is STALE

    async def if_allowed(self, call: OpenCall) -> Ruling:
        allowed = replace(call, allowed=True)
        return await self.under_terms(lambda terms: self._rule_on(allowed, replace(terms, hooks=())))

    async def for_user(self, call_id: str, tool: str, arguments: dict[str, Any]) -> Record:
        """Runs a call that the user made themselves. It records nothing."""
        call = OpenCall(call_id, Call(call_id, tool, arguments))
        cleared = await self.clear_for_user(call, await self.terms())
        if isinstance(cleared, Refused):
            return transitions.result(call, cleared.status, clean(cleared.message))
        # What the user's own command changes is not the turn's to undo.
        record = await execution.execute(replace(cleared, may_write=False), self.checkpointer)
        return replace(record, private=structs.replace(record.private, touched=execution.touched(cleared)))

    async def runs_unasked(self, call: OpenCall, terms: Terms) -> bool:
        """Whether the mode and the rules would let the model make this call without a question."""
        tools = Toolbox((call.request.tool,))
        return isinstance(
            await asyncio.to_thread(self._rule_on, call, replace(terms, hooks=()), tools), Cleared
        )

    async def clear_for_user(self, call: OpenCall, terms: Terms) -> Cleared | Refused:
        """Only a deny rule stops a call that the user wrote."""
        denials = tuple(rule for rule in terms.policy.rules if rule.action == "deny")
        # A user's command is never confined, and the verifier confines a check itself.
        confined = terms.policy.confined and call.request.tool != "shell"
        policy = replace(terms.policy, mode="full-access", rules=denials, confined=confined)
        terms = replace(terms, policy=policy, hooks=())
        ruling = await asyncio.to_thread(self._rule_on, call, terms, Toolbox((call.request.tool,)))
        assert not isinstance(ruling, Unheard)
        return Refused("denied", f"Denied: {ruling.verdict.reason}.") if isinstance(ruling, Ask) else ruling

    def close(self, call: OpenCall) -> Record:
        """The result of a call whose turn ends early."""
        if not call.started:
            return transitions.result(call, "cancelled", "Cancelled before it ran.")
        return self._cut_short(call, "cancelled", CANCELLED)

    def uncommitted(self, state: State) -> list[Record]:
        """The results that are known for the first open calls."""
        open_ids = state.turn.calls if state.turn else ()
        return [self._finished[call_id] for call_id in takewhile(self._finished.__contains__, open_ids)]

    def _cut_short(self, call: OpenCall, status: CallStatus, message: str) -> Record:
        if call.id in self._finished:
            return self._finished[call.id]
        if editing := self.journal.state.ledger.editing:
            remove_drafts(Path(editing[0]))
        if output := self.shells.partial_output(call.id):
            message += f"\nOutput so far:\n{clean(output)}"
        return replace(
            transitions.result(call, status, message), private=Private(saved=self.checkpointer.after_edit())
        )

    def _rule_on_next(self, calls: list[OpenCall], terms: Terms) -> list[Ruling]:
        """The first call's ruling, and those of the neighbours that can run beside it."""
        rulings = [self._rule_on(calls[0], terms)]
        company = _company(rulings[0])
        for call in calls[1:MAX_SIDE_BY_SIDE] if company else ():
            if _company(ruling := self._rule_on(call, terms)) != company:
                break
            rulings.append(ruling)
        return rulings

    def _rule_on(self, call: OpenCall, terms: Terms, tools: Toolbox | None = None) -> Ruling:
        state = self.journal.state
        context = Context(
            call_id=call.id,
            folder=self.folder,
            root=terms.policy.root,
            seen=state.seen,
            may_show=shows(terms.policy),
            shells=self.shells,
            env=terms.env,
            emit=lambda text: self.journal.delta(call.id, "tool_output", clean(text)),
            past=self.journal,
            redactor=terms.redactor,
            plan=state.planner.plan if state.planner.open else Plan(),
            planning=bool(state.turn and state.turn.planning),
            answer=call.answer,
            memory=self.memory,
            agents=terms.agents,
            policy=terms.policy,
            session_id=terms.session_id,
        )
        if call.checkout:
            tools = Toolbox((), [lambda _: self.delegations.acceptance(call)])
        try:
            if call.unsandboxed:
                asking = msgspec.convert(call.request.arguments, unsandboxed.Arguments)
                tools, terms = (
                    Toolbox((), [lambda _: self.unsandboxed.tool(asking, terms)]),
                    replace(terms, hooks=()),
                )
            return rule_on(call, tools or self.tools, terms, context)
        except Exception as error:
            return Refused("error", execution.unexpected(call, error))

    async def _run(self, batch: list[Cleared], terms: Terms) -> None:
        first = batch[0]
        saved = await execution.save(first, self.checkpointer)
        starts = [
            Record(
                ev.ToolStarted(each.call.id, each.tool.name),
                Private(touched=execution.touched(each), saved=saved, unsaved=each.may_write and not saved),
                once=f"start {each.call.id}",
            )
            for each in batch
        ]
        # If the mode changed while the gate was deciding, nothing starts and it decides again.
        if not await self.journal.record(
            lambda state: starts if state.mode_in_force == terms.policy.mode else [],
            sync=first.may_write or isinstance(first.access, Outside),
        ):
            return
        activity = saved and self.checkpointer.announce(saved)
        work = asyncio.gather(*map(self._execute, batch), return_exceptions=True)
        try:
            # A write cannot be stopped halfway, so a cancel waits to learn how it went.
            writes = isinstance(first.access, Edit | Edits | Remember | SaveSkill)
            outcomes = await (asyncio.shield(work) if writes else work)
        except asyncio.CancelledError:
            await asyncio.wait([work])
            raise
        finally:
            if activity:
                activity.ended = time.time()
        for error in filter(None, outcomes):
            raise error
        calls = [cleared.call for cleared in batch]
        await self._commit(calls, [self._finished[call.id] for call in calls])

    async def _execute(self, cleared: Cleared) -> None:
        self._finished[cleared.call.id] = result = await execution.execute(cleared, self.checkpointer)
        # With no branch, any script that commits moves HEAD.
        here = self.journal.state.location
        if cleared.may_switch_branch or (cleared.may_write and here and is_detached(here.branch)):
            location = await asyncio.to_thread(location_guard.observe, self.journal.state)
            self._finished[cleared.call.id] = replace(
                result, private=replace(result.private, location=location)
            )

    async def _commit(self, calls: list[OpenCall], results: list[Record]) -> None:
        await self.journal.record(results)
        for call in calls:
            self._finished.pop(call.id, None)


def _company(ruling: Ruling) -> str | None:
    """Which calls it can run beside."""
    if isinstance(ruling, Unheard) and ruling.free:
        ruling = ruling.cleared
    if not isinstance(ruling, Cleared):
        return None
    return "reads" if isinstance(ruling.access, Read) else None if ruling.tool.run else "children"


def _request_approval(call: OpenCall, ask: Ask, terms: Terms) -> list[Record]:
    grants = tuple(map(clean, ask.verdict.grants))
    lasting = [ScopeOffer(scope, ", ".join(grants)) for scope in ("session", "project") if grants]
    request = ev.ApprovalRequested(
        new_id(),
        call.id,
        call.request.tool,
        clean(ask.verdict.reason),
        ask.preview,
        (ScopeOffer("once", None), *lasting),
        sandboxed=ask.verdict.sandboxed if ask.preview.kind == "command" else None,
        expires=now(terms.expiry_minutes * 60) if terms.expiry_minutes else None,
        choices=ask.choices,
    )
    return [
        Record(request, Private(fingerprint=ask.fingerprint, grants=grants)),
        transitions.pause("awaiting_human"),
    ]
