"""Which servers hold in one place, from the user's settings, the project and a client."""

import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from harness_protocol.mcp import McpServer, McpSource
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip
from harness_server.mcp.launch import LaunchConfig, expand_variables, prepare
from harness_server.permissions import mcp_names
from harness_server.processes.stdio import Unreachable


class ConfigLayer(Struct, frozen=True):
    source: McpSource
    servers: Mapping[str, McpServer]
    # Where its commands start.
    folder: Path
    trusted: bool = True


class ServerEntry(Struct, frozen=True):
    name: str
    source: McpSource
    config: McpServer
    enabled: bool
    trusted: bool
    disabled_tools: tuple[str, ...]
    # One of these is set, if it is enabled and trusted.
    launch: LaunchConfig | None = None
    problem: str | None = None

    def is_tool_enabled(self, tool: str) -> bool:
        return not any(self._names(each, tool) for each in self.disabled_tools)

    def check_disabled_tools(self, tools: Collection[str]) -> str | None:
        """What is wrong, if a name in `disabled_tools` is none of `tools` but is close to one that is on."""
        left_on = [mcp_names.split(tool)[1] for tool in tools if self.is_tool_enabled(tool)]
        for written in self.disabled_tools:
            if any(self._names(written, tool) for tool in tools):
                continue
            if near := nearest(self._own_part(written), left_on):
                return (
                    f"`disabled_tools` of the MCP server {self.name} has {clip(written, 80)}, which is none "
                    f"of its tools. The nearest is {near}. Correct the name, or remove it."
                )
        return None

    def _names(self, written: str, tool: str) -> bool:
        """Case and punctuation do not count, and `*` is a wildcard."""
        given = normalize(mcp_names.split(tool)[1])
        patterns = ("*".join(map(normalize, each.split("*"))) for each in (written, self._own_part(written)))
        return full_name(self.name, written) == tool or any(fnmatchcase(given, each) for each in patterns)

    def _own_part(self, written: str) -> str:
        return re.sub(rf"(?i)^(mcp__)?{re.escape(self.name)}(__|[./:])", "", written.strip())


def full_name(server: str, tool: str) -> str:
    """A tool may be written with its server or without."""
    return mcp_names.tool_name(server, tool.removeprefix(f"{mcp_names.PREFIX}{server}__"))


def target(server: McpServer) -> str:
    return server.url or clip(shlex.join([server.command or "", *server.args]), 2000)


def resolve_servers(
    layers: Sequence[ConfigLayer], env: Mapping[str, str], withheld: Collection[str]
) -> dict[str, ServerEntry]:
    """A later layer's server replaces an earlier one's. What a trusted layer turns off stays off."""
    chosen: dict[str, tuple[ConfigLayer, McpServer]] = {}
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
        if enabled and layer.trusted and not (problem := _misspelt_switch(name, layers, chosen)):
            try:
                # A client has filled in its own variables.
                filled = server if layer.source == "client" else expand_variables(server, env, withheld)
                launch = prepare(name, filled, layer.folder, env)
            except Unreachable as error:
                problem = f"The MCP server {name} {error}"
        off = tuple(tool for each in switches[name] for tool in each.disabled_tools)
        found[name] = ServerEntry(name, layer.source, server, enabled, layer.trusted, off, launch, problem)
    return found


def _misspelt_switch(name: str, layers: Sequence[ConfigLayer], servers: Collection[str]) -> str | None:
    """A table that restricts no server, under nearly this one's name, keeps this one from starting."""
    for layer in (each for each in layers if each.trusted):
        tables = {mcp_names.server_name(given): each for given, each in layer.servers.items()}
        # An empty table under the right name says that the other is meant for another server.
        if tables.get(name) == McpServer():
            continue
        for other, table in tables.items():
            restricts = table.disabled_tools or not table.enabled
            if restricts and other not in servers and nearest(other, [name]):
                return (
                    f"The MCP server {name} is not started, since [mcp.{other}] restricts a server that does "
                    f"not exist here. If it means this one, rename it to [mcp.{name}]. If not, remove it, or "
                    f"add an empty [mcp.{name}] beside it."
                )
    return None
