"""Runs one uvicorn server for each socket. The TCP server may start later than the daemon."""

import asyncio
import os
import socket
import ssl
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import msgspec
import structlog
from starlette.types import ASGIApp
from uvicorn.config import Config
from uvicorn.server import Server

from harness_protocol import VERSION
from harness_protocol.address import Address
from harness_protocol.errors import Conflict, HarnessError
from harness_protocol.limits import MAX_FRAME_BEFORE_INITIALIZE
from harness_server.api.transport import Transport
from harness_server.common.safe_files import write_private
from harness_server.daemon.listeners import loopback_listeners, tcp_listener
from harness_server.sessions.services import Services
from harness_server.settings.schema import ServerSettings

log = structlog.get_logger()

USUAL_WEB_ADDRESS = "127.0.0.1:7420"
# A sleeping phone must not count as watching. On the Unix socket, a suspended client may stay.
TCP_PONG_SECONDS = 20


class Servers:
    def __init__(self, services: Services, on_exit: Callable[[], None]) -> None:
        self.address = Address(os.getpid(), VERSION, str(services.socket), None)
        self._services = services
        self._on_exit = on_exit
        self._app: ASGIApp | None = None
        self._running: dict[_Server, asyncio.Task[None]] = {}
        self._listener_settings: object = None
        self._plain_listener: socket.socket | None = None
        self._loopback_port: int | None = None
        self._opening = asyncio.Lock()
        # Where `harness web` last listened, so that paired devices find the next daemon there too.
        self._saved_address = services.home.state / "web-address"

    async def start(self, app: ASGIApp, unix: socket.socket) -> None:
        self._app = app
        # The daemon starts even with broken settings, so that approvals stay reachable.
        settings = self._services.settings.last_good().server
        if settings.listen:
            await self._listen(settings, settings.listen)
        elif self._saved_address.exists() and await self._services.store.devices.all():
            try:
                await self._listen(settings, self._saved_address.read_text())
            except HarnessError as error:
                log.warning("cannot serve the web app", problem=error.message)
        # Written before the first request is taken; the socket already listens, so clients can connect.
        self._write_address()
        await self._serve(self._config(), unix)

    async def open_web(self) -> None:
        async with self._opening:
            settings = self._services.settings.load().settings.server
            if self.address.url:
                if self._listener_settings != _listener_of(settings):
                    raise Conflict(
                        "The listener's settings have changed. Run `harness daemon stop`, then try again."
                    )
                return
            if settings.listen:
                await self._listen(settings, settings.listen)
            else:
                usual = self._saved_address.read_text() if self._saved_address.exists() else USUAL_WEB_ADDRESS
                try:
                    await self._listen(settings, usual)
                except HarnessError:
                    await self._listen(settings, "127.0.0.1:0")
                with suppress(OSError):
                    write_private(self._saved_address, str(self.address.url).rpartition("/")[2].encode())
            with suppress(OSError):
                self._write_address()

    async def open_loopback(self) -> int:
        # The web app's port is preferred, since tunnels and containers already forward it.
        if not self.address.url:
            await self.open_web()
        async with self._opening:
            if not self._loopback_port:
                opened = loopback_listeners(self._plain_listener)
                port = next(filter(None, [*opened, self._plain_listener])).getsockname()[1]
                self._services.ports.add(port)
                for listener in opened:
                    await self._serve(self._config(pong=TCP_PONG_SECONDS), listener)
                self._loopback_port = int(port)
            return self._loopback_port

    async def stop(self) -> None:
        # The address file goes before the connections close, so that clients know this is no crash.
        self._services.home.address.unlink(missing_ok=True)
        for server in self._running:
            server.stop()
        await asyncio.gather(*self._running.values())

    def _write_address(self) -> None:
        write_private(self._services.home.address, msgspec.json.encode(self.address))

    async def _listen(self, settings: ServerSettings, where: str) -> None:
        path = self._services.home.config
        try:
            config = self._config(settings.tls_cert, settings.tls_key, TCP_PONG_SECONDS)
        except (OSError, ssl.SSLError) as error:
            raise HarnessError(
                f"{path}: cannot use `server.tls_cert` and `server.tls_key` ({error}). They must be a PEM "
                "certificate and its key, with no passphrase.",
                kind="bad_setting",
            ) from error
        listener, url = tcp_listener(msgspec.structs.replace(settings, listen=where), path)
        self._services.ports.add(listener.getsockname()[1])
        await self._serve(config, listener)
        self._plain_listener = None if settings.tls_cert else listener
        self.address.url, self._listener_settings = url, _listener_of(settings)

    def _config(
        self, certificate: str | None = None, key: str | None = None, pong: float | None = None
    ) -> Config:
        assert self._app
        config = Config(
            self._app,
            ws=Transport,
            ws_max_size=MAX_FRAME_BEFORE_INITIALIZE,
            ws_per_message_deflate=False,
            ws_ping_timeout=pong,
            ssl_certfile=certificate and os.path.expanduser(certificate),
            ssl_keyfile=key and os.path.expanduser(key),
            # Without a password, OpenSSL would ask for one on the terminal.
            ssl_keyfile_password="none",
            lifespan="off",
            log_config=None,
            access_log=False,
            server_header=False,
            proxy_headers=False,
            timeout_graceful_shutdown=3,
        )
        config.load()
        return config

    async def _serve(self, config: Config, listener: socket.socket) -> None:
        server = _Server(config)
        task = self._running[server] = asyncio.create_task(server.serve([listener]))
        task.add_done_callback(lambda _: self._on_exit())
        await asyncio.wait([task, server.ready], return_when=asyncio.FIRST_COMPLETED)


def _listener_of(settings: ServerSettings) -> object:
    return settings.listen, settings.tls_cert, settings.tls_key


class _Server(Server):
    def __init__(self, config: Config) -> None:
        super().__init__(config)
        self.ready: asyncio.Future[None] = asyncio.Future()
        self._stopping = asyncio.Event()

    def stop(self) -> None:
        self.should_exit = True
        self._stopping.set()

    async def main_loop(self) -> None:
        """Renews the `Date` header each second. uvicorn's loop wakes an idle daemon ten times as often."""
        while not await self.on_tick(0):
            with suppress(TimeoutError):
                await asyncio.wait_for(self._stopping.wait(), 1)

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self.ready.set_result(None)

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """Leaves signals to the daemon's handlers. uvicorn's would raise them again before clean-up."""
        yield
