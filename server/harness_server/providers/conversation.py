"""Provider-neutral types for a conversation with a model: prompt, messages, tool calls and replies."""

from collections.abc import Awaitable, Callable, Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_protocol.values import Image, Profile, Usage


class ToolSpec(Struct, frozen=True, omit_defaults=True):
    name: str
    description: str
    parameters: dict[str, Any]
    # A Lark grammar for the tool's one argument, which a format that has freeform tools sends as plain text.
    grammar: str | None = None

    def as_function(self) -> dict[str, Any]:
        return {"name": self.name, "description": self.description, "parameters": self.parameters}


class Prompt(Struct, frozen=True):
    """The system prompt and tool list that open every request of a session, unchanged."""

    system: str
    tools: tuple[ToolSpec, ...]


class UserMessage(Struct, frozen=True, tag="user", weakref=True):
    text: str
    images: tuple[Image, ...] = ()


class Call(Struct, frozen=True):
    """A model's tool call. `wire_id` is the provider's id; `fault` says why its arguments are unusable."""

    wire_id: str
    tool: str
    arguments: dict[str, Any]
    fault: str | None = None


class NativeBlocks(Struct, frozen=True):
    """A reply's provider-specific blocks, such as signed thinking, resent only to the model `origin`."""

    origin: str
    blocks: str


class AssistantMessage(Struct, frozen=True, tag="assistant", weakref=True):
    text: str
    calls: tuple[Call, ...] = ()
    native: NativeBlocks | None = None


class CallResult(Struct, frozen=True, tag="result", weakref=True):
    """A tool call's result. All of a batch directly follow its `AssistantMessage`, in the calls' order."""

    wire_id: str
    output: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | CallResult
# The bytes of a conversation's images, by blob id.
ImageData = Mapping[str, bytes]


class Shortfall(Struct, frozen=True):
    """Why a reply is no answer. `cause` is a sentence for the user, and `advice` the way out."""

    kind: Literal["cut", "window", "empty", "malformed", "refusal"]
    cause: str
    advice: str

    def error(self) -> "ProviderError":
        kind = {"refusal": "refused", "window": "context_overflow"}.get(self.kind, "incomplete_reply")
        return ProviderError(f"{self.cause} {self.advice}", kind=kind)


class Reply(Struct, frozen=True):
    """A model's reply. `more` means that the provider paused, and wants the request resent."""

    message: AssistantMessage
    thinking: str
    usage: Usage
    cost: float | None
    more: bool = False
    warnings: tuple[str, ...] = ()
    shortfall: Shortfall | None = None


class Retry(Struct, frozen=True):
    """A failed request will be sent again in `seconds`. If `repeated`, the user was lately told why."""

    message: str
    seconds: float = 0
    repeated: bool = False


class StreamListener(Protocol):
    """Receives a model's reply as it streams, and notice of each retry."""

    def delta(self, kind: Literal["text", "thinking"], text: str) -> None: ...

    async def charge(self, usage: Usage, cost: float | None) -> None:
        """Reports what an attempt used before it failed."""

    async def retrying(self, retry: Retry) -> None:
        """Reports that an attempt failed, so its deltas are discarded."""

    async def wait(self, sleep: Callable[[], Awaitable[None]]) -> None:
        """Waits for a retry. It may raise sooner, to give up a request that is now out of date."""


class ModelClient(Protocol):
    """The interface through which the agent gets replies, from a real model or from a recording."""

    name: str
    profile: Profile
    window: int | None
    # Tells the user why `window` is less than the model's whole window.
    window_note: str | None
    # The part of `window` that the longest reply would take.
    reply_room: int

    async def reply(
        self, prompt: Prompt, history: Sequence[Message], images: ImageData, listener: StreamListener
    ) -> Reply: ...


class ProviderError(HarnessError):
    """A model request failed for good. Callers handle `no_credentials` and `context_overflow` specially."""

    kind = "provider"


class UnavailableError(ProviderError):
    """The model cannot be used now, as in a long overload. The request may work later, or with another."""
