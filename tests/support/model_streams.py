"""A scripted reply, and how each of the three formats streams it."""

import json
import threading
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Any

Event = dict[str, Any]

# Stands among a stream's events where `Reply.hold` makes the server wait.
HOLD: Event = {"type": "hold"}


@dataclass(frozen=True)
class Call:
    """A scripted tool call. `arguments` given as a string is sent as it is, valid or not."""

    tool: str
    arguments: dict[str, Any] | str
    id: str | None = None

    @property
    def json(self) -> str:
        return self.arguments if isinstance(self.arguments, str) else json.dumps(self.arguments)


def call(tool: str, /, **arguments: Any) -> Call:
    return Call(tool, arguments)


@dataclass(frozen=True)
class Reply:
    """A scripted model reply.

    `usage` is (input, output). Left out, it follows the sizes of request and reply, as a real one would.
    With `hold`, half the text is sent and the rest waits for the event. `cut` ends it at the output limit.
    """

    text: str = ""
    calls: Sequence[Call] = ()
    thinking: str = ""
    usage: tuple[int, int] | None = None
    hold: threading.Event | None = None
    cut: bool = False


def halves(text: str) -> list[str]:
    middle = (len(text) + 1) // 2
    return [part for part in (text[:middle], text[middle:]) if part]


def chat(reply: Reply, model: str, number: int, usage: tuple[int, int]) -> Iterator[Event | str]:
    head = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 1, "model": model}

    def chunk(finish: str | None = None, **delta: Any) -> Event:
        return {**head, "choices": [{"index": 0, "delta": delta, "finish_reason": finish}]}

    yield chunk(role="assistant")
    yield from (chunk(reasoning_content=part) for part in halves(reply.thinking))
    text = [chunk(content=part) for part in halves(reply.text)]
    yield from (*text[:1], HOLD, *text[1:])
    for index, each in enumerate(reply.calls):
        start = {"index": index, "id": each.id or f"call_{number}_{index}", "type": "function"}
        yield chunk(tool_calls=[{**start, "function": {"name": each.tool, "arguments": ""}}])
        for part in halves(each.json):
            yield chunk(tool_calls=[{"index": index, "function": {"arguments": part}}])
    yield chunk("length" if reply.cut else "tool_calls" if reply.calls else "stop")
    counts = {"prompt_tokens": usage[0], "completion_tokens": usage[1], "total_tokens": sum(usage)}
    yield {**head, "choices": [], "usage": counts}
    yield "[DONE]"


def anthropic(reply: Reply, model: str, number: int, usage: tuple[int, int]) -> Iterator[Event]:
    blocks: list[tuple[Event, list[Event]]] = []
    if reply.thinking:
        deltas = [{"type": "thinking_delta", "thinking": part} for part in halves(reply.thinking)]
        deltas.append({"type": "signature_delta", "signature": f"signed-{number}"})
        blocks.append(({"type": "thinking", "thinking": "", "signature": ""}, deltas))
    if reply.text:
        deltas = [{"type": "text_delta", "text": part} for part in halves(reply.text)]
        blocks.append(({"type": "text", "text": ""}, [deltas[0], HOLD, *deltas[1:]]))
    for index, each in enumerate(reply.calls):
        start = {"type": "tool_use", "id": each.id or f"toolu_{number}_{index}", "name": each.tool}
        deltas = [{"type": "input_json_delta", "partial_json": part} for part in halves(each.json)]
        blocks.append(({**start, "input": {}}, deltas))

    message = {"id": f"msg_{number}", "type": "message", "role": "assistant", "model": model, "content": []}
    counts = {"input_tokens": usage[0], "output_tokens": 1}
    yield {"type": "message_start", "message": {**message, "usage": counts}}
    if not reply.text:
        yield HOLD
    for index, (start, deltas) in enumerate(blocks):
        yield {"type": "content_block_start", "index": index, "content_block": start}
        for delta in deltas:
            yield delta if delta is HOLD else {"type": "content_block_delta", "index": index, "delta": delta}
        yield {"type": "content_block_stop", "index": index}
    stop = "max_tokens" if reply.cut else "tool_use" if reply.calls else "end_turn"
    yield {"type": "message_delta", "delta": {"stop_reason": stop}, "usage": {"output_tokens": usage[1]}}
    yield {"type": "message_stop"}


def responses(reply: Reply, model: str, number: int, usage: tuple[int, int]) -> Iterator[Event]:
    for sequence, event in enumerate(_response_events(reply, model, number, usage)):
        yield event if event is HOLD else {**event, "sequence_number": sequence}


def _response_events(reply: Reply, model: str, number: int, usage: tuple[int, int]) -> Iterator[Event]:
    head = {"id": f"resp_{number}", "object": "response", "created_at": 1, "model": model}
    head |= {"tools": [], "tool_choice": "auto", "parallel_tool_calls": True}
    yield {"type": "response.created", "response": {**head, "status": "in_progress", "output": []}}
    if not reply.text:
        yield HOLD
    output = []
    for index, (item, empty, events) in enumerate(_response_items(reply, number)):
        yield {"type": "response.output_item.added", "output_index": index, "item": {**item, **empty}}
        for event in events:
            yield event if event is HOLD else {**event, "item_id": item["id"], "output_index": index}
        yield {"type": "response.output_item.done", "output_index": index, "item": item}
        output.append(item)
    counts = {
        "input_tokens": usage[0],
        "input_tokens_details": {"cached_tokens": 0, "cache_write_tokens": 0},
        "output_tokens": usage[1],
        "output_tokens_details": {"reasoning_tokens": 0},
        "total_tokens": sum(usage),
    }
    status = "incomplete" if reply.cut else "completed"
    end = {**head, "status": status, "output": output, "usage": counts}
    if reply.cut:
        end["incomplete_details"] = {"reason": "max_output_tokens"}
    yield {"type": f"response.{status}", "response": end}


def _response_items(reply: Reply, number: int) -> Iterator[tuple[Event, Event, list[Event]]]:
    """Each finished item, the fields that are empty when it starts, and the events that fill them."""
    if reply.thinking:
        item = {"type": "reasoning", "id": f"rs_{number}", "encrypted_content": f"sealed-{number}"}
        events = [
            {"type": "response.reasoning_summary_text.delta", "summary_index": 0, "delta": part}
            for part in halves(reply.thinking)
        ]
        yield {**item, "summary": [{"type": "summary_text", "text": reply.thinking}]}, {"summary": []}, events
    if reply.text:
        item = {"type": "message", "id": f"msg_{number}", "role": "assistant", "status": "completed"}
        content = {"type": "output_text", "text": reply.text, "annotations": []}
        start = {"type": "response.content_part.added", "content_index": 0, "part": {**content, "text": ""}}
        events = [
            {"type": "response.output_text.delta", "content_index": 0, "delta": part, "logprobs": []}
            for part in halves(reply.text)
        ]
        yield {**item, "content": [content]}, {"content": []}, [start, events[0], HOLD, *events[1:]]
    for index, each in enumerate(reply.calls):
        item = {"type": "function_call", "id": f"fc_{number}_{index}", "name": each.tool}
        item |= {"call_id": each.id or f"call_{number}_{index}", "arguments": each.json}
        item["status"] = "incomplete" if reply.cut and index == len(reply.calls) - 1 else "completed"
        events = [
            {"type": "response.function_call_arguments.delta", "delta": part} for part in halves(each.json)
        ]
        yield item, {"arguments": "", "status": "in_progress"}, events


def frame(event: Event | str) -> bytes:
    """One server-sent event."""
    if isinstance(event, str):
        return f"data: {event}\n\n".encode()
    name = f"event: {event['type']}\n" if "type" in event else ""
    return f"{name}data: {json.dumps(event)}\n\n".encode()


BY_PATH = {"/v1/chat/completions": chat, "/v1/responses": responses, "/v1/messages": anthropic}
