"""The protocol's types for MCP servers' config and health."""

from collections.abc import Mapping
from typing import Annotated, Literal

from msgspec import Meta, Struct, field

from harness_protocol.values import one_of

MAX_SERVERS = 100

Seconds = Annotated[float, Meta(gt=0, le=86_400)]
McpSource = Literal["settings", "project", "client"]
McpStatus = Literal["ready", "starting", "failed", "needs_login", "off", "untrusted"]


class McpServer(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """An MCP server's config: a `command` or a `url`. With neither, it disables a server or its tools."""

    command: str | None = None
    """A stdio server."""
    args: tuple[str, ...] = ()
    """Its arguments."""
    env: dict[str, str] = field(default_factory=dict)
    """Extra variables."""
    cwd: str | None = None
    """Defaults to the session's folder, or a project server's root."""
    url: str | None = None
    """An HTTP server."""
    headers: dict[str, str] = field(default_factory=dict)
    """Sent with every request."""
    sse: bool = False
    """Uses the older SSE transport."""
    timeout: Seconds = 300
    """Seconds for a call."""
    start_timeout: Seconds = 30
    """Seconds to start."""
    enabled: bool = True
    """Whether it is used."""
    disabled_tools: tuple[str, ...] = ()
    """Names or `*` patterns to turn off."""
    enabled_tools: tuple[str, ...] | None = None
    """If set, the only tools offered."""
    env_vars: tuple[str, ...] | None = None
    """If set, the only variables inherited, besides basics like `PATH`."""
    expand: bool = True
    """Expands `${VAR}` and `${VAR:-default}`."""


class ProjectServer(Struct, frozen=True):
    """An MCP server that is defined in the project's file at `path`."""

    name: str
    path: str
    server: McpServer


class McpTool(Struct, frozen=True):
    """A tool of an MCP server. `name` is the one that rules and the model use, as in `mcp__files__read`."""

    name: str
    enabled: bool
    description: str | None = None


class McpHealth(Struct, frozen=True):
    """An MCP server's status. `target` is its command or URL as written, and `problem` says what to fix."""

    name: str
    source: Annotated[str, one_of(McpSource)]
    target: str
    status: Annotated[str, one_of(McpStatus)]
    problem: str | None = None
    tools: tuple[McpTool, ...] = ()


class McpList(Struct, frozen=True):
    servers: list[McpHealth]
    warnings: list[str]


class McpLogin(Struct, frozen=True):
    """A sign-in that has begun, with the `url` to open. Both fields are null if the server needs none."""

    login_id: str | None
    url: str | None


def check_servers(servers: Mapping[str, McpServer]) -> None:
    if len(servers) > MAX_SERVERS:
        raise ValueError(f"there are over {MAX_SERVERS} MCP servers")
    for name, server in servers.items():
        if server.command and server.url:
            problem = "has both `command` and `url`. Keep one"
        elif not server.command and (server.args or server.env or server.cwd):
            problem = "needs `command`, since it has `args`, `env` or `cwd`"
        elif not server.url and (server.headers or server.sse):
            problem = "needs `url`, since it has `headers` or `sse`"
        else:
            continue
        raise ValueError(f"the MCP server `{name[:80]}` {problem}")
