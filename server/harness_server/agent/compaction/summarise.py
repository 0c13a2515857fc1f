"""Asks the model to summarise a conversation, in parts if it is too large for one request."""

from collections.abc import Awaitable, Callable, Sequence
from importlib.resources import files
from typing import Literal

import msgspec
from msgspec import Struct, field

from harness_protocol.values import Usage
from harness_server.agent.compaction.plan import shorten
from harness_server.agent.retry_wait import wait_unless
from harness_server.providers.conversation import (
    AssistantMessage,
    CallResult,
    ModelClient,
    Prompt,
    ProviderError,
    Retry,
    UserMessage,
)
from harness_server.state import transitions
from harness_server.state.history import Entry, estimate_tokens
from harness_server.state.journal import Journal

PROMPT = Prompt(files(__package__).joinpath("summary.txt").read_text("utf-8").strip(), ())
MAX_PARTS = 8
MAX_NOTES = 3000
SMALLEST_PART = 300
_BE_BRIEF = UserMessage("Write the notes now, in half as many words.")


class Summariser(Struct):
    journal: Journal
    model: ModelClient
    # The session's model when this began.
    chosen: str
    usage: Usage = field(default_factory=Usage)
    cost: float | None = 0.0

    async def notes(self, entries: Sequence[Entry], request_tokens: int, notes_tokens: int) -> str:
        """Has the model summarise a history, halving the request on overflow. Raises `ProviderError`."""
        while True:
            try:
                return await self._in_parts(entries, request_tokens, notes_tokens)
            except ProviderError as error:
                request_tokens //= 2
                too_small = request_tokens < estimate_tokens(PROMPT) + SMALLEST_PART
                if error.kind != "context_overflow" or too_small:
                    raise

    async def _in_parts(self, entries: Sequence[Entry], request_tokens: int, notes_tokens: int) -> str:
        room = max(request_tokens - estimate_tokens(PROMPT) - 100, SMALLEST_PART)
        notes_tokens = min(notes_tokens, MAX_NOTES, room // 3)
        notes = ""
        for part in _parts(entries, room - notes_tokens):
            so_far = f"<notes>\n{shorten(notes, notes_tokens, '[…]')}\n</notes>\n\n" if notes else ""
            ask = f"Summarise all of the above as notes, in at most {max(30, notes_tokens // 2)} words."
            message = UserMessage(f"{so_far}<conversation>\n{part}\n</conversation>\n\n{ask}")
            notes = await self._ask(message)
        return notes

    async def _ask(self, message: UserMessage) -> str:
        """Gets a whole summary. Half of one, or a refusal, must not take the conversation's place."""
        messages = [message]
        while True:
            reply = await self.model.reply(PROMPT, messages, {}, self)
            await self.charge(reply.usage, reply.cost)
            if not reply.shortfall and (notes := reply.message.text.strip()):
                return notes
            if not reply.shortfall:
                raise ProviderError("The model wrote no summary.", kind="incomplete_reply")
            if len(messages) > 1 or reply.shortfall.kind in ("refusal", "window"):
                raise reply.shortfall.error()
            messages = [message, _BE_BRIEF]

    def delta(self, kind: Literal["text", "thinking"], text: str) -> None:
        """Ignores streamed text, since clients are shown a summary only when it is complete."""

    async def charge(self, usage: Usage, cost: float | None) -> None:
        self.usage += usage
        self.cost = None if self.cost is None or cost is None else self.cost + cost

    async def retrying(self, retry: Retry) -> None:
        await self.journal.record([transitions.retrying(retry)])

    async def wait(self, sleep: Callable[[], Awaitable[None]]) -> None:
        """Stops only for another model, since no new message changes what is summarised."""
        await wait_unless(lambda state: state.model != self.chosen, self.journal, sleep)


def fallback_notes(entries: Sequence[Entry]) -> str:
    """Builds a summary without the model: the earlier notes, then one line for each reply and result."""
    lines = [_line(entry, 40) for entry in entries if entry.kind in ("reply", "result")]
    return "\n".join([*(entry.notes for entry in entries if entry.notes), *lines])


def _parts(entries: Sequence[Entry], room: int) -> list[str]:
    # Entries are cut shorter until they fit in few enough requests. Failing that, the middle is dropped.
    for cap in (room, 1000, 250, 60):
        parts: list[list[str]] = [[]]
        used = 0
        for entry in entries:
            line = shorten(_line(entry, room if entry.kind in ("user", "summary") else cap), room, "[…]")
            if parts[-1] and used + estimate_tokens(line) > room:
                parts.append([])
                used = 0
            parts[-1].append(line)
            used += estimate_tokens(line)
        if len(parts) <= (1 if cap > 1000 else MAX_PARTS):
            break
    if len(parts) > MAX_PARTS:
        parts[1 : 1 - MAX_PARTS] = []
    return ["\n".join(part) for part in parts]


def _line(entry: Entry, cap: int) -> str:
    message = entry.message
    if isinstance(message, AssistantMessage):
        lines = [f"Agent: {shorten(message.text, cap, '[…]')}"] if message.text.strip() else []
        for call in message.calls:
            arguments = shorten(msgspec.json.encode(call.arguments).decode(), cap, "[…]")
            lines.append(f"Agent calls {call.tool} {arguments}")
        return "\n".join(lines)
    if isinstance(message, CallResult):
        return f"{'Failed' if message.failed else 'Result'}: {shorten(message.output, cap, '[…]')}"
    speaker = {"user": "User", "summary": "Earlier"}.get(entry.kind, "Notice")
    return f"{speaker}: {shorten(message.text, cap, '[…]')}"
