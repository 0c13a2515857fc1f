"""Sends a request to a model and reads the streamed reply, with an idle timeout and retries."""

import asyncio
import random
from collections.abc import Awaitable, Callable, Sequence

import msgspec

from harness_server.common.text import parse_json
from harness_server.providers.conversation import (
    ImageData,
    Message,
    Prompt,
    ProviderError,
    Reply,
    StreamListener,
)
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.failures import StaleThinkingError, TransientError
from harness_server.providers.formats.anthropic import Anthropic
from harness_server.providers.formats.openai_chat import Chat
from harness_server.providers.formats.openai_responses import Responses
from harness_server.providers.lenient_json import dig, mapping, mappings
from harness_server.providers.outcome import build_reply
from harness_server.providers.pricing import ModelPricing
from harness_server.providers.transcript import TranscriptCache
from harness_server.providers.wire_format import Format, Reader, Target
from harness_server.settings.schema import Api, ProviderSettings

Sleep = Callable[[float], Awaitable[None]]

FORMATS: dict[Api, type[Format]] = {"chat": Chat, "responses": Responses, "anthropic": Anthropic}

FIRST_DELAY = 0.5
LONGEST_DELAY = 30
# If Retry-After asks for more seconds than this, the request fails instead.
LONGEST_RETRY_AFTER = 300
# How long to wait after a complete reply for its usage, and then for the end of the response, without which
# the connection cannot be reused.
USAGE_SECONDS = 5
DRAIN_SECONDS = 0.2
MAX_REPLY_CHARACTERS = 8_000_000


class Model:
    """The client for one model at a provider. A `max_output_tokens` of None leaves it to the server."""

    def __init__(
        self,
        target: Target,
        pricing: ModelPricing,
        endpoint: Endpoint,
        settings: ProviderSettings,
        transcripts: TranscriptCache,
        sleep: Sleep,
    ) -> None:
        self.name = f"{target.provider.name}/{target.model_id}"
        self.window = target.window
        self.max_output_tokens = target.max_output_tokens
        self.window_note = target.limits.window_note
        self.reply_room = target.limits.reply_room
        self._wire = FORMATS[target.provider.api](target)
        self._pricing = pricing
        self._endpoint = endpoint
        self._settings = settings
        self._transcripts = transcripts
        self._sleep = sleep

    async def reply(
        self, prompt: Prompt, history: Sequence[Message], images: ImageData, listener: StreamListener
    ) -> Reply:
        """Requests the model's next reply, retrying transient failures. Raises `ProviderError`.

        `images` is read only for new messages, and off the event loop.
        """
        transcript = await self._transcripts.get(history, images, self._wire)
        failures = 0
        while True:
            body = msgspec.json.encode(self._wire.request(prompt, transcript.items))
            try:
                reader = await self._attempt(body, listener)
            except StaleThinkingError:
                if not transcript.has_native:
                    raise
                await listener.retrying("The model's earlier reasoning was refused, and is left out.", 0)
                transcript = await self._transcripts.get(history, images, self._wire, drop_native=True)
            except TransientError as failure:
                failures += 1
                seconds = self._delay(failure, failures)
                await listener.retrying(failure.cause, seconds)
                await self._sleep(seconds)
            else:
                return build_reply(reader, self._wire.target, self._pricing, prompt, transcript)

    def _delay(self, failure: TransientError, failures: int) -> float:
        """Returns the seconds to wait before retrying a request, or raises if it is not to be retried."""
        if failure.retry_after is not None and failure.retry_after > LONGEST_RETRY_AFTER:
            advice = f"It asks for a wait of {failure.retry_after / 60:.0f} minutes; try again then."
            raise ProviderError(f"{failure.cause} {advice}", kind=failure.kind) from None
        if failures > self._settings.retries:
            raise ProviderError(failure.message, kind=failure.kind) from None
        if failure.retry_after is not None:
            return failure.retry_after
        # Jitter keeps sessions that failed together from retrying together.
        backoff = min(FIRST_DELAY * 2.0 ** min(failures - 1, 16), LONGEST_DELAY)
        return round(backoff * random.uniform(0.8, 1), 2)

    async def _attempt(self, body: bytes, listener: StreamListener) -> Reader:
        reader, failures = self._wire.reader(listener), self._endpoint.failures
        try:
            await self._read(body, reader)
        except TimeoutError:
            if reader.stop is None:
                raise failures.idle(self._settings.idle_timeout) from None
        except TransientError:
            # A failure after the reply is complete loses only its usage, so it is not retried.
            if reader.stop is None:
                raise
        if reader.stop is None:
            raise failures.broken("it ended early" if reader.size else "it held no events of this format")
        if reader.stop in ("aborted", "malformed"):
            raise failures.broken("the server gave up on it")
        return reader

    async def _read(self, body: bytes, reader: Reader) -> None:
        idle, clock = self._settings.idle_timeout, asyncio.get_running_loop().time
        async with asyncio.timeout(idle) as deadline, self._endpoint.stream(self._wire.path, body) as events:
            async for name, data in events:
                if reader.closed:
                    continue
                before = reader.size, reader.stop, reader.closed
                self._feed(reader, name, data.strip())
                if (reader.size, reader.stop, reader.closed) != before and not deadline.expired():
                    wait = DRAIN_SECONDS if reader.closed else USAGE_SECONDS if reader.stop else idle
                    deadline.reschedule(clock() + min(wait, idle))

    def _feed(self, reader: Reader, name: str, data: str) -> None:
        failures = self._endpoint.failures
        if data == "[DONE]":
            reader.end()
        elif data.startswith("{"):
            try:
                event = mapping(parse_json(data))
                # Errors come flat or nested, on a failed response, or on a choice.
                for holder in (event, mapping(event.get("response")), *mappings(event.get("choices"))):
                    if holder.get("error") or "error" in (name, holder.get("type"), dig(holder, "object")):
                        reader.stop = None
                        raise failures.from_event(holder)
                reader.feed(event)
            except (msgspec.DecodeError, RecursionError):
                raise failures.broken("an event is not valid JSON") from None
        elif name == "error":
            reader.stop = None
            raise failures.from_event({"message": data})
        if max(reader.size, reader.native_size) > MAX_REPLY_CHARACTERS:
            raise ProviderError(
                f"The reply from {self.name} passed {MAX_REPLY_CHARACTERS:,} characters and was given up. "
                f"Set max_output_tokens under {self._endpoint.provider.section}.",
                kind="bad_stream",
            )
