"""One step: a model request, from its first delta to its commit."""

import time
from collections.abc import Awaitable, Callable
from functools import partial
from typing import Literal

from harness_protocol import events as ev
from harness_server.agent.compaction.compactor import context_overflow_error
from harness_server.agent.context.updates import ContextUpdater
from harness_server.agent.context.window import ContextUsage
from harness_server.common.text import clip
from harness_server.mcp import proxy_tool
from harness_server.providers.conversation import Call, ModelClient, Prompt, ProviderError, Reply
from harness_server.state import transitions
from harness_server.state.history import estimate_tokens
from harness_server.state.journal import Journal
from harness_server.state.turn import Turn
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id
from harness_server.tools.builtin import TOOLS

# Each pass after an overflow takes about half of what is left.
MAX_PASSES = 4
UPDATE_TOKENS_AFTER_OVERFLOW = 6000


class ModelStep:
    def __init__(
        self,
        journal: Journal,
        prompt: Prompt,
        context_updater: ContextUpdater,
        open_model: Callable[[], Awaitable[ModelClient]],
    ) -> None:
        self._journal = journal
        self._prompt = prompt
        self._prompt_tokens = estimate_tokens(prompt)
        self._context_updater = context_updater
        self._open_model = open_model
        self._images: dict[str, bytes] = {}

    def context_usage(self, model: ModelClient | None) -> ContextUsage:
        window, output = (model.window, model.max_output_tokens) if model else (None, None)
        return ContextUsage.read(self._journal.state.history, self._prompt_tokens, window, output)

    async def run(self, turn: Turn) -> None:
        """Makes one request, or starts the compaction that has to come first."""
        model = await self._open_model()
        if not await self._send_updates(turn, self.context_usage(model)):
            await self._journal.record([Record(ev.CompactionStarted("full"))])
            return
        try:
            records = await self._request(model)
        except ProviderError as error:
            if error.kind != "context_overflow":
                raise
            if self._journal.state.history.passes >= MAX_PASSES:
                raise context_overflow_error(
                    self._journal.state, self._prompt, self.context_usage(model)
                ) from error
            records = [Record(ev.CompactionStarted("overflow"))]
        await self._journal.record(records)

    async def _send_updates(self, turn: Turn, usage: ContextUsage) -> bool:
        """Adds the updates to the history, unless the two together need a compaction."""
        state, room = self._journal.state, usage.room
        if state.history.passes and not usage.fits():
            if state.history.passes > 1:
                raise context_overflow_error(state, self._prompt, usage)
            return False
        # Straight after a compaction, the updates must make do with what is free.
        share = usage.free if state.history.passes else room and room // 2
        if state.history.overflows:
            # The window is smaller than was thought, or not known, and the updates may be what overflowed it.
            share = min(
                UPDATE_TOKENS_AFTER_OVERFLOW >> state.history.overflows,
                UPDATE_TOKENS_AFTER_OVERFLOW if share is None else share,
            )
        updates = await self._context_updater.pending_updates(turn.id, share)
        if not state.history.passes and not usage.fits(updates.tokens):
            return False
        if updates.records:
            await self._journal.record(partial(transitions.drop_repeated_warnings, records=updates.records))
        self._context_updater.mark_sent(updates)
        return True

    async def _request(self, model: ModelClient) -> list[Record]:
        history = self._journal.state.history
        if self._images.keys() != history.image_ids:
            self._images = {
                key: self._images.get(key) or await self._journal.blob(key) for key in history.image_ids
            }
        stream, began = _Stream(self._journal), time.monotonic()
        try:
            reply = await model.reply(self._prompt, history.messages, self._images, stream)
        except BaseException:
            stream.discard()
            raise
        return _records(reply, stream.item_id, model.name, time.monotonic() - began)


class _Stream:
    def __init__(self, journal: Journal) -> None:
        self._journal = journal
        self._begun = False
        self.item_id = new_id()

    def delta(self, kind: Literal["text", "thinking"], text: str) -> None:
        self._begun = True
        self._journal.delta(self.item_id, kind, text)

    async def retrying(self, message: str, seconds: float) -> None:
        self.discard()
        await self._journal.record([Record(ev.Warned(message, round(seconds * 1000)))])

    def discard(self) -> None:
        if self._begun:
            self._journal.delta(self.item_id, "discard", "")
            self.item_id, self._begun = new_id(), False


def _records(reply: Reply, item_id: str, model: str, seconds: float) -> list[Record]:
    message = reply.message
    event = ev.AssistantMessage(
        item_id, model, message.text, reply.cost, round(seconds * 1000), reply.usage, reply.thinking
    )
    native = (message.native.origin, message.native.blocks) if message.native else None
    return [
        Record(event, md.AssistantMessage(native=native, more=reply.more)),
        *map(_call, message.calls),
        *(Record(ev.Warned(warning)) for warning in reply.warnings),
    ]


def _call(made: Call) -> Record:
    call = proxy_tool.unwrap_call(made)
    meta = md.ToolCall(
        wire_id=call.wire_id, fault=call.fault, wrapper=None if call is made else made.arguments
    )
    display = TOOLS[call.tool].display(call.arguments) if call.tool in TOOLS else None
    return Record(ev.ToolCall(new_id(), clip(call.tool, 256), call.arguments, display=display), meta)
