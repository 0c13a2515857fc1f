"""One handler for each row of the method table. Importing a module registers its handlers."""

from harness_server.api.caller import HANDLERS
from harness_server.api.handlers import (  # noqa: F401
    approvals,
    changes,
    client_tools,
    daemon,
    devices,
    doctor,
    events,
    instructions,
    mcp,
    memory,
    permissions,
    sessions,
    settings,
    skills,
    traces,
    trust,
    turns,
    views,
    worktrees,
)

__all__ = ["HANDLERS"]
