"""Follows one turn to its end, passing its approval requests to a callback."""

import asyncio
import inspect
import json
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing, suppress
from dataclasses import dataclass, field
from typing import Any, Literal

from harness.rpc import RpcClient
from harness.stream import Update
from harness_protocol import events as ev
from harness_protocol import methods
from harness_protocol.errors import Conflict, HarnessError
from harness_protocol.jobs import JobsChanged
from harness_protocol.notifications import Delta, Presence, Stalled
from harness_protocol.params import InSession, Resolve
from harness_protocol.values import Failure, Mode, Scope, Usage


@dataclass(frozen=True)
class Answer:
    """An answer to an approval. A denial's `reason` and a question's `text` are sent to the model."""

    allow: bool
    reason: str | None = None
    scope: Scope = "once"
    text: str | None = None
    # For a plan: one of the request's `modes`, to carry it out in.
    mode: Mode | None = None
    # For an edit: by the preview's path, the whole text to write in place of the proposed one.
    edited: dict[str, str] | None = None


@dataclass
class Result:
    """The outcome of a turn: how it ended or why it paused, with its text, usage and cost."""

    session_id: str
    stop_reason: str = ""
    paused: bool = False
    # The model's last reply.
    text: str = ""
    error: Failure | None = None
    # Why the turn paused, as text to show a user.
    message: str | None = None
    approval: ev.ApprovalRequested | None = None
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0
    # "verified", "failed" or "unchecked". None if the turn changed no file, or has not ended.
    verdict: str | None = None
    # The parsed answer, if a schema was given and `stop_reason` is "done".
    data: Any = None
    # Why the verdict is not "verified", as text to show a user.
    verdict_reason: str | None = None
    # The findings, if the message was `/review` and the review finished.
    review: ev.Reviewed | None = None


Approve = Callable[[ev.ApprovalRequested], bool | Answer | Awaitable[bool | Answer]]
OnUpdate = Callable[[Update], object]


def unwrap_approval(update: Update) -> Update:
    """Unwraps a subagent's relayed approval event, so that it is handled like the session's own."""
    return update.event if isinstance(update, ev.ChildApproval) else update


@dataclass
class TurnFollower:
    rpc: RpcClient
    resend_config: Callable[[], Awaitable[None]]
    result: Result
    approve: Approve | None
    on_update: OnUpdate | None
    wait: bool
    # The latest seq known to exist. An earlier pause may be over, so none is handled until this is reached.
    last_seq: int = 0
    # The id of our message while it is queued. Until it is delivered, the running turn is someone else's.
    queued_message_id: str | None = None
    # The text of cut replies, which the next reply continues.
    _cut_text: str = ""
    _turn_start: list[ev.Event] = field(default_factory=list)
    # A pause that only a resume ends.
    _pause: ev.TurnPaused | None = None
    # The open approvals, oldest first, and the one that `approve` has been given.
    _open: dict[str, ev.ApprovalRequested] = field(default_factory=dict)
    _asking: str | None = None
    _approval_task: asyncio.Task[None] | None = None
    # Those that the turn is waiting for. It works on while a background job asks.
    _blocking: set[str] = field(default_factory=set)
    _failed: asyncio.Future[None] = field(default_factory=asyncio.Future)

    async def follow(self, updates: AsyncGenerator[Update], seq: int, queued: str | None = None) -> Result:
        self.last_seq, self.queued_message_id = seq, queued
        reading = asyncio.create_task(self._read(updates))
        try:
            await asyncio.wait([reading, self._failed], return_when=asyncio.FIRST_COMPLETED)
            (self._failed if self._failed.done() else reading).result()
        finally:
            reading.cancel()
            await asyncio.gather(reading, self._cancel_approval_task(), return_exceptions=True)
        return self.result

    async def _read(self, updates: AsyncGenerator[Update]) -> None:
        async with aclosing(updates):
            async for update in updates:
                answer = unwrap_approval(update)
                if isinstance(answer, ev.ApprovalResolved) and answer.approval_id == self._asking:
                    await self._cancel_approval_task()
                for each in self._own_updates(update):
                    if self.on_update and inspect.isawaitable(outcome := self.on_update(each)):
                        await outcome
                if isinstance(update, ev.BaseEvent):
                    self._apply(update)
                    if (
                        isinstance(update, ev.Warned)
                        and update.kind == "restarted"
                        and update.seq > self.last_seq
                    ):
                        # The turn resumes by itself, so its commands and checks need their variables now.
                        with suppress(HarnessError):
                            await self.resend_config()
                    if self._needs_attention and update.seq >= self.last_seq:
                        await self._on_wait(update.seq)
                if self.result.stop_reason:
                    return

    def _own_updates(self, update: Update) -> list[Update]:
        """Filters out the updates of turns that are ahead of ours, except approvals and pauses."""
        match update:
            case _ if not self.queued_message_id:
                return [update]
            case ev.MessageDelivered() if update.message_id == self.queued_message_id:
                self.queued_message_id = None
                return [*self._turn_start, update]
            case ev.TurnStarted() | ev.TurnResumed():
                self._turn_start = [update]
            case ev.UserMessage() | ev.MessageWithdrawn():
                return [update] if update.message_id == self.queued_message_id else []
            case ev.AssistantMessage() | ev.ToolResult() | ev.TurnEnded():
                self._turn_start = []
            case (
                Stalled()
                | ev.ApprovalRequested()
                | ev.ApprovalResolved()
                | ev.ChildApproval()
                | ev.TurnPaused()
            ):
                return [update]
            case Delta() | Presence() | JobsChanged():
                pass
            case _ if update.turn_id is None:
                return [update]
        return []

    def _track_approvals(self, event: ev.Event) -> None:
        match unwrap_approval(event):
            case ev.ApprovalRequested() as request:
                self._open[request.approval_id] = request
                if request.running != "job":
                    self._blocking.add(request.approval_id)
            case ev.ApprovalResolved() as answer:
                self._open.pop(answer.approval_id, None)
                self._blocking.discard(answer.approval_id)
            # A process that a finished command left behind holds nothing up.
            case ev.ToolResult(call_id=ended) | ev.CheckResult(check_id=ended):
                self._blocking -= {key for key, each in self._open.items() if each.call_id == ended}
            case ev.TurnStarted() | ev.TurnEnded():
                self._blocking.clear()
        self.result.approval = next((each for key, each in self._open.items() if key in self._blocking), None)

    def _apply(self, event: ev.Event) -> None:
        result = self.result
        self._track_approvals(event)
        match event:
            case ev.AssistantMessage() | ev.Compacted() | ev.ToolResult() | ev.Warned() if (
                event.usage and not self.queued_message_id
            ):
                if isinstance(event, ev.AssistantMessage):
                    text = self._cut_text + event.text
                    result.text, self._cut_text = text or result.text, text if event.incomplete else ""
                result.usage += event.usage
                result.cost = None if result.cost is None or event.cost is None else result.cost + event.cost
            case ev.MessageWithdrawn() if event.message_id == self.queued_message_id:
                result.stop_reason = "cancelled"
            case ev.MessageDelivered():
                self._cut_text = ""
            case ev.Reviewed() if not self.queued_message_id:
                result.text, result.review = event.text, event
            case ev.TurnPaused():
                self._pause = None if event.stop_reason in ("awaiting_human", "awaiting_child") else event
            case ev.TurnResumed() | ev.CancelRequested() | ev.TurnEnded():
                self._pause = None
                if isinstance(event, ev.TurnEnded) and not self.queued_message_id:
                    result.stop_reason, result.error = event.stop_reason, event.error
                    result.verdict, result.verdict_reason = event.verdict, event.verdict_reason
                    if event.answer is not None:
                        result.text, result.data = event.answer, json.loads(event.answer)

    @property
    def _needs_attention(self) -> bool:
        """Whether there is an approval to pass to the callback, or a wait to report to the caller."""
        if self.result.stop_reason:
            return False
        if self.approve:
            return bool(self._pause or (self._open and not self._asking))
        return bool(self._pause or (self.result.approval and not self.wait))

    async def _on_wait(self, seq: int) -> None:
        result = self.result
        self.last_seq = (await self.rpc.call(methods.SESSION_GET, InSession(result.session_id))).last_seq
        if self.last_seq > seq:
            return
        if pause := self._pause:
            result.stop_reason, result.paused, result.message = pause.stop_reason, True, pause.message
        elif self.approve:
            request = result.approval or next(iter(self._open.values()))
            self._asking = request.approval_id
            self._approval_task = asyncio.create_task(self._ask(self.approve, request))
        else:
            # To the caller, the approval of a subagent or a running command is a pause of this turn too.
            result.stop_reason, result.paused = "awaiting_human", True

    async def _ask(self, approve: Approve, request: ev.ApprovalRequested) -> None:
        try:
            given = approve(request)
            answer = await given if inspect.isawaitable(given) else given
            if isinstance(answer, bool):
                answer = Answer(answer)
            # Other values could be truthy by accident, as "no" is.
            if not isinstance(answer, Answer) or not isinstance(answer.allow, bool):
                raise TypeError(f"`approve` must return True, False or an Answer, not {answer!r}")
            decision: Literal["allow", "deny"] = "allow" if answer.allow else "deny"
            params = Resolve(
                request.approval_id,
                decision,
                answer.scope,
                answer.reason,
                answer.text,
                answer.mode,
                answer.edited,
            )
            await self.resend_config()
            # A Conflict means that another client answered first, which the stream reports.
            with suppress(Conflict):
                await self.rpc.call(methods.APPROVAL_RESOLVE, params)
        except Exception as error:
            self._failed.set_exception(error)

    async def _cancel_approval_task(self) -> None:
        if asking := self._approval_task:
            self._approval_task = self._asking = None
            asking.cancel()
            await asyncio.wait([asking])
