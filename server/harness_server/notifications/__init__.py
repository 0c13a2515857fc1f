"""Notifies a user who is away that an approval waits, or that a turn has stopped."""

from harness_server.notifications.sender import problems
from harness_server.notifications.triggers import run

__all__ = ["problems", "run"]
