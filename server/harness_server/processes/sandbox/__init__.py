"""The sandbox that commands run in: bubblewrap on Linux, Seatbelt on macOS."""

from harness_server.processes.sandbox.caches import prune_caches
from harness_server.processes.sandbox.diagnosis import missing_parts
from harness_server.processes.sandbox.git import remove_stale_placeholders
from harness_server.processes.sandbox.hints import failure_hint, outside_hint
from harness_server.processes.sandbox.layout import mounted_in_tmp
from harness_server.processes.sandbox.probe import problem, tracing_problem
from harness_server.processes.sandbox.session import SessionSandbox

__all__ = [
    "SessionSandbox",
    "failure_hint",
    "missing_parts",
    "mounted_in_tmp",
    "outside_hint",
    "problem",
    "prune_caches",
    "remove_stale_placeholders",
    "tracing_problem",
]
