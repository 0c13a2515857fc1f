"""The daemon's pool of MCP servers. Sessions with the same launch config share one server."""

import asyncio
import time
from collections.abc import Coroutine, Iterable, Mapping
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

from harness_protocol.errors import NotFound
from harness_protocol.mcp import McpLogin, McpServer
from harness_server.mcp.launch import LaunchConfig
from harness_server.mcp.server import Server
from harness_server.mcp.token_store import TokenStore
from harness_server.processes.reaper import Reaper
from harness_server.script_trust.trust import ScriptTrust
from harness_server.store.records import new_id

if TYPE_CHECKING:
    from harness_server.mcp.login import Login

IDLE_SECONDS = 300


class ServerPool:
    def __init__(self, folder: Path, reaper: Reaper, trust: ScriptTrust) -> None:
        # Servers supplied by clients, by top-level session. Never stored, since they may contain secrets.
        self.supplied: dict[str, Mapping[str, McpServer]] = {}
        self._reaper, self._token_store, self._trust = reaper, TokenStore(folder), trust
        self._servers: dict[str, Server] = {}
        self._logins: dict[str, Login] = {}
        self._background: set[asyncio.Task[None]] = set()

    def server(self, launch: LaunchConfig) -> Server:
        """Returns the pooled server for a launch config, creating it if needed but not starting it."""
        if launch.identity not in self._servers:
            self._servers[launch.identity] = Server(launch, self._reaper, self._token_store, self._trust)
        server = self._servers[launch.identity]
        server.used = time.monotonic()
        return server

    def stop_idle(self) -> None:
        cutoff = time.monotonic() - IDLE_SECONDS
        self.stop_unused([server for server in self._servers.values() if server.used < cutoff])

    def stop_unused(self, servers: Iterable[Server]) -> None:
        for server in servers:
            if not server.subscribers and self._servers.get(server.launch.identity) is server:
                del self._servers[server.launch.identity]
                self.in_background(server.stop())

    def in_background(self, work: Coroutine[Any, Any, None]) -> None:
        self._background.add(task := asyncio.create_task(work))
        task.add_done_callback(self._background.discard)

    async def begin_login(self, launch: LaunchConfig, redirect_uri: str) -> McpLogin:
        await asyncio.to_thread(import_module, "harness_server.mcp.login")
        from harness_server.mcp.login import Login

        login_id = new_id()
        login = self._logins[login_id] = Login(launch, self._token_store, redirect_uri)
        login.task.add_done_callback(lambda _: self._logins.pop(login_id))
        page = await login.page()
        return McpLogin(page and login_id, page)

    async def finish_login(self, login_id: str, address: str) -> None:
        if not (login := self._logins.get(login_id)):
            raise NotFound("That sign-in is over, or took too long. Start again.")
        await login.finish(address)
        await self._disconnect(login.launch.url)

    async def log_out(self, launch: LaunchConfig) -> None:
        # Disconnect first, since an open connection could save a refreshed token.
        await self._disconnect(launch.url)
        await asyncio.to_thread(self._token_store.save_sign_in, launch.url, None)

    async def close(self) -> None:
        logins = [login.task for login in self._logins.values()]
        for task in logins:
            task.cancel()
        stops = (server.stop() for server in self._servers.values())
        await asyncio.gather(*stops, *logins, *self._background, return_exceptions=True)

    async def _disconnect(self, url: str) -> None:
        await asyncio.gather(*(each.stop() for each in self._servers.values() if each.launch.url == url))
