"""The `Record` type of a session's log (an event with its metadata), and helpers for ids and times."""

import hashlib
import secrets
from collections.abc import Mapping
from datetime import UTC, datetime, timedelta

from msgspec import Struct, field, structs

from harness_protocol.events import Event
from harness_server.store.metadata import TYPE_FOR, Metadata

_UNSET = Metadata()


class Record(Struct, frozen=True):
    event: Event
    # Always of the event's own type in `metadata.py`.
    meta: Metadata = _UNSET
    # The bytes of the event's images, by id. Only set on a record that is being written.
    blobs: Mapping[str, bytes] = field(default_factory=dict)
    # An idempotency key: no two records of a session can share one.
    key: str | None = None

    def __post_init__(self) -> None:
        expected = TYPE_FOR[type(self.event)]
        if self.meta is _UNSET:
            structs.force_setattr(self, "meta", expected())
        elif type(self.meta) is not expected:
            raise TypeError(f"A {type(self.event).__name__} event takes {expected}, not {type(self.meta)}.")


def new_id() -> str:
    return secrets.token_hex(8)


def digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()


def now(plus_seconds: float = 0) -> str:
    time = datetime.now(UTC) + timedelta(seconds=plus_seconds)
    return time.isoformat(timespec="microseconds").replace("+00:00", "Z")
