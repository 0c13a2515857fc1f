"""Starts the daemon's parts, serves until asked to stop, and shuts them down in order."""

import asyncio
import os
import secrets
import signal
import sys
from contextlib import AsyncExitStack, suppress
from pathlib import Path
from typing import Any

import msgspec
import structlog
import uvloop

from harness_protocol import VERSION
from harness_protocol.address import Address
from harness_protocol.home import Home
from harness_server.api.access import Access
from harness_server.api.app import build_app
from harness_server.api.caller import Daemon
from harness_server.common.safe_files import write_private
from harness_server.daemon import resources
from harness_server.daemon.listeners import unix_listener
from harness_server.daemon.logs import logging_to
from harness_server.daemon.servers import Servers
from harness_server.notifications import triggers
from harness_server.processes.daemon_path import move_project_folders_last
from harness_server.sessions import checkpoint_budget, housekeeping
from harness_server.sessions.manager import SessionManager
from harness_server.sessions.services import Services
from harness_server.store.records import now
from harness_server.traces.pages import TraceReader

log = structlog.get_logger()

CHECK_SECONDS = 2


def run(home: Home, detached: bool) -> None:
    # A busy thread, such as the watcher's first scan, holds up each wake of the loop for this long.
    sys.setswitchinterval(0.001)
    resources.share_one_heap()
    with logging_to(home.log):
        uvloop.run(_serve(home, detached))


async def _serve(home: Home, detached: bool) -> None:
    loop, stopping = asyncio.get_running_loop(), asyncio.Event()
    workers = resources.new_workers()
    for number in (signal.SIGINT, signal.SIGTERM, signal.SIGHUP):
        loop.add_signal_handler(number, stopping.set)
    async with AsyncExitStack() as stack:
        unix = stack.enter_context(unix_listener(home))
        env = dict(os.environ)
        os.environ["PATH"] = move_project_folders_last(env.get("PATH", os.defpath))
        services = Services(home, Path(unix.getsockname()), _token(home), env, stack)
        sessions, servers = SessionManager(services), Servers(services, stopping.set)
        access = Access(services.store.devices, services.token)
        daemon = Daemon(services, sessions, TraceReader(services.store), access, servers, now(), stopping.set)
        stack.push_async_callback(sessions.close)
        tasks: list[asyncio.Task[Any]] = [*await sessions.recover()]
        stack.push_async_callback(servers.stop)
        stack.callback(daemon.previews.close)
        await servers.start(build_app(daemon), unix)
        _announce(servers.address, detached)
        background = (
            housekeeping.expire_and_unload(sessions, services),
            housekeeping.prune(sessions, services),
            checkpoint_budget.enforce(sessions, services),
            resources.release_when_idle(sessions, workers),
            resources.trim_while_busy(sessions),
            triggers.run(services, daemon.web_address),
        )
        tasks += map(asyncio.create_task, background)
        await _wait_for_stop(home, stopping)
        log.info("stopping")
        for task in tasks:
            task.cancel()


def _token(home: Home) -> str:
    with suppress(FileNotFoundError):
        if token := home.token.read_text().strip():
            home.token.chmod(0o600)
            return token
    token = secrets.token_urlsafe(32)
    write_private(home.token, token.encode())
    return token


def _announce(address: Address, detached: bool) -> None:
    log.info("ready", **msgspec.structs.asdict(address))
    if detached:
        # The client that started the daemon reads these streams to their end.
        with open(os.devnull, "w") as null:
            os.dup2(null.fileno(), sys.stdout.fileno())
            os.dup2(null.fileno(), sys.stderr.fileno())
    else:
        print(f"Harness {VERSION} listens on {address.url or address.socket}", file=sys.stderr)


async def _wait_for_stop(home: Home, stopping: asyncio.Event) -> None:
    """Waits until the daemon is asked to stop, or its home is deleted."""
    lock = os.stat(home.lock)
    while not stopping.is_set():
        with suppress(TimeoutError):
            await asyncio.wait_for(stopping.wait(), CHECK_SECONDS)
        if not home.lock.exists() or not os.path.samestat(lock, os.stat(home.lock)):
            return
