"""The providers joined to a scripted server, with a history, for tests that take one step at a time."""

from collections.abc import Awaitable, Callable
from typing import Any

from harness_protocol.values import Usage
from harness_server.providers.catalog import BUILT_IN
from harness_server.providers.conversation import (
    CallResult,
    Message,
    Prompt,
    ProviderError,
    Reply,
    Retry,
    ToolSpec,
    UserMessage,
)
from harness_server.providers.model import Model
from harness_server.providers.pool import ProviderPool
from harness_server.settings.schema import ProviderSettings, Settings
from support.model_server import ModelServer, Step

SCHEMA = {"type": "object", "properties": {"path": {"type": "string"}}, "required": ["path"]}
PROMPT = Prompt("Be brief.", (ToolSpec("read_file", "Reads a file.", SCHEMA),))
KEY = "made-up-key-1234"


class Bench:
    """Takes model steps. It is also their listener and their retry clock, so no test waits for a backoff."""

    def __init__(self, server: ModelServer, lookup_wait: float = 20) -> None:
        self.server = server
        self.providers = ProviderPool(sleep=self._sleep, lookup_wait=lookup_wait)
        self.prompt = PROMPT
        self.history: list[Message] = [UserMessage("Hello")]
        self.images: dict[str, bytes] = {}
        self.key: str | None = KEY
        self.env: dict[str, str] = {}
        self.deltas: list[tuple[str, str]] = []
        self.retries: list[str] = []
        self.waits: list[float] = []
        self.discarded = Usage()
        self.use()

    def use(self, model: str = "mine/m", *, effort: str | None = None, **settings: Any) -> None:
        """Chooses the model and its options. Built-in providers too are pointed at the scripted server."""
        self.model, self.effort = model, effort
        name = model.partition("/")[0]
        if (preset := BUILT_IN.get(name)) and preset.domains:
            settings = {
                "api_key_env": preset.api_key_env,
                **settings,
                "api": settings.get("api") or preset.api,
            }
        self.settings = Settings(
            providers={name: ProviderSettings(**{"base_url": self.server.url, **settings})}
        )

    async def open(self) -> Model:
        return await self.providers.open(
            self.model, self.settings, self.key, self.env, effort=self.effort, cache_key="s1"
        )

    async def step(self, *script: Step) -> Reply:
        """Gets one reply and adds it to the history, with a result for each of its calls."""
        self.server.script(*script)
        reply = await (await self.open()).reply(self.prompt, self.history, self.images, self)
        self.history.append(reply.message)
        self.history += (CallResult(call.wire_id, "done") for call in reply.message.calls)
        return reply

    async def failure(self, *script: Step) -> ProviderError:
        try:
            reply = await self.step(*script)
        except ProviderError as error:
            return error
        raise AssertionError(f"expected a failure, but got {reply}")

    @property
    def body(self) -> Any:
        return self.server.requests[-1].body

    @property
    def sent(self) -> list[Any]:
        """The last request's history, without the system prompt."""
        items = self.body.get("messages") or self.body["input"]
        return [item for item in items if item.get("role") != "system"]

    def delta(self, kind: str, text: str) -> None:
        self.deltas.append((kind, text))

    async def charge(self, usage: Usage, cost: float | None) -> None:
        self.discarded += usage

    async def retrying(self, retry: Retry) -> None:
        self.deltas.clear()
        if not retry.repeated:
            self.retries.append(retry.message)

    async def wait(self, sleep: Callable[[], Awaitable[None]]) -> None:
        await sleep()

    async def _sleep(self, seconds: float) -> None:
        self.waits.append(seconds)


def chunk(finish: str | None = None, **delta: Any) -> dict[str, Any]:
    """One Chat Completions event."""
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}


def fragment(arguments: Any, name: str | None = None, **fields: Any) -> dict[str, Any]:
    """A Chat Completions event with a piece of one call."""
    return chunk(tool_calls=[{**fields, "function": {"name": name, "arguments": arguments}}])
