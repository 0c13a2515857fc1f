"""The Python API of Harness. `docs/reference/python.md` is its manual.

result = harness.run("fix the failing test", approve=lambda request: request.tool == "edit_file")
"""

from harness import events
from harness.client import Client, claim, connect
from harness.connection import Disconnected
from harness.functions import Function
from harness.memory import Memory
from harness.session import Session
from harness.sync import run
from harness.turn import Answer, Result
from harness_protocol import VERSION as __version__
from harness_protocol.editors import Diagnostic, EditorRequest, EditorWrite
from harness_protocol.errors import (
    Conflict,
    Forbidden,
    HarnessError,
    InvalidParams,
    NotFound,
    Overloaded,
    Unauthorized,
)
from harness_protocol.jobs import Job, JobsChanged
from harness_protocol.mcp import McpServer
from harness_protocol.notifications import Delta, Presence, Stalled
from harness_protocol.params import Selection
from harness_protocol.traces import Trace, UsageReport
from harness_protocol.values import Check, Limits, SessionInfo

__all__ = [
    "Answer",
    "Check",
    "Client",
    "Conflict",
    "Delta",
    "Diagnostic",
    "Disconnected",
    "EditorRequest",
    "EditorWrite",
    "Forbidden",
    "Function",
    "HarnessError",
    "InvalidParams",
    "Job",
    "JobsChanged",
    "Limits",
    "McpServer",
    "Memory",
    "NotFound",
    "Overloaded",
    "Presence",
    "Result",
    "Selection",
    "Session",
    "SessionInfo",
    "Stalled",
    "Trace",
    "Unauthorized",
    "UsageReport",
    "__version__",
    "claim",
    "connect",
    "events",
    "run",
]
