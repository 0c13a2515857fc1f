"""Tells a user who is away that an approval waits, or that a turn has stopped."""

from harness_server.sessions.notifier.courier import problems
from harness_server.sessions.notifier.watch import run

__all__ = ["problems", "run"]
