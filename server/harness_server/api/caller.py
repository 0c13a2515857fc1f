"""The context that each method's handler gets, and the registry of handlers."""

import asyncio
from collections.abc import Awaitable, Callable
from typing import Any, Protocol

from msgspec import Raw, Struct, field

from harness_protocol.address import Address
from harness_protocol.methods import Method, P, R
from harness_protocol.params import InSession
from harness_protocol.values import Actor, Role
from harness_server.api.access import Access
from harness_server.api.previews import origins
from harness_server.api.previews.registry import Previews
from harness_server.sessions.broadcast import ApprovalWatch, Sink, Subscription
from harness_server.sessions.manager import SessionManager
from harness_server.sessions.services import Services
from harness_server.sessions.session import Session
from harness_server.traces.pages import TraceReader
from harness_server.workspace.editors import Editor


class Listeners(Protocol):
    address: Address

    async def open_web(self) -> None:
        """Starts the TCP listener, unless it is running."""

    async def open_loopback(self) -> int:
        """Serves plain HTTP on one port of both loopback addresses, and returns the port."""


class Daemon(Struct):
    services: Services
    sessions: SessionManager
    traces: TraceReader
    access: Access
    listeners: Listeners
    started: str
    stop: Callable[[], None]
    previews: Previews = field(default_factory=Previews)

    @property
    def address(self) -> Address:
        return self.listeners.address

    def web_address(self) -> str | None:
        """Returns the web app's URL, or None if it is not being served."""
        public = self.services.settings.last_good().server.public_url
        return self.address.url and (public or self.address.url).rstrip("/")

    def own_authorities(self) -> set[str]:
        """Returns the hosts and ports at which the web app is known to be served."""
        settings = self.services.settings.last_good().server
        return origins.of_daemon(settings, self.address.url, self.services.ports)


class Caller(Struct):
    daemon: Daemon
    sink: Sink
    role: Role
    actor: Actor
    # The origin at which the client reaches the daemon, or None on the Unix socket.
    daemon_url: str | None
    subscriptions: dict[str, tuple[Subscription, asyncio.Task[None]]] = field(default_factory=dict)
    approval_watches: dict[str | None, ApprovalWatch] = field(default_factory=dict)
    # The sessions whose client tools this connection serves.
    serving: set[str] = field(default_factory=set)
    editor: Editor | None = None
    # Set once the reply to the frame that is being handled is in the queue.
    replied: asyncio.Future[None] = field(default_factory=asyncio.Future)

    @property
    def services(self) -> Services:
        return self.daemon.services

    @property
    def sessions(self) -> SessionManager:
        return self.daemon.sessions

    async def session(self, params: InSession) -> Session:
        return await self.sessions.get(params.session_id)

    def unsubscribe(self, session_id: str) -> None:
        if session_id in self.subscriptions:
            subscription, catching_up = self.subscriptions.pop(session_id)
            catching_up.cancel()
            self.services.broadcaster.unsubscribe(subscription)

    def leave(self) -> None:
        for session_id in list(self.subscriptions):
            self.unsubscribe(session_id)
        for session_id in self.serving:
            self.services.client_tools.leave(session_id, self.sink.notify)
        if self.editor:
            self.services.editors.leave(self.editor)
        self.services.broadcaster.list_watchers.discard(self.sink)
        self.services.broadcaster.approval_watches.difference_update(self.approval_watches.values())


# A handler may return its result already encoded, as it is stored.
Handler = Callable[[Caller, P], Awaitable[R | Raw]]
HANDLERS: dict[str, Handler[Any, Any]] = {}


def handles(method: Method[P, R]) -> Callable[[Handler[P, R]], Handler[P, R]]:
    def register(handler: Handler[P, R]) -> Handler[P, R]:
        HANDLERS[method.name] = handler
        return handler

    return register
