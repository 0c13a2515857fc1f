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
    args: tuple[str, ...] = ()
    env: dict[str, str] = field(default_factory=dict)
    cwd: str | None = None
    url: str | None = None
    headers: dict[str, str] = field(default_factory=dict)
    # Use SSE, the transport that came before streamable HTTP.
    sse: bool = False
    timeout: Seconds = 300
    start_timeout: Seconds = 30
    enabled: bool = True
    disabled_tools: tuple[str, ...] = ()
    # If set, every tool that is not named here is off.
    enabled_tools: tuple[str, ...] | None = None
    # If set, a command inherits only these variables, and basic ones such as PATH.
    env_vars: tuple[str, ...] | None = None
    # Whether `${VAR}` is expanded.
    expand: bool = True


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
