"""Turns a session's events into the lines of a Claude Code transcript, which hook scripts read."""

from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from pathlib import Path
from typing import Any

import msgspec

from harness_protocol import events as ev
from harness_server.hooks import payload
from harness_server.tools.tool import ToolError


class TranscriptLines:
    """Encodes one session's events in order, over any number of calls."""

    def __init__(self, folder: Path, is_sidechain: bool) -> None:
        self._folder, self._is_sidechain = folder, is_sidechain
        self._waiting: dict[str, ev.UserMessage] = {}
        self._reply: dict[str, Any] = {}
        self._daemon_calls: set[str] = set()
        self._last_id: str | None = None

    def encode(self, events: Iterable[ev.Event], redact: Callable[[str], str]) -> Iterator[bytes]:
        """Yields a line of JSON for each message, call and result. Does blocking I/O."""
        for event in events:
            if message := self._message(event):
                line: dict[str, Any] = {
                    "type": message["role"],
                    "message": message | {"content": _redacted(message["content"], redact)},
                    "uuid": f"{event.session_id}-{event.seq}",
                    "parentUuid": self._last_id,
                    "sessionId": event.session_id,
                    "timestamp": event.time,
                    "cwd": str(self._folder),
                    "isSidechain": self._is_sidechain,
                    "userType": "external",
                } | ({"isCompactSummary": True} if isinstance(event, ev.Compacted) else {})
                self._last_id = line["uuid"]
                yield msgspec.json.encode(line) + b"\n"

    def _message(self, event: ev.Event) -> dict[str, Any] | None:
        match event:
            case ev.UserMessage():
                self._waiting[event.message_id] = event
            case ev.MessageDelivered() if event.message_id in self._waiting:
                return {"role": "user", "content": self._waiting.pop(event.message_id).text}
            case ev.AssistantMessage():
                # As in Claude Code, a reply's text and each of its calls are lines with one id and usage.
                self._reply = _reply(event)
                return (
                    self._reply | {"content": [{"type": "text", "text": event.text}]} if event.text else None
                )
            case ev.ToolCall(by_daemon=True):
                self._daemon_calls.add(event.call_id)
            case ev.ToolCall():
                return self._reply | {"role": "assistant", "content": [self._tool_use(event)]}
            case ev.ToolResult() if event.call_id not in self._daemon_calls:
                result = {
                    "tool_use_id": event.call_id,
                    "content": event.output,
                    "is_error": event.status != "ok",
                }
                return {"role": "user", "content": [{"type": "tool_result"} | result]}
            case ev.Compacted(summary=str()):
                return {"role": "user", "content": event.summary}
        return None

    def _tool_use(self, call: ev.ToolCall) -> dict[str, Any]:
        name, given = call.tool, call.arguments
        # A malformed call is written as the model made it.
        with suppress(ToolError, LookupError, ValueError, TypeError):
            seen = payload.call_payload("PreToolUse", 0, call.call_id, call.tool, given, self._folder)
            name, given = seen["tool_name"], seen["tool_input"]
        return {"type": "tool_use", "id": call.call_id, "name": name, "input": given}


def _reply(event: ev.AssistantMessage) -> dict[str, Any]:
    used = event.usage
    usage = {
        "input_tokens": max(0, used.input_tokens - used.cache_read_tokens - used.cache_write_tokens),
        "cache_read_input_tokens": used.cache_read_tokens,
        "cache_creation_input_tokens": used.cache_write_tokens,
        "output_tokens": used.output_tokens,
    }
    return {"id": event.item_id, "type": "message", "role": "assistant", "model": event.model, "usage": usage}


def _redacted(value: Any, redact: Callable[[str], str]) -> Any:
    if isinstance(value, dict):
        return {key: _redacted(each, redact) for key, each in value.items()}
    if isinstance(value, list):
        return [_redacted(each, redact) for each in value]
    return redact(value) if isinstance(value, str) else value
