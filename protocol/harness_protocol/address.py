"""Where a running daemon listens."""

from msgspec import Struct


class Address(Struct):
    """The content of `daemon.json`, which clients read to find the running daemon."""

    pid: int
    version: str
    socket: str
    url: str | None
