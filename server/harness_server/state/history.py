"""The conversation that the model is sent, and its size in tokens."""

from collections.abc import Iterable
from typing import Literal

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness_server.providers.conversation import AssistantMessage, Call, Message, UserMessage
from harness_server.providers.outcome import BYTES_PER_TOKEN, TOKENS_PER_PICTURE

# The tokens that a provider's format adds around each message or call.
ENVELOPE_TOKENS = 20

Kind = Literal["user", "notice", "instructions", "reply", "result", "summary"]


class Entry(Struct, frozen=True, omit_defaults=True):
    """One message of the history, and its event's seq. Compactions store entries, so the format is fixed."""

    kind: Kind
    seq: int
    message: Message
    # For a summary: the user's messages by seq, and the model's notes. The next compaction builds on both.
    words: tuple[tuple[int, str], ...] = ()
    notes: str = ""
    # For a user's message: how many characters the daemon has put before it. A compaction drops them.
    preamble: int = 0

    def without_preamble(self) -> "Entry":
        return replace(_with_text(self, _text(self)[self.preamble :]), preamble=0) if self.preamble else self


def estimate_tokens(value: object) -> int:
    """Estimates a value's tokens from its size as JSON, counting extra for text that is not ASCII."""
    data = msgspec.json.encode(value)
    extra = 0 if data.isascii() else len(data) - len(data.decode())
    return -(-(len(data) + extra) // BYTES_PER_TOKEN)


def message_tokens(message: Message) -> int:
    if isinstance(message, AssistantMessage):
        return ENVELOPE_TOKENS + estimate_tokens(message.text) + sum(map(_call_tokens, message.calls))
    text = message.text if isinstance(message, UserMessage) else message.output
    return ENVELOPE_TOKENS + estimate_tokens(text) + TOKENS_PER_PICTURE * len(message.images)


def total_tokens(entries: Iterable[Entry]) -> int:
    return sum(message_tokens(entry.message) for entry in entries)


def _call_tokens(call: Call) -> int:
    # Two of the providers' formats send the arguments as JSON inside a JSON string.
    return ENVELOPE_TOKENS + estimate_tokens([call.tool, msgspec.json.encode(call.arguments).decode()])


class History(Struct):
    # The opening instructions, which are prepended to the first entry's text.
    opening: str = ""
    entries: list[Entry] = field(default_factory=list)
    image_ids: set[str] = field(default_factory=set)
    tokens: int = 0
    # The provider's token count for the last request, and the estimate in `tokens` at that time.
    measured: tuple[int, int] | None = None
    # The number of compactions since the last reply, result or user message, and how many an overflow forced.
    passes: int = 0
    overflows: int = 0

    @property
    def messages(self) -> list[Message]:
        return [entry.message for entry in self.entries]

    def without_opening(self) -> list[Entry]:
        if not self.entries or not self.opening:
            return list(self.entries)
        first = self.entries[0]
        return [_with_text(first, _text(first).removeprefix(f"{self.opening}\n\n")), *self.entries[1:]]

    def append(self, entry: Entry) -> None:
        if self.opening and not self.entries:
            entry = _with_text(entry, f"{self.opening}\n\n{_text(entry)}")
        self.entries.append(entry)
        self.tokens += message_tokens(entry.message)
        if not isinstance(entry.message, AssistantMessage):
            self.image_ids.update(image.blob_id for image in entry.message.images)
        if entry.kind in ("user", "reply", "result"):
            self.passes = self.overflows = 0

    def add_preamble(self, text: str) -> bool:
        """Puts text before the user's latest message. Returns False if the model has replied to that.

        It shares their message, because some chat templates refuse two user messages in a row.
        """
        index = len(self.entries) - 1
        while index >= 0 and self.entries[index].kind in ("notice", "instructions"):
            index -= 1
        if index < 0 or (old := self.entries[index]).kind != "user":
            return False
        at = old.preamble + (len(self.opening) + 2 if self.opening and not index else 0)
        new = _with_text(old, f"{_text(old)[:at]}{text}\n\n{_text(old)[at:]}")
        self.entries[index] = replace(new, preamble=old.preamble + len(text) + 2)
        self.tokens += message_tokens(new.message) - message_tokens(old.message)
        return True

    def add_call(self, call: Call) -> None:
        last = self.entries[-1]
        assert isinstance(last.message, AssistantMessage), "a reply and its calls are committed together"
        self.entries[-1] = replace(last, message=replace(last.message, calls=(*last.message.calls, call)))
        self.tokens += _call_tokens(call)

    def compacted(self, opening: str, entries: Iterable[Entry]) -> "History":
        shorter = History(opening)
        for entry in entries:
            shorter.append(entry)
        shorter.passes = self.passes + 1
        return shorter


def _text(entry: Entry) -> str:
    assert isinstance(entry.message, UserMessage), "a conversation opens with a user message"
    return entry.message.text


def _with_text(entry: Entry, text: str) -> Entry:
    return replace(entry, message=replace(entry.message, text=text))
