"""Builds the daemon's parts, serves until told to stop, and takes them down in order."""

import asyncio
import os
import secrets
import signal
import socket
import sys
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import AsyncExitStack, contextmanager, suppress
from importlib import import_module
from pathlib import Path

import msgspec
import structlog
import uvicorn
import uvloop

from harness_protocol import VERSION
from harness_protocol.errors import HarnessError
from harness_protocol.home import Address, Home
from harness_protocol.limits import MAX_FRAME_BEFORE_INITIALIZE
from harness_server.api.app import build_app
from harness_server.api.caller import Daemon
from harness_server.api.transport import Transport
from harness_server.daemon.listeners import tcp_listener, unix_listener
from harness_server.daemon.logs import logging_to
from harness_server.files import write_private
from harness_server.providers.pool import Providers
from harness_server.sessions import housekeeping
from harness_server.sessions.feeds import Feeds
from harness_server.sessions.registry import Sessions
from harness_server.sessions.services import Services
from harness_server.settings.file import SettingsFile
from harness_server.settings.keys import Keys
from harness_server.settings.schema import ServerSettings
from harness_server.store.database import Database
from harness_server.store.records import now
from harness_server.store.store import Store
from harness_server.workspace.checkpoints import Checkpoints
from harness_server.workspace.reaper import Reaper
from harness_server.workspace.watcher import Watcher

log = structlog.get_logger()

# Threads mostly wait on files, so there are enough that slow tools in some sessions leave room for others.
THREADS = 64
CHECK_SECONDS = 2


def run(home: Home, detached: bool) -> None:
    # A busy thread, such as the watcher's first scan, holds up each wake of the loop for this long.
    sys.setswitchinterval(0.001)
    with logging_to(home.log):
        uvloop.run(_serve(home, detached))


async def _serve(home: Home, detached: bool) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    loop.set_default_executor(ThreadPoolExecutor(THREADS, "worker"))
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        unix = stack.enter_context(unix_listener(home))
        services = _services(home, Path(unix.getsockname()), stack)
        settings = _server_settings(services.settings)
        sockets, url = [unix], None
        if settings.listen:
            listener, url = tcp_listener(settings, home.config)
            sockets.append(stack.enter_context(listener))
        address = Address(os.getpid(), VERSION, unix.getsockname(), url)
        sessions = Sessions(services)
        daemon = Daemon(services, sessions, address, now(), stopping.set)
        stack.push_async_callback(sessions.close)
        recovering = await sessions.recover()
        # Written before the first request is taken; the sockets already listen, so clients can connect.
        write_private(home.address, msgspec.json.encode(address))
        stack.callback(home.address.unlink, missing_ok=True)
        server = _Server(_config(daemon, settings), lambda: _announce(address, detached))
        serving = asyncio.create_task(server.serve(sockets))
        serving.add_done_callback(lambda _: stopping.set())
        chores = [
            asyncio.create_task(chore(sessions, services))
            for chore in (housekeeping.expire_and_unload, housekeeping.prune)
        ]
        await _until_told_to_stop(home, stopping)
        log.info("stopping")
        # Gone before the connections close, which tells clients that this is no crash.
        home.address.unlink(missing_ok=True)
        for task in (*recovering, *chores):
            task.cancel()
        server.should_exit = True
        await serving


def _services(home: Home, socket_path: Path, stack: AsyncExitStack) -> Services:
    database, providers, reaper, watcher = Database(home.database), Providers(), Reaper(), Watcher()
    stack.callback(database.close)
    stack.callback(reaper.close)
    stack.push_async_callback(providers.close)
    stack.push_async_callback(watcher.close)
    store, env = Store(database), dict(os.environ)
    keys = Keys(home.state / "keys.json", env)
    settings, checkpoints = SettingsFile(home.config), Checkpoints(home.state / "checkpoints")
    return Services(
        home,
        socket_path,
        _token(home),
        env,
        store,
        Feeds(store),
        settings,
        keys,
        providers,
        reaper,
        watcher,
        checkpoints,
    )


def _server_settings(file: SettingsFile) -> ServerSettings:
    try:
        return file.load().settings.server
    except HarnessError as error:
        # Start anyway: sessions and approvals stay reachable, and whatever needs the file names its fault.
        log.error("bad settings", problem=error.message)
        return ServerSettings()


def _token(home: Home) -> str:
    with suppress(FileNotFoundError):
        if token := home.token.read_text().strip():
            home.token.chmod(0o600)
            return token
    token = secrets.token_urlsafe(32)
    write_private(home.token, token.encode())
    return token


def _config(daemon: Daemon, settings: ServerSettings) -> uvicorn.Config:
    return uvicorn.Config(
        build_app(daemon, settings),
        ws=Transport,
        ws_max_size=MAX_FRAME_BEFORE_INITIALIZE,
        ws_per_message_deflate=False,
        # A client that is suspended, or waits for a person, stays connected until its queue overflows.
        ws_ping_timeout=None,
        lifespan="off",
        log_config=None,
        access_log=False,
        server_header=False,
        proxy_headers=False,
        timeout_graceful_shutdown=3,
    )


def _announce(address: Address, detached: bool) -> None:
    log.info("ready", **msgspec.structs.asdict(address))
    if detached:
        # The client that started the daemon reads these streams to their end.
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), sys.stdout.fileno())
            os.dup2(null.fileno(), sys.stderr.fileno())
    else:
        print(f"Harness {VERSION} listens on {address.url or address.socket}", file=sys.stderr)


async def _until_told_to_stop(home: Home, stopping: asyncio.Event) -> None:
    """Deleting the home counts as being told."""
    lock = os.stat(home.lock)
    while not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), CHECK_SECONDS)
        if "markdown_it" not in sys.modules:
            # Late enough not to slow the start, and before most sessions' instruction files need it.
            await asyncio.to_thread(import_module, "markdown_it")
        if not home.lock.exists() or not os.path.samestat(lock, os.stat(home.lock)):
            return


class _Server(uvicorn.Server):
    def __init__(self, config: uvicorn.Config, on_ready: Callable[[], None]) -> None:
        super().__init__(config)
        self._on_ready = on_ready

    async def startup(self, sockets: list[socket.socket] | None = None) -> None:
        await super().startup(sockets)
        self._on_ready()

    @contextmanager
    def capture_signals(self) -> Iterator[None]:
        """The daemon has its own handlers. uvicorn's would raise the signal again before clean-up."""
        yield
