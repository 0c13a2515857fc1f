"""Sends a request to a model and reads the streamed reply, with an idle timeout and retries."""

import asyncio
import sys
from collections.abc import Awaitable, Callable, Sequence
from functools import partial

import msgspec

from harness_server.common.text import parse_json
from harness_server.providers import adaptations, error_wordings, unknown_model
from harness_server.providers.adaptations import Adaptation
from harness_server.providers.conversation import (
    ImageData,
    Message,
    Prompt,
    ProviderError,
    Reply,
    Retry,
    StreamListener,
)
from harness_server.providers.endpoint import Endpoint
from harness_server.providers.failures import RefusedError
from harness_server.providers.formats.anthropic import Anthropic
from harness_server.providers.formats.openai_chat import Chat
from harness_server.providers.formats.openai_responses import Responses
from harness_server.providers.lenient_json import Json, dig, mapping, mappings
from harness_server.providers.outcome import BYTES_PER_TOKEN, build_reply
from harness_server.providers.pricing import ModelPricing
from harness_server.providers.transcript import Omit, Transcript, TranscriptCache
from harness_server.providers.waits import Backoff, TransientError
from harness_server.providers.wire_format import Format, Reader, Target
from harness_server.settings.schema import Api, ProviderSettings

Sleep = Callable[[float], Awaitable[None]]

FORMATS: dict[Api, type[Format]] = {"chat": Chat, "responses": Responses, "anthropic": Anthropic}

MAX_ADAPTATIONS = 8
# How long to wait after a complete reply for its usage, and then for the end of the response, without which
# the connection cannot be reused.
USAGE_SECONDS = 5
DRAIN_SECONDS = 0.2
MAX_REPLY_CHARACTERS = 8_000_000


class Model:
    """The client for one model at a provider.

    `learned` holds the changes that the model's requests have needed, and is shared with its later clients.
    """

    def __init__(
        self,
        target: Target,
        pricing: ModelPricing,
        endpoint: Endpoint,
        settings: ProviderSettings,
        transcripts: TranscriptCache,
        sleep: Sleep,
        learned: list[Adaptation],
    ) -> None:
        self.name = f"{target.provider.name}/{target.model_id}"
        self.profile = target.profile
        self._target = target
        self._learned = learned
        self._adapt(learned)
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
        backoff, omit = Backoff(self._settings.retries), Omit()
        # A change is remembered only once it has worked, since an error's words can mislead.
        trying: list[Adaptation] = []
        while True:
            self._adapt(changes := [*self._learned, *trying])
            if any(each.omit_reasoning for each in changes):
                omit |= Omit(native=sys.maxsize)
            transcript = await self._transcripts.get(history, images, self._wire, omit)
            body = adaptations.adapt_body(self._wire.request(prompt, transcript.items), changes)
            try:
                reader = await self._attempt(msgspec.json.encode(body), listener)
            except TransientError as failure:
                await listener.retrying(retry := backoff.after(failure))
                await listener.wait(partial(self._sleep, retry.seconds))
            except RefusedError as refusal:
                change = self._change_for(refusal, prompt, body, transcript)
                if change and change not in changes and len(trying) < MAX_ADAPTATIONS:
                    trying.append(change)
                    await listener.retrying(Retry(f"{refusal.cause} {change.summary}."))
                elif part := _refused_part(refusal, transcript, len(history)):
                    omit |= part[0]
                    # This may be the whole cure, which the changes so far must not get the credit for.
                    trying.clear()
                    await listener.retrying(Retry(f"{refusal.cause} {part[1]}"))
                elif refusal.allowance and _leaves_room(prompt, refusal.allowance):
                    self._learned += trying
                    raise ProviderError(refusal.message, kind="context_overflow") from None
                else:
                    raise await unknown_model.explain(
                        refusal, self._endpoint, self._target.model_id
                    ) from None
            else:
                self._learned += [each for each in trying if each.lasting]
                return build_reply(reader, self._wire.target, self._pricing, prompt, transcript)

    def _adapt(self, changes: Sequence[Adaptation]) -> None:
        target = adaptations.adapt_target(self._target, changes)
        limits = target.limits
        self.window, self.window_note, self.reply_room = limits.window, limits.window_note, limits.reply_room
        self._wire: Format = FORMATS[target.provider.api](target)

    def _change_for(
        self, refusal: RefusedError, prompt: Prompt, body: Json, transcript: Transcript
    ) -> Adaptation | None:
        target, clues = self._wire.target, refusal.clues
        if tokens := refusal.allowance:
            return adaptations.for_allowance(tokens, target) if _leaves_room(prompt, tokens) else None
        if refusal.kind == "context_overflow":
            return adaptations.for_overflow(clues, target)
        if refusal.kind != "bad_request" or _is_stale_thinking(refusal, transcript):
            return None
        images, reasoning = transcript.pictures > 0, transcript.has_native
        return adaptations.for_refusal(clues, body, target, images=images, reasoning=reasoning)

    async def _attempt(self, body: bytes, listener: StreamListener) -> Reader:
        reader = self._wire.reader(listener)
        try:
            await self._read_whole(body, reader)
        except ProviderError:
            if reader.usage.output_tokens and (reader.size or reader.stop):
                await listener.charge(reader.usage, self._pricing.cost(reader.usage, reader.cost))
            raise
        return reader

    async def _read_whole(self, body: bytes, reader: Reader) -> None:
        failures = self._endpoint.failures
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
        if reader.stop == "aborted":
            raise failures.aborted(reader.explanation)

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
                # MiniMax has a field of its own, and status 200.
                if dig(event, "base_resp", "status_code"):
                    reader.stop = None
                    raise failures.from_event({"message": dig(event, "base_resp", "status_msg")})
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


def _leaves_room(prompt: Prompt, allowance: int) -> bool:
    """Whether a minute's tokens hold the system prompt and tools, with room for a conversation."""
    return len(msgspec.json.encode(prompt)) // BYTES_PER_TOKEN < allowance * 0.6


def _is_stale_thinking(refusal: RefusedError, transcript: Transcript) -> bool:
    return transcript.has_native and bool(error_wordings.STALE_THINKING.search(refusal.clues))


def _refused_part(refusal: RefusedError, transcript: Transcript, messages: int) -> tuple[Omit, str] | None:
    """Finds what the server refuses in the conversation so far, and says that it is left out."""
    no_images = Omit(images=messages), "The images so far are left out."
    if refusal.kind == "context_overflow" and not error_wordings.OVERFLOW.search(refusal.clues):
        # The limit is on bytes, and a compaction would keep the latest images.
        return no_images if transcript.pictures else None
    if refusal.kind != "bad_request":
        return None
    if _is_stale_thinking(refusal, transcript):
        return Omit(native=messages), "The model's earlier reasoning is left out."
    about_images = error_wordings.IMAGES.search(refusal.clues) or error_wordings.ODD_CONTENT.search(
        refusal.clues
    )
    return no_images if transcript.pictures and about_images else None
