"""Builds requests and reads streamed replies in OpenAI's Responses format, with no server-side state."""

from collections.abc import Sequence
from itertools import chain

from msgspec import Raw

from harness_server.providers.conversation import Call, Prompt, StreamListener, ToolSpec
from harness_server.providers.lenient_json import Json, dig, json_text, mapping, mappings, string
from harness_server.providers.model_families import takes_freeform_tools
from harness_server.providers.stop_reasons import Stop, read_stop
from harness_server.providers.wire_format import (
    Content,
    DraftCall,
    Format,
    Reader,
    Result,
    Target,
    non_empty,
)

_CALLS = ("function_call", "custom_tool_call")
# The argument that holds a freeform tool's text. The log has only arguments, so any format can resend a call.
_FREEFORM_ARGUMENT = {"apply_patch": "patch"}


class ResponsesReader(Reader):
    """Builds a reply from a Responses stream's finished items. Deltas, if any, only show progress."""

    def __init__(self, listener: StreamListener) -> None:
        super().__init__(listener)
        self._items: list[Json] = []
        self._open_calls = 0

    def feed(self, event: Json) -> None:
        delta = string(event.get("delta"))
        match event.get("type"):
            case "response.output_text.delta" | "response.refusal.delta":
                self._add_delta("text", delta)
            case "response.reasoning_summary_text.delta" | "response.reasoning_text.delta":
                self._add_delta("thinking", delta)
            case "response.reasoning_summary_part.added" if self.thinking:
                self._add_delta("thinking", "\n\n")
            case "response.output_item.added":
                self.size += 1
                self._open_calls += dig(event, "item", "type") in _CALLS
            case "response.output_item.done":
                self.size += 1
                self.native_size += len(json_text(event))
                self._items.append(mapping(event.get("item")))
            case "response.completed" | "response.incomplete" | "response.failed" as kind:
                self._finish(mapping(event.get("response")), kind.removeprefix("response."))
            case None if event.get("object") == "response":
                self._finish(event, string(event.get("status")))
            case _:
                self.size += len(delta)

    def native(self) -> list[Json]:
        """Returns the output items to resend for their reasoning, less the call fields that `Call` has."""
        if not any(item.get("type") == "reasoning" or item.get("phase") for item in self._items):
            return []
        kept: list[Json] = []
        for item in self._items:
            match item.get("type"):
                case "function_call" | "custom_tool_call":
                    kept.append({key: item[key] for key in ("type", "id", "namespace") if item.get(key)})
                case "message":
                    kept.append(item)
                # With `store: false`, the server cannot look up a reasoning item that is only an id.
                case "reasoning" if item.get("encrypted_content") or item.get("content"):
                    kept.append({key: value for key, value in item.items() if value is not None})
                case "reasoning":
                    return []
        # The server rejects reasoning that lacks the item that it led to.
        while kept and kept[-1]["type"] == "reasoning":
            kept.pop()
        return kept

    def _finish(self, response: Json, status: str) -> None:
        if self.closed:
            return
        self.closed = True
        self._read_openai_usage(mapping(response.get("usage")), "input_tokens", "output_tokens")
        self._items = max(self._items, mappings(response.get("output")), key=len)
        parts = [part for item in self._items_of_type("message") for part in mappings(item.get("content"))]
        text = "".join(string(part.get("text") or part.get("refusal")) for part in parts)
        if not self.thinking:
            items = self._items_of_type("reasoning")
            thoughts = [mappings(item.get("summary") or item.get("content")) for item in items]
            self._add_delta("thinking", "\n\n".join(string(part.get("text")) for part in chain(*thoughts)))
        if not self.text:
            self._add_delta("text", text)
        elif text:
            self.text = [text]
        for item in self._items_of_type(*_CALLS):
            call = DraftCall(string(item.get("call_id") or item.get("id")), string(item.get("name")))
            arguments = item.get("arguments")
            if item["type"] == "custom_tool_call":
                arguments = {_FREEFORM_ARGUMENT.get(call.tool, "input"): string(item.get("input"))}
            self._add_arguments(call, arguments)
            self.calls.append(call)
        self.stop = self._stop(response, status, any(part.get("refusal") for part in parts))
        if self.text and not text:
            # The message was truncated before it became an item, so the items are incomplete.
            self._items = []

    def _stop(self, response: Json, status: str, refused: bool) -> Stop:
        self.explanation = string(dig(response, "incomplete_details", "reason"))
        if refused:
            return "refusal"
        if (stop := read_stop(self.explanation or status, unknown="done")) != "done":
            return stop
        if "incomplete" in (status, response.get("status"), *(item.get("status") for item in self._items)):
            return "length"
        return "aborted" if self._open_calls > len(self.calls) else "done"

    def _items_of_type(self, *kinds: str) -> list[Json]:
        return [item for item in self._items if item.get("type") in kinds]


class Responses(Format):
    path = "/responses"
    reader = ResponsesReader

    def __init__(self, target: Target) -> None:
        super().__init__(target)
        self._freeform = target.freeform_tools and takes_freeform_tools(target.model_id)
        # The type of each call in the last assistant message, by id. Its result must be of the same type.
        self._call_types: dict[str, str] = {}

    def request(self, prompt: Prompt, items: list[Raw]) -> Json:
        target = self.target
        body: Json = {"model": target.model_id, "stream": True, "store": False}
        if target.can_reason:
            body["include"] = ["reasoning.encrypted_content"]
            effort = target.accepted_effort
            body["reasoning"] = non_empty(effort=effort, summary=None if effort == "none" else "auto")
        if target.needs_cache_control:
            body["cache_control"] = {"type": "ephemeral"}
        body |= non_empty(
            prompt_cache_key=target.cache_key,
            max_output_tokens=target.max_output_tokens,
            instructions=prompt.system,
            tools=[self._tool(tool) for tool in prompt.tools],
        )
        return body | {"input": items}

    def user(self, content: Content) -> list[Json]:
        return [{"type": "message", "role": "user", "content": _parts(content)}]

    def assistant(self, text: str, calls: Sequence[Call], native: list[Json]) -> list[Json]:
        # A native item's id belongs to its type, so such a call is resent as it came.
        came_as = (item["type"] for item in native if item["type"] in _CALLS)
        self._call_types = {call.wire_id: next(came_as, None) or self._call_type(call) for call in calls}
        made = [_call_item(call, self._call_types[call.wire_id]) for call in calls]
        if native:
            return [item | made.pop(0) if item["type"] in _CALLS else item for item in native]
        return [{"type": "message", "role": "assistant", "content": text}, *made] if text else made

    def results(self, results: Sequence[Result]) -> list[Json]:
        return [
            {
                "type": f"{self._call_types.get(result.wire_id, 'function_call')}_output",
                "call_id": result.wire_id,
                "output": _parts(result.content) if result.content.pictures else result.content.text,
            }
            for result in results
        ]

    def _tool(self, tool: ToolSpec) -> Json:
        if tool.grammar and self._freeform:
            grammar = {"type": "grammar", "syntax": "lark", "definition": tool.grammar}
            return {"type": "custom", "name": tool.name, "description": tool.description, "format": grammar}
        # Unless `strict` is off, the model fills in every optional argument.
        return {"type": "function", **tool.as_function(), "strict": False}

    def _call_type(self, call: Call) -> str:
        return "custom_tool_call" if self._freeform and call.tool in _FREEFORM_ARGUMENT else "function_call"


def _call_item(call: Call, kind: str) -> Json:
    item: Json = {"type": kind, "call_id": call.wire_id, "name": call.tool}
    if kind == "function_call":
        return item | {"arguments": json_text(call.arguments)}
    # The one argument may go by another name, and a call that was cut off has none.
    return item | {"input": next((each for each in call.arguments.values() if isinstance(each, str)), "")}


def _parts(content: Content) -> list[Json]:
    images = [{"type": "input_image", "image_url": each.url, "detail": "auto"} for each in content.pictures]
    return [{"type": "input_text", "text": content.text}, *images]
