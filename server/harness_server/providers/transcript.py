"""Encodes a conversation in a model's wire format, incrementally, so that each message is encoded once."""

import asyncio
import base64
import itertools
import operator
import weakref
from collections import deque
from collections.abc import Mapping, Sequence

import msgspec
from msgspec import Raw, Struct, structs

from harness_protocol.values import Image
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clean
from harness_server.providers.conversation import AssistantMessage, Call, CallResult, Message, UserMessage
from harness_server.providers.lenient_json import Json
from harness_server.providers.wire_format import Content, Format, Picture, Result

# More new messages than this, as when a session is loaded, are encoded off the event loop.
INLINE_MESSAGES = 32

_NOT_IN_NAME = lazy_regex(r"[^A-Za-z0-9_-]")
# The fields of a `Target` that decide how a message is encoded.
_encoding = operator.attrgetter("provider", "model_id", "images", "freeform_tools")


class Omit(Struct, frozen=True):
    """How many messages, from the first, are sent without their native blocks, and without their images."""

    native: int = 0
    images: int = 0

    def __or__(self, other: "Omit") -> "Omit":
        return Omit(max(self.native, other.native), max(self.images, other.images))


class Transcript:
    """A conversation encoded for one model, which grows as messages are added.

    `text_bytes` and `pictures` are for token estimates. `omit` says what the server has refused.
    """

    def __init__(self, wire: Format, omit: Omit) -> None:
        self.items: list[Raw] = []
        self.text_bytes = 0
        self.pictures = 0
        self.has_native = False
        self.warned_of_truncation = False
        self.warned_of_price = False
        self._wire = wire
        self.omit = omit
        self._length = 0
        # Every message but the first, whose garbage collection evicts this from `TranscriptCache`.
        self._rest: list[Message] = []
        self._ids: set[str] = set()
        self._unanswered: deque[str] = deque()

    def is_prefix_of(self, history: Sequence[Message], wire: Format) -> bool:
        mine, theirs = self._wire.target, wire.target
        return (
            _encoding(mine) == _encoding(theirs)
            and self._length <= len(history)
            and all(map(operator.is_, self._rest, itertools.islice(history, 1, None)))
        )

    async def catch_up(self, history: Sequence[Message], images: Mapping[str, bytes]) -> None:
        new = history[self._length :]
        has_images = any(each.images for each in new if not isinstance(each, AssistantMessage))
        if has_images or len(new) > INLINE_MESSAGES:
            await asyncio.to_thread(self._extend, new, images)
        else:
            self._extend(new, images)

    def _extend(self, messages: Sequence[Message], images: Mapping[str, bytes]) -> None:
        results: list[Result] = []
        for message, following in itertools.pairwise([*messages, None]):
            assert message is not None
            items: list[Json] = []
            match message:
                case UserMessage():
                    items = self._wire.user(self._content(message.text, message.images, images))
                case AssistantMessage():
                    items = self._assistant(message)
                case CallResult():
                    # Results are matched to calls by position, because a server's ids may repeat in a batch.
                    wire_id = self._unanswered.popleft() if self._unanswered else message.wire_id
                    content = self._content(message.output, message.images, images)
                    results.append(Result(wire_id, content, message.failed))
                    if not isinstance(following, CallResult):
                        items, results = self._wire.results(results), []
            self.items += (Raw(msgspec.json.encode(item)) for item in items)
            if self._length:
                self._rest.append(message)
            self._length += 1

    def _assistant(self, message: AssistantMessage) -> list[Json]:
        text = clean(message.text) if message.text.strip() else ""
        calls = [self._with_valid_id(call) for call in message.calls]
        self._unanswered = deque(call.wire_id for call in calls)
        if not text and not calls:
            # Servers refuse an empty assistant message, but take two user messages in a row.
            return []
        self.text_bytes += len(text.encode())
        self.text_bytes += sum(len(call.tool) + len(msgspec.json.encode(call.arguments)) for call in calls)
        native = message.native
        if native and native.origin == self._wire.target.origin and self._length >= self.omit.native:
            self.has_native = True
            return self._wire.assistant(text, calls, msgspec.json.decode(native.blocks))
        return self._wire.assistant(text, calls, [])

    def _with_valid_id(self, call: Call) -> Call:
        """Gives a tool call a unique id and a name that the format accepts, the same after a restart."""
        wire_id, number = call.wire_id, len(self._ids)
        while wire_id in self._ids or not self._wire.call_id.fullmatch(wire_id):
            # The new id has nine letters and digits, which even Mistral's templates accept.
            wire_id, number = f"call{number:05}", number + 1
        self._ids.add(wire_id)
        return structs.replace(call, wire_id=wire_id, tool=_NOT_IN_NAME.sub("_", call.tool[:64]) or "unnamed")

    def _content(self, text: str, attached: Sequence[Image], images: Mapping[str, bytes]) -> Content:
        lines = [clean(text)] if text.strip() else []
        pictures = []
        for image in attached:
            if not self._wire.target.images:
                lines.append("[An image is left out here, because this model takes no images.]")
            elif self._length < self.omit.images:
                lines.append("[An image is left out here, because the server refused it.]")
            elif data := images.get(image.blob_id):
                pictures.append(Picture(image.media_type, base64.b64encode(data).decode()))
            else:
                lines.append("[An image is left out here, because it is no longer stored.]")
        text = "\n".join(lines) or "[No text.]"
        self.text_bytes += len(text.encode())
        self.pictures += len(pictures)
        return Content(text, pictures)


class TranscriptCache:
    """Caches each session's encoded conversation until its first message is garbage collected."""

    def __init__(self) -> None:
        self._kept: dict[int, tuple[weakref.ref[Message], Transcript]] = {}

    async def get(
        self, history: Sequence[Message], images: Mapping[str, bytes], wire: Format, omit: Omit
    ) -> Transcript:
        """Returns `history` encoded for a model. What is in `omit` stays out from now on."""
        if not history:
            return Transcript(wire, omit)
        key = id(history[0])
        # The entry is removed while it grows, so that a cancellation cannot leave a partial one cached.
        _, transcript = self._kept.pop(key, (None, None))
        if transcript is None or not transcript.is_prefix_of(history, wire):
            transcript = Transcript(wire, omit)
        elif transcript.omit | omit != transcript.omit:
            transcript = Transcript(wire, transcript.omit | omit)
        await transcript.catch_up(history, images)
        self._kept[key] = weakref.ref(history[0], lambda _: self._kept.pop(key, None)), transcript
        return transcript
