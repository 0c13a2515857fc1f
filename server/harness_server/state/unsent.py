"""Remembers what a user's message brought with it, until a request has carried the message."""

from msgspec import Struct


class Unsent(Struct):
    """What the model would know only from one message. It is forgotten if that is withdrawn."""

    # The digest of each attached file, with the one that the model had seen before, by path.
    seen: dict[str, tuple[str, str | None]]
    touched: set[str]
    skill: str | None
    skill_folder: str | None
