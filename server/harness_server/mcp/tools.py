"""Offers one session's MCP servers to its toolbox as tools, and runs the calls to them."""

import asyncio
import difflib
import time
from collections.abc import Awaitable, Callable, Mapping
from functools import partial
from pathlib import Path
from urllib.parse import quote, urlsplit

from msgspec.structs import replace

from harness_protocol.errors import InvalidParams
from harness_server.common.text import clip, escape_tags
from harness_server.mcp import exposure, proxy_tool
from harness_server.mcp.changed_server import with_review
from harness_server.mcp.config import ServerEntry, target
from harness_server.mcp.listing import RemoteTool
from harness_server.mcp.pool import ServerPool
from harness_server.mcp.results import output_of
from harness_server.mcp.server import Server
from harness_server.mcp.tool_filter import ToolFilter
from harness_server.permissions import hosts, mcp_names
from harness_server.permissions.access import Internal, Outside
from harness_server.processes.stdio import Unreachable
from harness_server.providers.lenient_json import string
from harness_server.redaction import Redactor
from harness_server.store.records import digest
from harness_server.tools.external import Arguments, external_tool
from harness_server.tools.tool import Context, Output, Tool, ToolError

PROGRESS_PAUSE_SECONDS = 0.1


def access_to(server: str) -> Outside:
    """Returns the access that any call to a server needs. Its claims that a tool is read-only are ignored."""
    return Outside(f"the MCP server {server}")


class McpTools:
    def __init__(
        self,
        pool: ServerPool,
        tool_filter: ToolFilter,
        load_entries: Callable[[], Awaitable[Mapping[str, ServerEntry]]],
        warn: Callable[[str], Awaitable[None]],
        spill: Path,
    ) -> None:
        self._pool, self._tool_filter, self._spill = pool, tool_filter, spill
        self._load_entries, self._warn = load_entries, warn
        # `refresh` replaces these two whole, since the gate reads them in a thread.
        self._entries: Mapping[str, ServerEntry] = {}
        self._servers: Mapping[str, Server] = {}
        # Each server's last warning, which is not repeated.
        self._warned: dict[str, str] = {}

    async def refresh(self) -> None:
        """Updates the session's servers from the current settings, trust and environment. Starts none."""
        loaded = await self._load_entries()
        entries = {name: entry for name, entry in loaded.items() if self._tool_filter.has_server(name)}
        self.release_servers()
        dropped = {n: each for n, each in self._servers.items() if not (n in entries and entries[n].launch)}
        before, self._entries = self._entries, entries
        self._servers = {name: self._pool.server(e.launch) for name, e in entries.items() if e.launch}
        for server in self._servers.values():
            server.subscribers.add(self._on_failure)
        # Stop any server that has been disabled or is no longer trusted.
        self._pool.stop_unused(dropped.values())
        for name in dropped:
            if before[name].source == "project" and not (name in entries and entries[name].trusted):
                await self._warn(
                    f"The project's MCP server {name} is off: its file has changed, or is no longer trusted. "
                    "Run `harness trust`."
                )

    async def warn_of_problems(self) -> None:
        for name, entry in self._entries.items():
            if problem := self._problem_with(entry):
                await self._warn_once(name, problem)

    def release_servers(self) -> list[Server]:
        for server in self._servers.values():
            server.subscribers.discard(self._on_failure)
            server.used = time.monotonic()
        return list(self._servers.values())

    def find(self, name: str) -> Tool[Arguments] | None:
        if name == proxy_tool.NAME:
            return external_tool(name, Internal(), self._run_proxy)
        if not (server_name := mcp_names.split(name)[0]):
            return None
        entry, server = self._server_for(name)
        changed = server.changed_scripts()
        if server.listing_is_current:
            self._require_tool(name, entry, server)
        # An approval applies to this command or URL, even if the name is later reused.
        fingerprint = digest(target(entry.config).encode())
        tool = external_tool(name, access_to(server_name), partial(self._run, name), fingerprint=fingerprint)
        tool = replace(tool, remote=is_remote(server.launch.url))
        return with_review(tool, server, changed) if changed else tool

    def _server_for(self, name: str) -> tuple[ServerEntry, Server]:
        server_name = mcp_names.split(name)[0]
        if not self._tool_filter.has_tool(name):
            raise ToolError(f"{clip(name, 80)} is not among this session's tools.")
        if not (entry := self._entries.get(server_name)):
            raise ToolError(
                f"This session has no MCP server named {clip(server_name, 80)} now. "
                f"It has: {', '.join(self._servers) or 'none'}. "
                "If an editor supplied it, the user must open the session there again."
            )
        if not entry.trusted:
            raise ToolError(f"The project's MCP server {server_name} waits for the user's `harness trust`.")
        if not entry.enabled or not entry.is_tool_enabled(name):
            raise ToolError(f"The user has turned {name} off. Do without it.")
        if not (server := self._servers.get(server_name)):
            raise ToolError(entry.problem)
        return entry, server

    def _usable_tools(self, entry: ServerEntry, server: Server) -> dict[str, RemoteTool]:
        try:
            return exposure.usable_tools(entry, server.listing, self._tool_filter) if server.listing else {}
        except InvalidParams as error:
            raise ToolError(f"{error.message} Tell the user.") from error

    def _require_tool(self, name: str, entry: ServerEntry, server: Server) -> RemoteTool:
        if tool := self._usable_tools(entry, server).get(name):
            return tool
        near = ", ".join(difflib.get_close_matches(name, list(self._usable_tools(entry, server)), 3, 0))
        raise ToolError(f"There is no tool named {clip(name, 80)}. The nearest are: {near or 'none'}.")

    async def _connect(self, name: str) -> tuple[ServerEntry, Server, RemoteTool]:
        await self.refresh()
        entry, server = self._server_for(name)
        await server.ready()
        if not (server.listing and name in server.listing.tools):
            await server.refresh_listing()
        return entry, server, self._require_tool(name, entry, server)

    async def _run(self, name: str, arguments: Arguments, context: Context) -> Output:
        try:
            entry, server, tool = await self._connect(name)
            own = await asyncio.to_thread(server.redactor)
            answer = await server.call(tool, arguments, entry.config.timeout, _progress_sender(own, context))
        except Unreachable as error:
            raise ToolError(escape_tags(str(error))) from error
        except TimeoutError as error:
            raise ToolError(
                f"No answer came within the server's `timeout` of {entry.config.timeout:g} s, "
                "so it was asked to stop. The call may have had some effect."
            ) from error
        self._warned.pop(entry.name, None)
        spill = self._spill / f"{quote(context.call_id, safe='')}.log"
        # The call may have written a secret file.
        await asyncio.to_thread(context.redactor.refresh)
        # Rebuild the server's redactor, since the call may have refreshed a token.
        return await asyncio.to_thread(lambda: output_of(answer, spill, server.redactor(), context.redactor))

    async def _run_proxy(self, arguments: Arguments, context: Context) -> Output:
        action, name = arguments.get("action"), string(arguments.get("tool"))
        if action == "search":
            return Output(await self._search(string(arguments.get("query"))))
        if action != "describe" or not mcp_names.split(name)[0]:
            raise ToolError(proxy_tool.USAGE)
        try:
            _, server, tool = await self._connect(name)
        except Unreachable as error:
            # A server that needs approval starts only on a call, so describe its tool from the cache.
            server = self._server_for(name)[1]
            if not (server.listing and name in server.listing.tools):
                raise ToolError(escape_tags(str(error))) from error
            tool = server.listing.tools[name]
        return Output(proxy_tool.describe(name, tool, server.listing.instructions if server.listing else ""))

    async def _search(self, query: str) -> str:
        await self.refresh()
        entries, servers = self._entries, self._servers
        await asyncio.gather(*map(update_listing, servers.values()))

        def search() -> str:
            usable = (self._usable_tools(entries[name], server) for name, server in servers.items())
            return proxy_tool.search({name: tool for tools in usable for name, tool in tools.items()}, query)

        found = await asyncio.to_thread(search)
        problems = filter(None, map(self._problem_with, entries.values()))
        return "\n".join([found, *(f"[{escape_tags(problem)}]" for problem in problems)])

    def _problem_with(self, entry: ServerEntry) -> str | None:
        if not (server := self._servers.get(entry.name)):
            return entry.problem
        if server.status == "starting" and not server.listing:
            slow = f"The MCP server {entry.name} is slow to start. Its tools can be used once it answers."
            return server.problem or slow
        return server.problem if server.status in ("failed", "needs_login") else None

    def _on_failure(self, server: Server) -> None:
        if server.problem:
            self._pool.in_background(self._warn_once(server.launch.name, server.problem))

    async def _warn_once(self, name: str, problem: str) -> None:
        if self._warned.get(name) != problem:
            self._warned[name] = problem
            await self._warn(problem)


async def update_listing(server: Server) -> None:
    """Starts a server and waits briefly for its tools, falling back to the cached listing."""
    if server.status == "ready" and not server.listing_is_current:
        await server.refresh_listing()
    server.start()
    await server.wait_briefly()
    await server.load_cached_listing()


def is_remote(url: str) -> bool:
    """Whether a server is on another machine. A private address or a local name may be this one's."""
    try:
        host = hosts.canonical(urlsplit(url).hostname or "localhost")
    except ValueError:
        return False
    if hosts.is_address(host):
        return not hosts.is_private(host)
    return "." in host and not hosts.is_loopback(host) and not host.endswith((".local", ".internal"))


def _progress_sender(own: Redactor, context: Context) -> Callable[[str], None]:
    """Returns a callback that redacts a server's progress and throttles it, so as not to flood clients."""
    due = 0.0

    def report(text: str) -> None:
        nonlocal due
        if (now := time.monotonic()) >= due:
            due = now + PROGRESS_PAUSE_SECONDS
            context.emit(clip(context.redactor.redact(own.redact(text[:4000])), 500) + "\n")

    return report
