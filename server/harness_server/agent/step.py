"""Makes one model request: sends pending context, streams the reply, and commits it."""

import asyncio
import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.values import Usage
from harness_server.agent import aliases, patch_in_shell, shortfalls, text_calls
from harness_server.agent.context.updates import ContextUpdater
from harness_server.agent.context.window import ContextUsage
from harness_server.agent.recovery import rewrite
from harness_server.agent.retry_wait import OutdatedError, wait_unless
from harness_server.common.text import clean, clip
from harness_server.mcp import proxy_tool
from harness_server.providers.conversation import (
    AssistantMessage,
    Call,
    ModelClient,
    Prompt,
    ProviderError,
    Reply,
    Retry,
    UserMessage,
)
from harness_server.state import transitions
from harness_server.state.history import estimate_tokens
from harness_server.state.journal import Journal, keep_if_cancelled
from harness_server.state.session import SessionState
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import TOOLS

# The most compactions in a row. Each one after an overflow removes about half of what is left.
MAX_PASSES = 4
UPDATE_TOKENS_AFTER_OVERFLOW = 6000


class ModelStep(Struct):
    _journal: Journal
    _prompt: Prompt
    _context_updater: ContextUpdater
    _open_model: Callable[[], Awaitable[ModelClient]]
    _prompt_tokens: int = 0
    _images: dict[str, bytes] = field(default_factory=dict)

    def __post_init__(self) -> None:
        self._prompt_tokens = estimate_tokens(self._prompt)

    def context_usage(self, model: ModelClient | None) -> ContextUsage:
        return ContextUsage.read(self._journal.state.history, self._prompt_tokens, model)

    async def run(self, turn: Turn) -> None:
        """Makes one model request, or starts a compaction if the conversation does not fit the window."""
        model = await self._open_model()
        if not await self._send_updates(turn, self.context_usage(model)):
            await self._journal.record([Record(ev.CompactionStarted("full"))])
            return
        try:
            follow_up = await self._request(model, turn)
        except OutdatedError:
            return
        except ProviderError as error:
            if error.kind != "context_overflow":
                raise
            if (history := self._journal.state.history).passes >= MAX_PASSES:
                raise self.context_usage(model).overflow_error(history, self._prompt) from error
            await self._journal.record([Record(ev.CompactionStarted("overflow"))])
        else:
            if follow_up.error:
                raise follow_up.error

    async def _send_updates(self, turn: Turn, usage: ContextUsage) -> bool:
        """Adds pending context updates to the history. Returns False if a compaction must come first."""
        history = self._journal.state.history
        if history.passes and not usage.fits():
            if history.passes > 1:
                raise usage.overflow_error(history, self._prompt)
            return False
        # Straight after a compaction, the updates must fit in the space that is free.
        share = usage.free if history.passes else usage.room and usage.room // 2
        if history.overflows:
            # The window is unknown or smaller than configured, and the updates may be what overflowed it.
            cap = UPDATE_TOKENS_AFTER_OVERFLOW >> history.overflows
            share = cap if share is None else min(share, cap)
        updates = await self._context_updater.pending_updates(turn.id, share)
        if not history.passes and not usage.fits(updates.tokens):
            return False
        if updates.records:
            await self._journal.record(partial(transitions.drop_repeated_warnings, records=updates.records))
        self._context_updater.mark_sent(updates)
        return True

    async def _request(self, model: ModelClient, turn: Turn) -> shortfalls.FollowUp:
        """Requests a reply and commits it, with what must follow if it is no answer."""
        history = self._journal.state.history
        if self._images.keys() != history.image_ids:
            self._images = {
                key: self._images.get(key) or await self._journal.blob(key) for key in history.image_ids
            }
        stream = _Stream(self._journal, self._prompt, model, _user_choices(self._journal.state))
        due = turn.stalls.rewrite
        prompt, messages = (
            (Prompt("", ()), [UserMessage(due[1])]) if due else (self._prompt, history.messages)
        )
        try:
            reply = await model.reply(prompt, messages, self._images, stream)
        except BaseException as error:
            if isinstance(error, asyncio.CancelledError) and not due:
                await stream.keep()
            stream.discard()
            raise
        if due:
            stream.discard()
            reply = rewrite.as_call(reply, due[0])
        elif reply.shortfall and reply.shortfall.kind == "malformed":
            stream.discard()
        elif calls := self._calls_in_text(reply, turn):
            stream.discard()
            # The provider's own blocks hold the text, which would be sent back beside the calls.
            reply = replace(reply, message=AssistantMessage("", calls))
        follow_up = shortfalls.follow_up(reply, turn)
        await self._journal.record([*stream.records(reply, follow_up.incomplete), *follow_up.records])
        return follow_up

    def _calls_in_text(self, reply: Reply, turn: Turn) -> tuple[Call, ...]:
        # A recorded reply is replayed as it was taken then.
        if reply.message.calls or reply.shortfall or reply.more or self._journal.state.replies is not None:
            return ()
        # A reply that continues a cut one is judged with it.
        text = turn.cut_text + reply.message.text
        return text_calls.recover(text, self._prompt.tools, expects_json=bool(turn.schema))


def _user_choices(state: SessionState) -> object:
    return state.model, state.effort, [message.message_id for message in state.steering]


class _Stream(Struct):
    """Forwards a reply's deltas to clients, and withdraws them if the request fails or is retried."""

    _journal: Journal
    _prompt: Prompt
    _model: ModelClient
    _choices: object
    _began: float = field(default_factory=time.monotonic)
    _parts: list[tuple[str, str]] = field(default_factory=list)
    item_id: str = field(default_factory=new_id)

    def delta(self, kind: Literal["text", "thinking"], text: str) -> None:
        self._parts.append((kind, text))
        self._journal.delta(self.item_id, kind, text)

    async def charge(self, usage: Usage, cost: float | None) -> None:
        self.discard()
        await self._journal.record(
            self.records(Reply(AssistantMessage(""), "", usage, cost), incomplete=True)
        )
        self.item_id, self._began = new_id(), time.monotonic()

    async def retrying(self, retry: Retry) -> None:
        self.discard()
        await self._journal.record([transitions.retrying(retry)])

    async def wait(self, sleep: Callable[[], Awaitable[None]]) -> None:
        await wait_unless(lambda state: _user_choices(state) != self._choices, self._journal, sleep)

    def discard(self) -> None:
        if self._parts:
            self._journal.delta(self.item_id, "discard", "")
            self.item_id, self._parts = new_id(), []

    async def keep(self) -> None:
        """Commits the text so far, if a user has cancelled the turn."""
        text, thinking = (
            clean("".join(part for kind, part in self._parts if kind == wanted))
            for wanted in ("text", "thinking")
        )
        # Providers refuse a reply with no text. Thinking that is cut has no signature, so is only shown.
        if not text.strip():
            return
        reply = Reply(AssistantMessage(text), thinking, Usage(estimated=True), 0.0)
        if await keep_if_cancelled(self._journal, self.records(reply, incomplete=True)):
            self._parts = []

    def records(self, reply: Reply, incomplete: bool) -> list[Record]:
        message, took = reply.message, round((time.monotonic() - self._began) * 1000)
        event = ev.AssistantMessage(
            self.item_id,
            self._model.name,
            message.text,
            reply.cost,
            took,
            reply.usage,
            reply.thinking,
            incomplete,
            self._model.profile,
        )
        native = (message.native.origin, message.native.blocks) if message.native else None
        return [
            Record(event, md.AssistantMessage(native=native, more=reply.more)),
            *(_call(call, self._prompt) for call in message.calls),
            *(Record(ev.Warned(warning)) for warning in (*reply.warnings, *self._outgrown())),
        ]

    def _outgrown(self) -> list[str]:
        """Warns when a larger model takes over a session whose tools were chosen for a tiny one."""
        was_tiny = self._journal.state.profile == "tiny" and self._model.profile != "tiny"
        if not was_tiny or any(tool.name == "edit_file" for tool in self._prompt.tools):
            return []
        return ["This session keeps a tiny model's prompt and three tools. A new session gets the rest."]


def _call(made: Call, prompt: Prompt) -> Record:
    call = proxy_tool.unwrap_call(made)
    wrapper = None if call is made else made.arguments
    offered = [tool.name for tool in prompt.tools]
    call = patch_in_shell.unwrap_call(aliases.normalize(call, offered), offered)
    written = None if wrapper or call == made else (made.tool, made.arguments)
    meta = md.ToolCall(wire_id=call.wire_id, fault=call.fault, wrapper=wrapper, written=written)
    display = TOOLS[call.tool].display(call.arguments) if call.tool in TOOLS else None
    return Record(ev.ToolCall(new_id(), clip(call.tool, 256), call.arguments, display=display), meta)
