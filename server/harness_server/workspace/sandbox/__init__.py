"""The sandbox that commands run in: bubblewrap on Linux, Seatbelt on macOS."""

from harness_server.workspace.sandbox.caches import prune_caches
from harness_server.workspace.sandbox.git import tidy
from harness_server.workspace.sandbox.hints import hint
from harness_server.workspace.sandbox.probe import problem
from harness_server.workspace.sandbox.wrapping import confined

__all__ = ["confined", "hint", "problem", "prune_caches", "tidy"]
