"""Builds requests and reads streamed replies in Anthropic's Messages format."""

from collections.abc import Sequence

from msgspec import Raw, Struct, field

from harness_protocol.values import Usage
from harness_server.providers.conversation import Call, Prompt, StreamListener
from harness_server.providers.lenient_json import Json, count, dig, json_text, mapping, mappings, string
from harness_server.providers.limits import DEFAULT_MAX_TOKENS
from harness_server.providers.stop_reasons import read_stop
from harness_server.providers.wire_format import Content, DraftCall, Format, Reader, Result, non_empty

MIN_THINKING_BUDGET = 1024

_EFFORTS = ("low", "medium", "high", "xhigh", "max")
_BUDGETS = {"minimal": 1024, "low": 2048, "medium": 8192, "high": 16_000, "xhigh": 24_000, "max": 64_000}
_CACHE = {"type": "ephemeral"}


class _Block(Struct):
    start: Json
    pieces: dict[str, list[str]] = field(default_factory=dict)
    call: DraftCall | None = None


class AnthropicReader(Reader):
    def __init__(self, listener: StreamListener) -> None:
        super().__init__(listener)
        self._blocks: list[_Block] = []
        self._by_index: dict[int, _Block] = {}
        self._counts: dict[str, int] = {}

    def feed(self, event: Json) -> None:
        index = count(event.get("index"))
        match event.get("type"):
            case "message_start":
                self._read_usage(dig(event, "message", "usage"))
            case "content_block_start":
                self._start(index, mapping(event.get("content_block")))
            case "content_block_delta":
                self._delta(index, mapping(event.get("delta")))
            case "message_delta":
                self._read_usage(event.get("usage"))
                self._read_stop_reason(mapping(event.get("delta")))
            case "message_stop":
                self.stop = self.stop or "done"
                self.closed = True
            case "message":
                for position, block in enumerate(mappings(event.get("content"))):
                    self._start(position, block)
                self._read_usage(event.get("usage"))
                self._read_stop_reason(event)

    def native(self) -> list[Json]:
        """Returns the reply's blocks to resend for its thinking. Tool calls keep only their position."""
        kept: list[Json] = []
        for block in self._blocks:
            whole = block.start | {name: "".join(pieces) for name, pieces in block.pieces.items()}
            match whole.get("type"):
                case "tool_use":
                    kept.append({"type": "tool_use"})
                case "text" if string(whole.get("text")).strip():
                    kept.append({"type": "text", "text": whole["text"]})
                case "thinking" | "redacted_thinking":
                    kept.append(whole)
        # A message may not end in thinking. A truncated one can, and then lacks the signature too.
        while kept and kept[-1]["type"] not in ("text", "tool_use"):
            kept.pop()
        return kept if any(block["type"] not in ("text", "tool_use") for block in kept) else []

    def _start(self, index: int, start: Json) -> _Block:
        block = self._by_index[index] = _Block(start)
        self._blocks.append(block)
        self.size += 1
        self.native_size += len(json_text(start))
        if start.get("type") == "tool_use":
            block.call = DraftCall(string(start.get("id")), string(start.get("name")))
            self.calls.append(block.call)
            self._add_arguments(block.call, start.get("input"))
        self._extend(block, start)
        return block

    def _delta(self, index: int, delta: Json) -> None:
        block = self._by_index.get(index) or self._start(index, {"type": "text"})
        self._extend(block, delta)
        if block.call and (piece := string(delta.get("partial_json"))):
            # Streamed arguments replace any that the block started with.
            if block.start.pop("input", None):
                block.call.fragments.clear()
            self._add_arguments(block.call, piece)

    def _extend(self, block: _Block, source: Json) -> None:
        for name in ("text", "thinking", "signature"):
            if piece := string(source.get(name)):
                block.pieces.setdefault(name, []).append(piece)
        self._add_delta("text", string(source.get("text")))
        self._add_delta("thinking", string(source.get("thinking")))

    def _read_stop_reason(self, fields: Json) -> None:
        if reason := string(fields.get("stop_reason")):
            self.stop = read_stop(reason)
            self.explanation = string(dig(fields, "stop_details", "explanation")) or reason

    def _read_usage(self, usage: object) -> None:
        """Updates token usage from an event, whose counts are cumulative and may omit unchanged ones."""
        self._counts |= {name: count(value) for name, value in mapping(usage).items() if count(value)}
        read = self._counts.get("cache_read_input_tokens", 0)
        written = self._counts.get("cache_creation_input_tokens", 0)
        sent = self._counts.get("input_tokens", 0) + read + written
        self.usage = Usage(sent, self._counts.get("output_tokens", 0), read, written)


class Anthropic(Format):
    path = "/messages"
    reader = AnthropicReader

    def request(self, prompt: Prompt, items: list[Raw]) -> Json:
        limit = self.target.max_output_tokens or DEFAULT_MAX_TOKENS
        # The top-level cache breakpoint follows the end of the history. The one on the system prompt outlasts
        # a compaction and is shared between sessions.
        body = {"model": self.target.model_id, "stream": True, "max_tokens": limit, "cache_control": _CACHE}
        system = [{"type": "text", "text": prompt.system, "cache_control": _CACHE}]
        # Without this, Anthropic buffers a long argument until it ends, which looks like an idle stream.
        eager = non_empty(eager_input_streaming=not self.target.provider.self_hosted)
        tools = [
            {"name": tool.name, "description": tool.description, "input_schema": tool.parameters, **eager}
            for tool in prompt.tools
        ]
        body |= non_empty(
            thinking=self._thinking(limit),
            output_config=non_empty(effort=self._effort()),
            tools=tools,
            system=prompt.system.strip() and system,
        )
        return body | {"messages": items}

    def user(self, content: Content) -> list[Json]:
        return [{"role": "user", "content": _blocks(content)}]

    def assistant(self, text: str, calls: Sequence[Call], native: list[Json]) -> list[Json]:
        blocks: list[Json] = [
            {"type": "tool_use", "id": call.wire_id, "name": call.tool, "input": call.arguments}
            for call in calls
        ]
        if native:
            blocks = [blocks.pop(0) if block["type"] == "tool_use" else block for block in native]
        elif text:
            blocks.insert(0, {"type": "text", "text": text})
        return [{"role": "assistant", "content": blocks}]

    def results(self, results: Sequence[Result]) -> list[Json]:
        blocks = [
            {
                "type": "tool_result",
                "tool_use_id": result.wire_id,
                "content": _blocks(result.content) if result.content.pictures else result.content.text,
                **non_empty(is_error=result.failed),
            }
            for result in results
        ]
        return [{"role": "user", "content": blocks}]

    def _thinking(self, limit: int) -> Json | None:
        effort, kinds = self.target.effort, self.target.info.thinking
        if kinds is None:
            # The model's capabilities are unknown, so thinking is requested only if the user set an effort.
            kinds = frozenset({"adaptive", "disabled"} if effort else ())
        if effort == "none":
            return {"type": "disabled"} if "disabled" in kinds else None
        if "adaptive" in kinds:
            return {"type": "adaptive", "display": "summarized"}
        # The budget comes out of the output limit, so part of that is kept for the answer.
        budget = min(_BUDGETS.get(effort or "", 0), limit * 3 // 4)
        if "enabled" in kinds and budget >= MIN_THINKING_BUDGET:
            return {"type": "enabled", "budget_tokens": budget}
        return None

    def _effort(self) -> str | None:
        """Returns the highest effort level that the model supports, up to the one requested."""
        effort, offered = self.target.effort, self.target.info.efforts
        if effort is None or (effort == "none" and offered is None):
            return None
        levels = _EFFORTS[: _EFFORTS.index(effort) + 1 if effort in _EFFORTS else 1]
        return next((level for level in reversed(levels) if offered is None or level in offered), None)


def _blocks(content: Content) -> list[Json]:
    images = [
        {"type": "image", "source": {"type": "base64", "media_type": each.media_type, "data": each.base64}}
        for each in content.pictures
    ]
    return [{"type": "text", "text": content.text}, *images]
