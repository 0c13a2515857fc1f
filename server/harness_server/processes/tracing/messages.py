"""What the daemon sends to a session's tracer. It answers each with the number of its open segment."""

import msgspec
from msgspec import Struct


class Start(Struct, frozen=True, tag=True):
    """The first message. `folder` holds the session's segments. The root and `own_git_folder` are covered."""

    folder: str
    objects: str
    root: str
    own_git_folder: str | None
    logged_through: int


class Attach(Struct, frozen=True, tag=True):
    """Comes with the seccomp listener of a command that has just started, and today's budget."""

    command: str
    max_bytes: int


class Rotate(Struct, frozen=True, tag=True):
    """Closes the segment, so that the daemon can read it. With `whole`, it includes files that are open."""

    live: frozenset[str]
    whole: bool


class Release(Struct, frozen=True, tag=True):
    """Lets the tracer exit as soon as it has no command."""


Message = Start | Attach | Rotate | Release
DECODER = msgspec.msgpack.Decoder(Message)
MAX_BYTES = 1 << 16
