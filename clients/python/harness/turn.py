"""Follows one turn to its end, putting its approvals to a callback."""

import asyncio
import inspect
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any

from harness.rpc import RpcClient
from harness.stream import Update
from harness_protocol import events as ev
from harness_protocol import methods
from harness_protocol.errors import Conflict, HarnessError
from harness_protocol.notifications import Delta, Presence, Stalled
from harness_protocol.params import InSession, Resolve
from harness_protocol.values import Failure, Scope, Usage


@dataclass(frozen=True)
class Answer:
    """An answer to an approval. A denial's `reason` reaches the model, as does the `text` for a question."""

    allow: bool
    reason: str | None = None
    scope: Scope = "once"
    text: str | None = None


@dataclass
class Result:
    """How a turn ended, or why it waits."""

    session_id: str
    stop_reason: str = ""
    paused: bool = False
    # The model's last words.
    text: str = ""
    error: Failure | None = None
    # Why it paused, for a person.
    message: str | None = None
    approval: ev.ApprovalRequested | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0
    # "verified", "failed" or "unchecked". None if the turn changed no file, or has not ended.
    verdict: str | None = None
    # With a schema: the answer, parsed. It is None unless `stop_reason` is "done".
    data: Any = None
    # Why the verdict is not "verified", for a person.
    verdict_reason: str | None = None


Approve = Callable[[ev.ApprovalRequested], bool | Answer | Awaitable[bool | Answer]]
OnUpdate = Callable[[Update], object]


def unwrap_approval(update: Update) -> Update:
    """A child's approval is asked and answered as the session's own is."""
    return update.event if isinstance(update, ev.ChildApproval) else update


@dataclass
class TurnFollower:
    rpc: RpcClient
    resupply: Callable[[], Awaitable[None]]
    result: Result
    approve: Approve | None
    on_update: OnUpdate | None
    wait: bool
    # The latest seq known to exist. A pause before it may be over already, so it is not acted on until then.
    present: int
    # While set, turns are someone else's: ours is the one that takes this message.
    awaited: str | None = None
    _opening: list[ev.Event] = field(default_factory=list)
    _pause: ev.TurnPaused | None = None
    _asking: asyncio.Task[None] | None = None
    _failed: asyncio.Future[None] = field(default_factory=asyncio.Future)

    async def follow(self, updates: AsyncGenerator[Update]) -> Result:
        reading = asyncio.create_task(self._read(updates))
        try:
            await asyncio.wait([reading, self._failed], return_when=asyncio.FIRST_COMPLETED)
            (self._failed if self._failed.done() else reading).result()
        finally:
            reading.cancel()
            await asyncio.gather(reading, self._stop_asking(), return_exceptions=True)
        return self.result

    async def _read(self, updates: AsyncGenerator[Update]) -> None:
        async with aclosing(updates):
            async for update in updates:
                if isinstance(unwrap_approval(update), ev.ApprovalResolved):
                    await self._stop_asking()
                for ours in self._ours(update):
                    if self.on_update and inspect.isawaitable(outcome := self.on_update(ours)):
                        await outcome
                if isinstance(update, ev.BaseEvent):
                    self._note(update)
                    if (
                        isinstance(update, ev.Warned)
                        and update.kind == "restarted"
                        and update.seq > self.present
                    ):
                        # The turn goes on by itself, so its commands and checks need their variables now.
                        with suppress(HarnessError):
                            await self.resupply()
                    if self._pause and update.seq >= self.present:
                        await self._on_pause(self._pause, update.seq)
                if self.result.stop_reason:
                    return

    def _ours(self, update: Update) -> list[Update]:
        """Leaves out the turns that are ahead of ours, except for what they need from a person."""
        match update:
            case _ if not self.awaited:
                return [update]
            case ev.MessageDelivered() if update.message_id == self.awaited:
                self.awaited = None
                return [*self._opening, update]
            case ev.TurnStarted() | ev.TurnResumed():
                self._opening = [update]
            case ev.UserMessage() | ev.MessageWithdrawn():
                return [update] if update.message_id == self.awaited else []
            case ev.AssistantMessage() | ev.ToolResult() | ev.TurnEnded():
                self._opening = []
            case (
                Stalled()
                | ev.ApprovalRequested()
                | ev.ApprovalResolved()
                | ev.ChildApproval()
                | ev.TurnPaused()
            ):
                return [update]
            case Delta() | Presence():
                pass
            case _ if update.turn_id is None:
                return [update]
        return []

    def _note(self, event: ev.Event) -> None:
        result = self.result
        match event:
            case ev.AssistantMessage() | ev.Compacted() | ev.ToolResult() if event.usage and not self.awaited:
                result.text = event.text if isinstance(event, ev.AssistantMessage) else result.text
                result.usage += event.usage
                result.cost = None if result.cost is None or event.cost is None else result.cost + event.cost
            case ev.ApprovalRequested():
                result.approval = event
            case ev.ApprovalResolved():
                result.approval = None
            case ev.ChildApproval():
                self._note(event.event)
                # For whoever follows the turn, it waits for a person.
                self._pause = ev.TurnPaused("awaiting_human") if result.approval else None
            case ev.MessageWithdrawn() if event.message_id == self.awaited:
                result.stop_reason = "cancelled"
            case ev.TurnPaused():
                self._pause = event
            case ev.TurnResumed() | ev.CancelRequested() | ev.TurnEnded():
                self._pause = None
                if isinstance(event, ev.TurnEnded) and not self.awaited:
                    result.stop_reason, result.error = event.stop_reason, event.error
                    result.verdict, result.verdict_reason = event.verdict, event.verdict_reason
                    if event.answer is not None:
                        result.text, result.data = event.answer, json.loads(event.answer)

    async def _on_pause(self, pause: ev.TurnPaused, seq: int) -> None:
        result = self.result
        self.present = (await self.rpc.call(methods.SESSION_GET, InSession(result.session_id))).last_seq
        if self.present > seq:
            return
        self._pause = None
        if result.approval and self.approve:
            self._asking = asyncio.create_task(self._ask(self.approve, result.approval))
        elif pause.stop_reason != "awaiting_child" and not (self.wait and result.approval):
            result.stop_reason, result.paused, result.message = pause.stop_reason, True, pause.message

    async def _ask(self, approve: Approve, request: ev.ApprovalRequested) -> None:
        try:
            given = approve(request)
            answer = await given if inspect.isawaitable(given) else given
            if isinstance(answer, bool):
                answer = Answer(answer)
            # Anything else could be true by accident, as "no" is.
            if not isinstance(answer, Answer) or not isinstance(answer.allow, bool):
                raise TypeError(f"`approve` must return True, False or an Answer, not {answer!r}")
            params = Resolve(
                request.approval_id,
                "allow" if answer.allow else "deny",
                answer.scope,
                answer.reason,
                answer.text,
            )
            await self.resupply()
            # If someone else answered first, the stream says so.
            with suppress(Conflict):
                await self.rpc.call(methods.APPROVAL_RESOLVE, params)
        except Exception as error:
            self._failed.set_exception(error)

    async def _stop_asking(self) -> None:
        if asking := self._asking:
            self._asking = None
            asking.cancel()
            await asyncio.wait([asking])
