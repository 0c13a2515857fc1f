"""Truncates an oversized event so that it fits in one WebSocket frame."""

from typing import Any

import msgspec

from harness_protocol.limits import KIB, MAX_PAYLOAD

EVENT_BLOB = "event-"
# The fields of events that can hold any number of items.
_COLLECTIONS = "arguments files warnings paths restored removed merged git left attachments context checks"


def shorten(body: bytes, limit: int = MAX_PAYLOAD) -> bytes:
    """Cuts the long values in an event's JSON if it is over `limit`, and then sets `whole_blob_id`."""
    if len(body) <= limit:
        return body
    event = msgspec.json.decode(body)
    event["whole_blob_id"] = f"{EVENT_BLOB}{event['seq']}"
    short = msgspec.json.encode(_cut(event, min(16 * KIB, limit // 16)))
    if len(short) > limit:
        # The event has many values, not long ones, so empty its collections.
        emptied = {key: type(event[key])() for key in _COLLECTIONS.split() if key in event}
        short = msgspec.json.encode(_cut(event | emptied, 256))
    return short


def _cut(value: Any, length: int) -> Any:
    match value:
        case str() if len(value) > length:
            return f"{value[:length]}\n[{len(value) - length:,} more characters]"
        case dict():
            return {key: _cut(item, length) for key, item in value.items()}
        case list():
            return [_cut(item, length) for item in value]
    return value
