"""Works out which MCP servers apply, by merging the user's, the project's and a client's config."""

import os
import re
import shlex
from collections.abc import Collection, Mapping, Sequence
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec import Struct

from harness_protocol.mcp import McpServer, McpSource
from harness_server.common.spelling import nearest, normalize
from harness_server.common.text import clip
from harness_server.mcp.launch import LaunchConfig, configured_values, expand_variables, prepare
from harness_server.permissions import mcp_names
from harness_server.processes.stdio import Unreachable
from harness_server.redaction import Redactor
from harness_server.redaction.command_lines import hide_keys
from harness_server.settings.schema import Settings


class ConfigLayer(Struct, frozen=True):
    """The MCP servers that one source defines."""

    source: McpSource
    servers: Mapping[str, McpServer]
    # The folder in which the servers' commands start.
    folder: Path
    trusted: bool = True
    # Whether the source is a file of Claude Code's, whose variables are expanded as they are there.
    claude_code: bool = False


class ServerEntry(Struct, frozen=True):
    """One MCP server's config after all sources are merged."""

    name: str
    source: McpSource
    config: McpServer
    enabled: bool
    trusted: bool
    disabled_tools: tuple[str, ...]
    # An enabled and trusted server has exactly one of these two.
    launch: LaunchConfig | None = None
    problem: str | None = None
    # Each source's `enabled_tools`. A tool must be in all of them.
    enabled_tools: tuple[tuple[str, ...], ...] = ()

    def is_tool_enabled(self, tool: str) -> bool:
        return self.is_tool_listed(tool) and not any(
            self._matches(each, tool) for each in self.disabled_tools
        )

    def is_tool_listed(self, tool: str) -> bool:
        """Whether `enabled_tools` lets a tool through. Names are exact: a loose match adds tools."""
        return all(any(full_name(self.name, each) == tool for each in names) for names in self.enabled_tools)

    def check_disabled_tools(self, tools: Collection[str]) -> str | None:
        """Returns an error message if a name in `disabled_tools` looks like a typo for an enabled tool."""
        enabled = [mcp_names.split(tool)[1] for tool in tools if self.is_tool_enabled(tool)]
        for pattern in self.disabled_tools:
            if any(self._matches(pattern, tool) for tool in tools):
                continue
            if near := nearest(self._bare_name(pattern), enabled):
                return (
                    f"`disabled_tools` of the MCP server {self.name} has {clip(pattern, 80)}, which is none "
                    f"of its tools. The nearest is {near}. Correct the name, or remove it."
                )
        return None

    def _matches(self, pattern: str, tool: str) -> bool:
        """Whether a `disabled_tools` entry matches a tool. It may use `*`, in any case or punctuation."""
        given = normalize(mcp_names.split(tool)[1])
        patterns = ("*".join(map(normalize, each.split("*"))) for each in (pattern, self._bare_name(pattern)))
        return full_name(self.name, pattern) == tool or any(fnmatchcase(given, each) for each in patterns)

    def _bare_name(self, pattern: str) -> str:
        return re.sub(rf"(?i)^(mcp__)?{re.escape(self.name)}(__|[./:])", "", pattern.strip())


def full_name(server: str, tool: str) -> str:
    """Returns a tool's `mcp__SERVER__TOOL` name, whether or not `tool` has the prefix already."""
    return mcp_names.tool_name(server, tool.removeprefix(f"{mcp_names.PREFIX}{server}__"))


def target(server: McpServer) -> str:
    return server.url or clip(shlex.join([server.command or "", *server.args]), 2000)


def shown_target(server: McpServer) -> str:
    """Returns a server's command or address without the keys that are written in it."""
    text = server.url or shlex.join([server.command or "", *server.args])
    return clip(Redactor(configured_values([server])).redact(hide_keys(text)), 2000)


def project_keys(settings: Settings, project: Path, within: Path) -> list[str]:
    """Lists the `[projects."PATH"]` tables for a folder `within` a project, outermost first."""
    folders = [project / each for each in (*reversed(within.parents), within)]
    paths = {key: Path(os.path.realpath(os.path.expanduser(key))) for key in settings.projects}
    return [key for folder in folders for key, path in paths.items() if path == folder]


def resolve_servers(
    layers: Sequence[ConfigLayer], env: Mapping[str, str], withheld: Collection[str]
) -> dict[str, ServerEntry]:
    """Merges the layers into one entry per server. The last wins, but a trusted "off" stays off."""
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
        if enabled and layer.trusted and not (problem := _check_misspelt_table(name, layers, chosen)):
            try:
                expanded = server
                # A client has already expanded its own variables.
                if layer.source != "client":
                    expanded = expand_variables(server, env, withheld, as_claude_code=layer.claude_code)
                launch = prepare(name, expanded, layer.folder, env)
            except Unreachable as error:
                problem = f"The MCP server {name} {error}"
        off = tuple(tool for each in switches[name] for tool in each.disabled_tools)
        on = tuple(each.enabled_tools for each in switches[name] if each.enabled_tools is not None)
        found[name] = ServerEntry(
            name, layer.source, server, enabled, layer.trusted, off, launch, problem, on
        )
    return found


def _check_misspelt_table(name: str, layers: Sequence[ConfigLayer], servers: Collection[str]) -> str | None:
    """Returns an error message if a table that restricts no server looks like a typo for this one's name."""
    for layer in (each for each in layers if each.trusted):
        tables = {mcp_names.server_name(given): each for given, each in layer.servers.items()}
        # An empty table under the right name says that the other is meant for another server.
        if tables.get(name) == McpServer():
            continue
        for other, table in tables.items():
            restricts = table.disabled_tools or table.enabled_tools is not None or not table.enabled
            if restricts and other not in servers and nearest(other, [name]):
                return (
                    f"The MCP server {name} is not started, since [mcp.{other}] restricts a server that does "
                    f"not exist here. If it means this one, rename it to [mcp.{name}]. If not, remove it, or "
                    f"add an empty [mcp.{name}] beside it."
                )
    return None
