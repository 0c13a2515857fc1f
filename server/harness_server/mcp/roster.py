"""Which servers hold in one place, from the user's settings, the project and a client."""

import shlex
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct

from harness_protocol.mcp import McpServer, McpSource
from harness_server.mcp.launch import Launch, expanded, prepare
from harness_server.permissions import mcp_names
from harness_server.text import clip
from harness_server.workspace.peer import Unreachable


class Layer(Struct, frozen=True):
    source: McpSource
    servers: Mapping[str, McpServer]
    # Where its commands start.
    folder: Path
    trusted: bool = True


class Entry(Struct, frozen=True):
    name: str
    source: McpSource
    config: McpServer
    enabled: bool
    trusted: bool
    disabled_tools: tuple[str, ...]
    # One of these is set, if it is enabled and trusted.
    launch: Launch | None = None
    problem: str | None = None

    def has_on(self, tool: str) -> bool:
        return not any(full_name(self.name, each) == tool for each in self.disabled_tools)


def full_name(server: str, tool: str) -> str:
    """A tool may be written with its server or without."""
    return mcp_names.tool_name(server, tool.removeprefix(f"{mcp_names.PREFIX}{server}__"))


def target(server: McpServer) -> str:
    return server.url or clip(shlex.join([server.command or "", *server.args]), 2000)


def entries(layers: Sequence[Layer], env: Mapping[str, str], withheld: Collection[str]) -> dict[str, Entry]:
    """A later layer's server replaces an earlier one's. What a trusted layer turns off stays off."""
    chosen: dict[str, tuple[Layer, McpServer]] = {}
    switches: dict[str, list[McpServer]] = {}
    for layer in sorted(layers, key=lambda layer: layer.trusted):
        for given, server in layer.servers.items():
            name = mcp_names.server_name(given)
            switches.setdefault(name, []).extend([server] if layer.trusted else [])
            if server.command or server.url:
                chosen[name] = layer, server
    found = {}
    for name, (layer, server) in sorted(chosen.items()):
        enabled, launch, problem = all(each.enabled for each in switches[name]), None, None
        if enabled and layer.trusted:
            try:
                # A client has filled in its own variables.
                filled = server if layer.source == "client" else expanded(server, env, withheld)
                launch = prepare(name, filled, layer.folder, env)
            except Unreachable as error:
                problem = f"The MCP server {name} {error}"
        off = tuple(tool for each in switches[name] for tool in each.disabled_tools)
        found[name] = Entry(name, layer.source, server, enabled, layer.trusted, off, launch, problem)
    return found
