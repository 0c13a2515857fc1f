"""A conversation as the agent keeps it, in no provider's format."""

from collections.abc import Mapping, Sequence
from typing import Any, Literal, Protocol

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_protocol.values import Image, Usage


class ToolSpec(Struct, frozen=True):
    name: str
    description: str
    parameters: dict[str, Any]


class Prompt(Struct, frozen=True):
    """What opens every request of a session, unchanged."""

    system: str
    tools: tuple[ToolSpec, ...]


class UserMessage(Struct, frozen=True, tag="user", weakref=True):
    text: str
    images: tuple[Image, ...] = ()


class Call(Struct, frozen=True):
    """`wire_id` is the provider's id for it. `fault` says why the arguments could not be read."""

    wire_id: str
    tool: str
    arguments: dict[str, Any]
    fault: str | None = None


class NativeBlocks(Struct, frozen=True):
    """A reply's own blocks (signed thinking and the like), as JSON. Only `origin` is sent them again."""

    origin: str
    blocks: str


class AssistantMessage(Struct, frozen=True, tag="assistant", weakref=True):
    text: str
    calls: tuple[Call, ...] = ()
    native: NativeBlocks | None = None


class CallResult(Struct, frozen=True, tag="result", weakref=True):
    """The results of a batch follow its `AssistantMessage` directly, all of them, in the calls' order."""

    wire_id: str
    output: str
    failed: bool = False
    images: tuple[Image, ...] = ()


Message = UserMessage | AssistantMessage | CallResult


class Reply(Struct, frozen=True):
    """`more` is set when the provider asks for the conversation to be sent again as it stands."""

    message: AssistantMessage
    thinking: str
    usage: Usage
    cost: float | None
    more: bool = False
    warnings: tuple[str, ...] = ()


class StreamListener(Protocol):
    """Hears a reply while it is made."""

    def delta(self, kind: Literal["text", "thinking"], text: str) -> None: ...

    async def retrying(self, message: str, seconds: float) -> None:
        """The attempt failed and its deltas are void. The next starts after `seconds`."""


class ModelClient(Protocol):
    """A model, or what stands in for one."""

    name: str
    window: int | None
    max_output_tokens: int | None

    async def reply(
        self,
        prompt: Prompt,
        history: Sequence[Message],
        images: Mapping[str, bytes],
        listener: StreamListener,
    ) -> Reply: ...


class ProviderError(HarnessError):
    """A request failed for good. The kinds `no_credentials` and `context_overflow` get special handling."""

    kind = "provider"
