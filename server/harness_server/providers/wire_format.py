"""Base classes and shared types for the model APIs' wire formats."""

import re
from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import ClassVar, Literal, get_args

from msgspec import Raw, Struct, field

from harness_protocol.values import Effort, Profile, Usage
from harness_server.providers.catalog import Provider
from harness_server.providers.conversation import Call, Prompt, StreamListener
from harness_server.providers.lenient_json import Json, amount, count, json_text, mapping
from harness_server.providers.limits import ModelLimits
from harness_server.providers.model_info import ModelCapabilities
from harness_server.providers.stop_reasons import Stop


class Target(Struct, frozen=True):
    """The model that a request goes to, with its limits and request options."""

    provider: Provider
    model_id: str
    info: ModelCapabilities
    limits: ModelLimits
    images: bool
    effort: str | None
    cache_key: str
    # False once the server has refused a freeform tool.
    freeform_tools: bool = True
    profile: Profile = "capable"

    @property
    def origin(self) -> str:
        return f"{self.provider.api}:{self.provider.name}/{self.model_id}"

    @property
    def window(self) -> int | None:
        return self.limits.window

    @property
    def max_output_tokens(self) -> int | None:
        return self.limits.max_output_tokens

    @property
    def can_reason(self) -> bool:
        return not self.model_id.startswith(self.provider.non_reasoning_models)

    @property
    def accepted_effort(self) -> str | None:
        """The effort for OpenAI's formats: the one requested, or else the next that the model accepts."""
        levels = next(
            (each for prefix, each in self.provider.efforts if self.model_id.startswith(prefix)), ()
        )
        if not self.effort or not levels:
            return self.effort
        rank = get_args(Effort).index
        return next((level for level in levels if rank(level) >= rank(self.effort)), levels[-1])

    @property
    def needs_cache_control(self) -> bool:
        return self.model_id.startswith(self.provider.cache_control_models)


class Picture(Struct, frozen=True):
    media_type: str
    base64: str

    @property
    def url(self) -> str:
        return f"data:{self.media_type};base64,{self.base64}"


class Content(Struct, frozen=True):
    """The text and images of a user message or a tool result. The text is never blank."""

    text: str
    pictures: Sequence[Picture]


class Result(Struct, frozen=True):
    """A tool call's result, ready for a wire format to encode."""

    wire_id: str
    content: Content
    failed: bool


class DraftCall(Struct):
    wire_id: str = ""
    tool: str = ""
    fragments: list[str] = field(default_factory=list)


class Reader(ABC):
    """Accumulates the stream events of one attempt into a draft of the model's reply.

    `stop` is set once the reply is complete, and `closed` once nothing more, not even usage, will come.
    `size` grows with content but not with keep-alives, so it drives the idle timeout. `native_size` counts
    what is kept only to be resent.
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
        """Returns the provider-specific blocks to resend with this reply, such as signed thinking."""

    def end(self) -> None:
        """Marks the stream as closed, when the server sends `[DONE]`."""
        self.closed = True

    def _add_delta(self, kind: Literal["text", "thinking"], text: str) -> None:
        if text:
            (self.text if kind == "text" else self.thinking).append(text)
            self.size += len(text)
            self._listener.delta(kind, text)

    def _add_arguments(self, call: DraftCall, value: object) -> None:
        """Appends to a tool call's arguments a piece of JSON text, or the object that some servers send."""
        if value:
            call.fragments.append(value if isinstance(value, str) else json_text(value))
            self.size += len(call.fragments[-1])

    def _read_openai_usage(self, usage: Json, sent: str, written: str) -> None:
        """Reads token usage in either OpenAI format, given the names of its input and output fields."""
        details = mapping(usage.get(f"{sent}_details"))
        self.cost = amount(usage.get("cost"))
        read = count(details.get("cached_tokens") or usage.get("prompt_cache_hit_tokens"))
        stored = count(details.get("cache_write_tokens"))
        if max(read, stored) <= count(usage.get(sent)) < read + stored:
            # OpenRouter counts the tokens that Gemini has just stored as read too.
            read = max(0, read - stored)
        self.usage = Usage(
            input_tokens=count(usage.get(sent)),
            # Gemini leaves thinking, which is billed as output, out of everything but the total.
            output_tokens=max(
                count(usage.get(written)), count(usage.get("total_tokens")) - count(usage.get(sent))
            ),
            cache_read_tokens=read,
            cache_write_tokens=stored,
        )


class Format(ABC):
    """Encodes requests for one model API. The same message must always encode to the same items."""

    path: ClassVar[str]
    reader: ClassVar[type[Reader]]
    call_id = re.compile(r"[A-Za-z0-9_-]{1,64}")

    def __init__(self, target: Target) -> None:
        self.target = target
        if target.provider.call_id:
            self.call_id = re.compile(target.provider.call_id)

    @abstractmethod
    def request(self, prompt: Prompt, items: list[Raw]) -> Json: ...

    @abstractmethod
    def user(self, content: Content) -> list[Json]: ...

    @abstractmethod
    def assistant(self, text: str, calls: Sequence[Call], native: list[Json]) -> list[Json]:
        """Encodes an assistant message. `native` is from `Reader.native`, if this model wrote it."""

    @abstractmethod
    def results(self, results: Sequence[Result]) -> list[Json]: ...


def non_empty(**fields: object) -> Json:
    """Builds a JSON object without the empty fields, since servers reject empty lists and many nulls."""
    return {name: value for name, value in fields.items() if value}
