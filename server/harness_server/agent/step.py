"""One step: a model request, from its first delta to its commit."""

import time
from collections.abc import Awaitable, Callable
from typing import Literal

from harness_protocol import events as ev
from harness_protocol.values import Limits
from harness_server.agent.journal import Journal
from harness_server.agent.state import Turn
from harness_server.providers.conversation import Prompt, Reply
from harness_server.providers.pool import Model
from harness_server.store.records import Private, Record, new_id
from harness_server.text import clip


class Steps:
    def __init__(self, journal: Journal, prompt: Prompt, open_model: Callable[[], Awaitable[Model]]) -> None:
        self._journal = journal
        self._prompt = prompt
        self._open_model = open_model
        self._images: dict[str, bytes] = {}
        self._warned_of_price: tuple[str, str] | None = None

    async def take(self, turn: Turn, limits: Limits) -> None:
        state, model = self._journal.state, await self._open_model()
        for blob_id in state.image_ids - self._images.keys():
            self._images[blob_id] = await self._journal.blob(blob_id)
        stream, began = _Stream(self._journal), time.monotonic()
        try:
            reply = await model.reply(self._prompt, state.history, self._images, stream)
        except BaseException:
            stream.discard()
            raise
        records = _records(reply, stream.item_id, model.name, time.monotonic() - began)
        if limits.cost and reply.cost is None and self._warned_of_price != (turn.id, model.name):
            self._warned_of_price = turn.id, model.name
            message = f"The cost limit cannot hold: {model.name} has no known price. Set `prices` for it."
            records.append(Record(ev.Warned(message)))
        await self._journal.record(records)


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
        Record(event, Private(native=native, more=reply.more)),
        *(
            Record(
                ev.ToolCall(new_id(), clip(call.tool, 256), call.arguments),
                Private(wire_id=call.wire_id, fault=call.fault),
            )
            for call in message.calls
        ),
        *(Record(ev.Warned(warning)) for warning in reply.warnings),
    ]
