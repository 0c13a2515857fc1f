"""Builds requests and reads streamed replies in the Chat Completions format, as many servers speak it."""

import re
from collections.abc import Sequence
from itertools import pairwise

from msgspec import Raw

from harness_server.providers.arguments import read_arguments
from harness_server.providers.conversation import Call, Prompt, StreamListener
from harness_server.providers.lenient_json import Json, count, json_text, mapping, mappings, string
from harness_server.providers.stop_reasons import read_stop
from harness_server.providers.wire_format import Content, DraftCall, Format, Reader, Result, non_empty

# The signature that Gemini accepts on a call that it did not make.
_UNSIGNED = {"google": {"thought_signature": "skip_thought_signature_validator"}}

# Stands between a tool's result and a user message, for servers that demand a reply there.
_FILLER = {"role": "assistant", "content": "Noted."}


class ChatReader(Reader):
    def __init__(self, listener: StreamListener) -> None:
        super().__init__(listener)
        self._by_index: dict[int, int] = {}
        self._extras: dict[int, Json] = {}
        self._details: list[Json] = []
        self._reasoning_field = ""
        # Gemini's signature on the message as a whole.
        self._message_extra: Json = {}
        # Mistral's thinking comes as parts of `content`, and the last may bring a signature.
        self._thinking_part: Json = {}
        self._refused = False

    def feed(self, event: Json) -> None:
        if usage := mapping(event.get("usage")):
            self._read_openai_usage(usage, "prompt_tokens", "completion_tokens")
        for choice in mappings(event.get("choices"))[:1]:
            self._delta(mapping(choice.get("delta")) or mapping(choice.get("message")))
            if reason := string(choice.get("finish_reason")):
                # OpenRouter reports some of a provider's failures as an ordinary stop.
                native = string(choice.get("native_finish_reason"))
                self.explanation = reason if read_stop(native, unknown="done") == "done" else native
                self.stop = "refusal" if self._refused else read_stop(self.explanation)

    def end(self) -> None:
        super().end()
        # Some servers give no finish_reason. A gateway ends a broken stream that way too, so check the calls.
        if self.stop is None and self.size and all(map(_is_complete, self.calls)):
            self.stop = "refusal" if self._refused else "done"

    def native(self) -> list[Json]:
        """Returns the reasoning fields to resend with this message, and under `calls` with each call."""
        fields = non_empty(extra_content=self._message_extra)
        if self._thinking_part:
            thought = [{"type": "text", "text": "".join(self.thinking)}]
            fields["content"] = [self._thinking_part | {"thinking": thought}]
        elif self._details:
            fields["reasoning_details"] = self._details
        elif self._reasoning_field:
            fields[self._reasoning_field] = "".join(self.thinking)
        if self._extras:
            fields["calls"] = [self._extras.get(position, {}) for position in range(len(self.calls))]
        return [fields] if fields else []

    def _delta(self, delta: Json) -> None:
        for name in ("reasoning_content", "reasoning"):
            if thought := string(delta.get(name)):
                self._reasoning_field = name
                self._add_delta("thinking", thought)
                break
        for detail in mappings(delta.get("reasoning_details")):
            self._detail(detail)
        self._add_delta("text", string(delta.get("content")))
        for part in mappings(delta.get("content")):
            self._part(part)
        self._message_extra = mapping(delta.get("extra_content")) or self._message_extra
        if refusal := string(delta.get("refusal")):
            self._refused = True
            self._add_delta("text", refusal)
        for fragment in mappings(delta.get("tool_calls")):
            self._fragment(fragment)

    def _part(self, part: Json) -> None:
        if part.get("type") != "thinking":
            self._add_delta("text", string(part.get("text")))
            return
        pieces = (string(each.get("text")) for each in mappings(part.get("thinking")))
        self._add_delta("thinking", string(part.get("thinking")) or "".join(pieces))
        if self.thinking:
            self._thinking_part |= non_empty(type="thinking", signature=string(part.get("signature")))

    def _detail(self, detail: Json) -> None:
        """Joins the streamed pieces of an OpenRouter reasoning block, which must be resent whole."""
        self.size += 1
        texts = map(detail.get, ("text", "summary", "data", "signature"))
        self.native_size += sum(len(string(text)) for text in texts)
        last = self._details[-1] if self._details else {}
        name = {"reasoning.text": "text", "reasoning.summary": "summary"}.get(string(detail.get("type")))
        if name and all(last.get(key) == detail.get(key) for key in ("type", "index")):
            last |= non_empty(**detail) | {name: string(last.get(name)) + string(detail.get(name))}
        else:
            self._details.append(detail)

    def _fragment(self, fragment: Json) -> None:
        function = mapping(fragment.get("function"))
        wire_id, tool = string(fragment.get("id")), string(function.get("name"))
        index, size = count(fragment.get("index")), self.size
        position = self._by_index.get(index)
        if position is None or _starts_another(self.calls[position], wire_id, tool, function):
            position = self._by_index[index] = len(self.calls)
            self.calls.append(DraftCall())
            self.size += 1
        call = self.calls[position]
        call.wire_id, call.tool = call.wire_id or wire_id, call.tool or tool
        self._add_arguments(call, function.get("arguments"))
        if extra := fragment.get("extra_content"):
            self._extras[position] = {"extra_content": extra}
        if self.size > size:
            # Some servers send a finish_reason after each call, so more content reopens the reply.
            self.stop = None


def _starts_another(call: DraftCall, wire_id: str, tool: str, function: Json) -> bool:
    """Whether a streamed fragment begins a new tool call. Servers' indexes and ids are unreliable."""
    if not tool or not call.tool:
        return False
    if tool != call.tool or (wire_id and call.wire_id and wire_id != call.wire_id):
        return True
    repeats_header = bool(wire_id) and not function.get("arguments")
    return not repeats_header and _is_complete(call)


def _is_complete(call: DraftCall) -> bool:
    closed = bool(call.fragments) and call.fragments[-1].rstrip().endswith("}")
    return closed and read_arguments("".join(call.fragments))[1] is None


class Chat(Format):
    path = "/chat/completions"
    reader = ChatReader
    # Call ids may hold more characters here: Kimi's models read the tool's name from "functions.name:0".
    call_id = re.compile(r"[A-Za-z0-9_.:-]{1,40}")

    def request(self, prompt: Prompt, items: list[Raw]) -> Json:
        target, provider = self.target, self.target.provider
        system = [{"role": "system", "content": prompt.system}] if prompt.system else []
        body: Json = {"model": target.model_id, "stream": True}
        if provider.stream_options:
            body["stream_options"] = {"include_usage": True}
        if target.max_output_tokens:
            body[provider.max_tokens_field] = target.max_output_tokens
        if (effort := target.accepted_effort) and target.can_reason:
            nested = provider.effort_field == "reasoning"
            body[provider.effort_field] = {"effort": effort} if nested else effort
        if provider.cache_key:
            body["prompt_cache_key"] = target.cache_key
        if target.needs_cache_control:
            body["cache_control"] = {"type": "ephemeral"}
        tools = [{"type": "function", "function": tool.as_function()} for tool in prompt.tools]
        messages = _with_replies_after_results(items) if provider.reply_after_results else items
        return body | non_empty(tools=tools) | {"messages": [*system, *messages]}

    def user(self, content: Content) -> list[Json]:
        return [{"role": "user", "content": _parts(content) if content.pictures else content.text}]

    def assistant(self, text: str, calls: Sequence[Call], native: list[Json]) -> list[Json]:
        provider = self.target.provider
        fields = native[0] if native else {}
        unsigned = {"extra_content": _UNSIGNED} if provider.signed_calls else {}
        extras = fields.pop("calls", None) or [unsigned] * len(calls)
        if text and "content" in fields:
            fields["content"].append({"type": "text", "text": text})
        if provider.always_reasoning:
            fields.setdefault("reasoning_content", "")
        tool_calls = [
            {
                "id": call.wire_id,
                "type": "function",
                "function": {"name": call.tool, "arguments": json_text(call.arguments)},
                **extra,
            }
            for call, extra in zip(calls, extras, strict=False)
        ]
        return [{"role": "assistant", "content": text or None, **fields, **non_empty(tool_calls=tool_calls)}]

    def results(self, results: Sequence[Result]) -> list[Json]:
        messages: list[Json] = [
            {"role": "tool", "tool_call_id": result.wire_id, "content": result.content.text}
            for result in results
        ]
        # A tool message holds only text, and a batch's must be adjacent, so images follow in a user message.
        parts = [
            part
            for result in results
            if (pictures := result.content.pictures)
            for part in _parts(Content(f"Tool output: the images of call {result.wire_id}.", pictures))
        ]
        return [*messages, {"role": "user", "content": parts}] if parts else messages


def _with_replies_after_results(items: list[Raw]) -> list[Raw | Json]:
    """Puts an assistant message between each tool result and a user message that follows it."""

    def has_role(item: Raw, role: bytes) -> bool:
        # `Chat` encodes the role first in every message.
        return bytes(memoryview(item)[:14]) == b'{"role":"%s"' % role

    messages: list[Raw | Json] = [*items[:1]]
    for previous, item in pairwise(items):
        if has_role(previous, b"tool") and has_role(item, b"user"):
            messages.append(_FILLER)
        messages.append(item)
    return messages


def _parts(content: Content) -> list[Json]:
    images = [{"type": "image_url", "image_url": {"url": picture.url}} for picture in content.pictures]
    return [{"type": "text", "text": content.text}, *images]
