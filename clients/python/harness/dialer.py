"""Opens initialized connections to one daemon, starting or upgrading a local one as needed."""

import asyncio
import re
import time
from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Any, Literal
from urllib.parse import urlsplit

from websockets.asyncio.client import connect, unix_connect
from websockets.exceptions import InvalidStatus, WebSocketException

from harness import local_daemon
from harness.connection import Connection, Disconnected
from harness_protocol import PROTOCOL, VERSION, methods
from harness_protocol.errors import Conflict, Forbidden, InvalidParams, Unauthorized
from harness_protocol.home import Home
from harness_protocol.params import Claim, ClientInfo, Initialize, Stop
from harness_protocol.results import Initialized

START_SECONDS = 30
# After a crash, a supervisor such as systemd gets the first chance to start the next daemon.
SUPERVISOR_SECONDS = 2
_RESTART = "Try again when it is idle, or run `harness daemon stop` first"
_OPTIONS: dict[str, Any] = {"compression": None, "close_timeout": 1, "ping_timeout": None}


@dataclass
class Dialer:
    home: Home
    url: str | None
    token: str | None = field(repr=False)
    name: str
    start: bool
    reconnect_timeout: float
    on_notice: Callable[[str], None]
    server_info: Initialized | None = None

    async def dial(self) -> Connection:
        """Opens a connection for a new request, starting the local daemon if it is not running."""
        deadline = time.monotonic() + START_SECONDS
        while True:
            try:
                return await self._open()
            except Disconnected:
                if self.url or not self.start or time.monotonic() > deadline:
                    raise
            if await asyncio.to_thread(self.home.is_locked):
                await asyncio.sleep(0.01)
            else:
                await asyncio.to_thread(local_daemon.start, self.home)

    async def redial(self) -> Connection:
        """Reconnects after a lost connection. Restarts a crashed daemon, but not one that was stopped."""
        started, delay, notified = time.monotonic(), 0.02, False
        while True:
            try:
                return await self._open()
            except Disconnected:
                waited = time.monotonic() - started
                if waited > self.reconnect_timeout:
                    raise
            if waited > 1 and not notified:
                self.on_notice(f"Lost the daemon. Trying again for {self.reconnect_timeout:g} s…")
                notified = True
            if self.start and not self.url and waited > SUPERVISOR_SECONDS and local_daemon.find(self.home):
                await asyncio.to_thread(local_daemon.start, self.home)
            await asyncio.sleep(delay)
            delay = min(delay * 2, 0.5)

    async def dial_and_upgrade(self) -> Connection:
        """Opens a connection, first restarting an idle local daemon that is older than this client."""
        connection = await self.dial()
        assert self.server_info
        version, found = self.server_info.version, local_daemon.find(self.home)
        if self.url or not self.start or not found or _parse_version(version) >= _parse_version(VERSION):
            return connection
        try:
            await connection.call(methods.DAEMON_STOP, Stop(if_idle=True))
        except Conflict:
            self.on_notice(
                f"The daemon is still Harness {version}, because it is busy. It becomes {VERSION} when a "
                "client next finds it idle, or after `harness daemon stop`."
            )
            return connection
        except Disconnected:
            pass  # Another new client stopped it first.
        await connection.close()
        await asyncio.to_thread(local_daemon.wait_until_stopped, self.home, found[0].pid)
        self.on_notice(f"Restarted the daemon, to go from Harness {version} to {VERSION}.")
        return await self.dial()

    async def claim(self, code: str) -> str:
        connection = await self._connect(_connect_to(self.url or "", _OPTIONS))
        try:
            return (await connection.call(methods.DEVICE_CLAIM, Claim(code))).token
        finally:
            await connection.close()

    async def _open(self) -> Connection:
        if self.url:
            if not self.token:
                raise Unauthorized(
                    f"{self.url} needs a token in HARNESS_TOKEN. `harness devices claim` gets one."
                )
            # Only a connection over a network can die unnoticed.
            token, opening = self.token, _connect_to(self.url, _OPTIONS | {"ping_timeout": 30})
        elif found := local_daemon.find(self.home):
            token = self.token or found[1]
            opening = unix_connect(found[0].socket, "ws://localhost/rpc", **_OPTIONS)
        else:
            raise self._unreachable()
        connection = await self._connect(opening)
        try:
            params = Initialize(PROTOCOL, ClientInfo(self.name), token)
            self.server_info = await connection.call(methods.INITIALIZE, params)
        except BaseException:
            await connection.close()
            raise
        if _parse_version(version := self.server_info.version) < _parse_version(VERSION):
            way_out = "Upgrade Harness on its machine, and restart it" if self.url else _RESTART
            connection.too_old = f"This needs Harness {VERSION}, and the daemon is {version}. {way_out}."
        return connection

    async def _connect(self, opening: connect) -> Connection:
        try:
            return Connection(await opening)
        except InvalidStatus as error:
            if error.response.status_code == 403:
                raise Forbidden(
                    error.response.body.decode(errors="replace").strip()[:300] or str(error)
                ) from error
            raise self._unreachable(error) from error
        except (OSError, WebSocketException) as error:
            raise self._unreachable(error) from error

    def _unreachable(self, error: Exception | None = None) -> Disconnected:
        if self.url:
            return Disconnected(
                f"Cannot reach a daemon at {self.url} ({error}). Check the address, and that it runs."
            )
        return Disconnected(f"No daemon answers for {self.home.path}. `harness daemon start` starts one.")


def _connect_to(url: str, options: dict[str, Any]) -> connect:
    try:
        parts = urlsplit(url)
        scheme = {"http": "ws", "https": "wss", "ws": "ws", "wss": "wss"}[parts.scheme]
        if not parts.hostname or parts.port == 0:
            raise ValueError(url)
    except (KeyError, ValueError) as error:
        raise InvalidParams(
            f"{url} is not a daemon's address. Write it like http://127.0.0.1:7420."
        ) from error
    path = parts.path.rstrip("/").removesuffix("/rpc")
    proxy: Literal[True] | None = None if parts.hostname in ("localhost", "127.0.0.1", "::1") else True
    return connect(f"{scheme}://{parts.netloc}{path}/rpc", proxy=proxy, **options)


def _parse_version(version: str) -> list[int]:
    return [int(number) for number in re.findall(r"\d+", version)[:3]]
