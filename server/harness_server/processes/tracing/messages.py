"""What the daemon sends to a session's tracer. It answers each with the number of its open segment."""

import msgspec
from msgspec import Struct


class Start(Struct, frozen=True, tag=True):
    """The first message. `folder` holds the session's segments, and `areas` are the folders to cover."""

    folder: str
    objects: str
    areas: tuple[str, ...]
    max_bytes: int
    logged_through: int


class Attach(Struct, frozen=True, tag=True):
    """Comes with the seccomp listener of a command that has just started."""

    command: str


class Rotate(Struct, frozen=True, tag=True):
    """Closes the segment, so that the daemon can read it. With `whole`, it includes files that are open."""

    live: frozenset[str]
    whole: bool


class Release(Struct, frozen=True, tag=True):
    """Lets the tracer exit as soon as it has no command."""


Message = Start | Attach | Rotate | Release
DECODER = msgspec.msgpack.Decoder(Message)
MAX_BYTES = 1 << 16
