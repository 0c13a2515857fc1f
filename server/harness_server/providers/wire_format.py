"""What a wire format implements, and the parts that the three formats share."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal

import msgspec
from msgspec import Raw, Struct, field

from harness_protocol.values import Usage
from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import Call, Prompt, StreamListener
from harness_server.providers.lenient_json import Json, amount, count, mapping
from harness_server.providers.model_info import ModelCapabilities

# Why a reply ended. `length` is the output limit, `window` the context window, and `void` a reply that
# the server itself disowned.
Stop = Literal["done", "length", "window", "refusal", "more", "aborted"]


class Target(Struct, frozen=True):
    """The model that a request is for, and how it is to be asked."""

    provider: Provider
    model_id: str
    info: ModelCapabilities
    window: int | None
    max_output_tokens: int | None
    images: bool
    effort: str | None
    cache_key: str

    @property
    def origin(self) -> str:
        return f"{self.provider.api}:{self.provider.name}/{self.model_id}"

    @property
    def can_reason(self) -> bool:
        return not self.model_id.startswith(self.provider.non_reasoning_models)


class Picture(Struct, frozen=True):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Content(Struct, frozen=True):
    """What a user or a tool said. The text is never blank."""

    text: str
    pictures: Sequence[Picture]


class ToolOutput(Struct, frozen=True):
    wire_id: str
    content: Content
    failed: bool


class DraftCall(Struct):
    wire_id: str = ""
    tool: str = ""
    fragments: list[str] = field(default_factory=list)


class Reader(ABC):
    """Gathers one attempt's events into a draft of the reply.

    `stop` is set once the reply is whole, and `closed` once nothing more, not even usage, will come.
    `size` grows with content and not with keep-alives, which is how idleness is told. `kept` is the size of
    what is held only to be sent back.
    """

    def __init__(self, listener: StreamListener) -> None:
        self._listener = listener
        self.text: list[str] = []
        self.thinking: list[str] = []
        self.calls: list[DraftCall] = []
        self.usage = Usage()
        self.cost: float | None = None
        self.stop: Stop | None = None
        self.explanation = ""
        self.closed = False
        self.size = self.native_size = 0

    @abstractmethod
    def feed(self, event: Json) -> None: ...

    @abstractmethod
    def native(self) -> list[Json]:
        """What must go back to this model beyond the text and calls; empty if those say it all."""

    def end(self) -> None:
        """The server sent `[DONE]`."""
        self.closed = True

    def _add_delta(self, kind: Literal["text", "thinking"], text: str) -> None:
        if text:
            (self.text if kind == "text" else self.thinking).append(text)
            self.size += len(text)
            self._listener.delta(kind, text)

    def _add_arguments(self, call: DraftCall, value: object) -> None:
        """Takes a piece of JSON text, or the object that some servers send in its place."""
        if value:
            call.fragments.append(value if isinstance(value, str) else json_text(value))
            self.size += len(call.fragments[-1])

    def _read_openai_usage(self, usage: Json, sent: str, written: str) -> None:
        """OpenAI's two formats count alike, under different names."""
        details = mapping(usage.get(f"{sent}_details"))
        self.cost = amount(usage.get("cost"))
        self.usage = Usage(
            input_tokens=count(usage.get(sent)),
            # Gemini leaves thinking, which is billed as output, out of everything but the total.
            output_tokens=max(
                count(usage.get(written)), count(usage.get("total_tokens")) - count(usage.get(sent))
            ),
            cache_read_tokens=count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens")),
            cache_write_tokens=count(details.get("cache_write_tokens")),
        )


class Format(ABC):
    """`user`, `assistant` and `results` give a message's items on the wire, the same ones every time."""

    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    call_id: ClassVar[re.Pattern[str]] = re.compile(r"[A-Za-z0-9_-]{1,64}")

    def __init__(self, target: Target) -> None:
        self.target = target

    @abstractmethod
    def request(self, prompt: Prompt, items: list[Raw]) -> Json: ...

    @abstractmethod
    def user(self, content: Content) -> list[Json]: ...

    @abstractmethod
    def assistant(self, text: str, calls: Sequence[Call], native: list[Json]) -> list[Json]:
        """There is text or a call. `native` is what `Reader.native` gave, if this model wrote the reply."""

    @abstractmethod
    def results(self, results: Sequence[ToolOutput]) -> list[Json]: ...


def json_text(value: object) -> str:
    return msgspec.json.encode(value).decode()


def non_empty(**fields: object) -> Json:
    """The fields that have a value: servers refuse an empty `tools` list and many a null."""
    return {name: value for name, value in fields.items() if value}
