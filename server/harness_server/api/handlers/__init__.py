"""One handler for each row of the method table. Importing a module registers its handlers."""

from harness_server.api.caller import HANDLERS
from harness_server.api.handlers import (
    approvals,
    client_tools,
    daemon,
    devices,
    doctor,
    instructions,
    mcp,
    memory,
    permissions,
    sessions,
    settings,
    skills,
    traces,
    worktrees,
)

__all__ = [
    "HANDLERS",
    "approvals",
    "client_tools",
    "daemon",
    "devices",
    "doctor",
    "instructions",
    "mcp",
    "memory",
    "permissions",
    "sessions",
    "settings",
    "skills",
    "traces",
    "worktrees",
]
