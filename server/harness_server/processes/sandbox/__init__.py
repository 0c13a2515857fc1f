"""The sandbox that commands run in: bubblewrap on Linux, Seatbelt on macOS."""

from harness_server.processes.sandbox.caches import prune_caches
from harness_server.processes.sandbox.git import tidy
from harness_server.processes.sandbox.hints import hint
from harness_server.processes.sandbox.probe import problem
from harness_server.processes.sandbox.wrapping import confined

__all__ = ["confined", "hint", "problem", "prune_caches", "tidy"]
