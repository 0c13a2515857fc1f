"""The sandbox that commands run in: bubblewrap on Linux, Seatbelt on macOS."""

from harness_server.workspace.sandbox.probe import problem

__all__ = ["problem"]
