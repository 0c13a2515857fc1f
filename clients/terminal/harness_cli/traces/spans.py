"""Converts a session's trace to OpenTelemetry spans in the GenAI conventions, one OTel trace to a turn."""

import hashlib
import json
from datetime import UTC, datetime, timedelta
from typing import Any

from opentelemetry.sdk.resources import Resource
from opentelemetry.sdk.trace import ReadableSpan
from opentelemetry.sdk.util.instrumentation import InstrumentationScope
from opentelemetry.trace import SpanContext, SpanKind, Status, StatusCode, TraceFlags

from harness import Session
from harness import events as ev
from harness_cli.common import all_events
from harness_protocol import VERSION
from harness_protocol.traces import Trace, TraceEntry, TraceTurn
from harness_protocol.values import Usage

Attributes = dict[str, Any]
# The attributes that hold prompts and outputs: by a turn's id, a call's id, or a step's seq.
Content = dict[str | int, Attributes]

MAX_TEXT = 16_000
# The conventions' name for a provider, where it differs from ours.
_PROVIDERS = {"gemini": "gcp.gemini"}
_EPOCH = datetime.fromtimestamp(0, UTC)


def build_spans(trace: Trace, content: Content | None) -> list[ReadableSpan]:
    builder = _SpanBuilder(trace, content)
    turns = {turn.number: builder.turn(turn) for turn in trace.turns}
    # Between turns, only a compaction becomes a span.
    entries = (entry for entry in trace.entries if entry.turn is not None or entry.kind == "compaction")
    return [*turns.values(), *(builder.entry(entry, turns.get(entry.turn or 0)) for entry in entries)]


class _SpanBuilder:
    def __init__(self, trace: Trace, content: Content | None) -> None:
        self._trace, self._content = trace, content
        self._scope = InstrumentationScope("harness", VERSION)
        named = Resource.create().attributes["service.name"]
        # A service name from the environment takes precedence.
        name = "harness" if str(named).startswith("unknown_service") else named
        self._resource = Resource.create({"service.name": name, "service.version": VERSION})

    def turn(self, turn: TraceTurn) -> ReadableSpan:
        failure = turn.error.kind if turn.error else "checks_failed" if turn.verdict == "failed" else None
        attributes = {
            "gen_ai.operation.name": "invoke_agent",
            "gen_ai.agent.name": "harness",
            **_model_attributes(turn.model),
            **_usage_attributes(turn.totals.usage, turn.totals.cost),
            "harness.turn": turn.number,
            "harness.stop_reason": turn.stop_reason,
            "harness.verdict": turn.verdict,
            "harness.waiting_ms": turn.totals.waiting_ms,
            "harness.tools": self._trace.tools,
            "harness.copied": turn.copied or None,
            "error.type": failure,
            **(self._content or {}).get(turn.turn_id, {}),
        }
        why = turn.error.message if turn.error else ""
        times = turn.start, turn.totals.duration_ms
        return self._span("invoke_agent harness", turn.turn_id, None, times, attributes, why)

    def entry(self, entry: TraceEntry, parent: ReadableSpan | None) -> ReadableSpan:
        name = f"{entry.kind} {entry.name}".strip()
        attributes: Attributes = {
            "harness.kind": entry.kind,
            "harness.seq": entry.seq,
            "harness.step": entry.step,
            "harness.status": entry.status,
            "gen_ai.tool.call.id": entry.call_id,
        }
        if entry.failed:
            attributes["error.type"] = _error_type(entry)
        if entry.model and entry.usage and (entry.kind == "step" or entry.usage != Usage()):
            attributes |= {"gen_ai.operation.name": "chat", **_model_attributes(entry.model)}
            attributes |= _usage_attributes(entry.usage, entry.cost)
            name = f"chat {attributes['gen_ai.request.model']}"
        elif entry.kind == "call":
            name = f"execute_tool {entry.name}"
            attributes |= {
                "gen_ai.operation.name": "execute_tool",
                "gen_ai.tool.name": entry.name,
                "gen_ai.tool.type": "function",
            }
        if self._content is not None:
            attributes["harness.text"] = entry.text or None
            attributes |= self._content.get(entry.call_id or "" if entry.kind == "call" else entry.seq, {})
        times = entry.start, entry.duration_ms
        return self._span(name, f"{entry.seq} {entry.kind}", parent, times, attributes, entry.detail)

    def _span(
        self,
        name: str,
        key: str,
        parent: ReadableSpan | None,
        times: tuple[str, int],
        attributes: Attributes,
        why: str,
    ) -> ReadableSpan:
        # Ids come from the log, so a second export repeats the first.
        digest = hashlib.sha256(f"{self._trace.session_id} {key}".encode()).digest()
        parent_context = parent.context if parent else None
        trace_id = parent_context.trace_id if parent_context else int.from_bytes(digest[:16])
        start = (datetime.fromisoformat(times[0]) - _EPOCH) // timedelta(microseconds=1) * 1000
        status = Status()
        if attributes.get("error.type"):
            # The error's description quotes output, so it is sent only with --content.
            status = Status(StatusCode.ERROR, why if self._content is not None else None)
        attributes["gen_ai.conversation.id"] = self._trace.session_id
        return ReadableSpan(
            name,
            SpanContext(trace_id, int.from_bytes(digest[16:24]), False, TraceFlags(TraceFlags.SAMPLED)),
            parent_context,
            self._resource,
            {key: value for key, value in attributes.items() if value is not None},
            kind=SpanKind.CLIENT if attributes.get("gen_ai.operation.name") == "chat" else SpanKind.INTERNAL,
            status=status,
            start_time=start,
            end_time=start + times[1] * 1_000_000,
            instrumentation_scope=self._scope,
        )


def _error_type(entry: TraceEntry) -> str:
    if entry.kind == "pause":
        return entry.name
    return f"{entry.kind}_failed" if entry.status in ("error", None) else str(entry.status)


def _model_attributes(name: str) -> Attributes:
    provider, _, model = name.partition("/")
    return {"gen_ai.provider.name": _PROVIDERS.get(provider, provider), "gen_ai.request.model": model}


def _usage_attributes(usage: Usage, cost: float | None) -> Attributes:
    return {
        "gen_ai.usage.input_tokens": usage.input_tokens,
        "gen_ai.usage.output_tokens": usage.output_tokens,
        "gen_ai.usage.cache_read.input_tokens": usage.cache_read_tokens,
        "gen_ai.usage.cache_write.input_tokens": usage.cache_write_tokens,
        "harness.usage.estimated": usage.estimated or None,
        "harness.cost": cost,
    }


async def read_content(session: Session, trace: Trace) -> Content:
    """Reads full prompts, replies and tool outputs from the events, since a trace has only a line of each."""
    content: Content = {}
    messages: dict[str, str] = {}
    inputs: dict[str, list[Attributes]] = {}
    called = {entry.seq for entry in trace.entries if entry.kind == "call"}
    async for event in all_events(session):
        match event:
            case ev.UserMessage():
                messages[event.message_id] = event.text
            case ev.MessageDelivered(turn_id=str(turn_id)):
                inputs.setdefault(turn_id, []).append(_message("user", messages.pop(event.message_id, "")))
                content[turn_id] = {"gen_ai.input.messages": json.dumps(inputs[turn_id])}
            case ev.AssistantMessage() if event.text:
                finish = "tool_call" if event.seq + 1 in called else "stop"
                reply = _message("assistant", event.text) | {"finish_reason": finish}
                content[event.seq] = {"gen_ai.output.messages": json.dumps([reply])}
            case ev.ToolCall():
                arguments = json.dumps(event.arguments)[:MAX_TEXT]
                content[event.call_id] = {"gen_ai.tool.call.arguments": arguments}
            case ev.ToolResult():
                content[event.call_id]["gen_ai.tool.call.result"] = event.output[:MAX_TEXT]
    return content


def _message(role: str, text: str) -> Attributes:
    return {"role": role, "parts": [{"type": "text", "content": text[:MAX_TEXT]}]}
