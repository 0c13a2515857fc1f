"""Serves one client's connection: the handshake, then its calls in order."""

import asyncio
from contextlib import suppress
from typing import cast

import structlog
from starlette.requests import HTTPConnection
from starlette.websockets import WebSocket, WebSocketDisconnect
from websockets.frames import CloseCode

from harness_protocol import PROTOCOL, VERSION, errors
from harness_protocol.limits import MAX_FRAME_BEFORE_INITIALIZE, NOT_ADMITTED, REVOKED, SECONDS_TO_INITIALIZE
from harness_protocol.methods import DEVICE_CLAIM, DEVICE_PEEK, EDITOR_ANSWER, INITIALIZE, METHODS
from harness_protocol.params import Initialize
from harness_protocol.results import Initialized
from harness_protocol.values import Actor, Role
from harness_server.api import admission, jsonrpc
from harness_server.api.caller import Caller, Daemon
from harness_server.api.handlers import HANDLERS
from harness_server.api.jsonrpc import Rejected, Request
from harness_server.api.outbox import Outbox
from harness_server.api.transport import EXTENSION, Transport

log = structlog.get_logger()

MAX_CONCURRENT = 8
MAX_BACKLOG = 100
MAX_LARGE_BACKLOG = 2


class Connection:
    def __init__(self, socket: WebSocket, daemon: Daemon, foreign_origin: str | None) -> None:
        self._foreign_origin = foreign_origin
        self._socket = socket
        self._daemon = daemon
        self._transport: Transport = socket.scope["extensions"][EXTENSION]
        self._outbox = Outbox(socket.send_text, self._overflowed)
        self._caller: Caller | None = None
        self._concurrent: set[asyncio.Task[None]] = set()
        # An editor's frames that are read and wait their turn, so that its answers can overtake them.
        # Each has whether it is large.
        self._backlog: dict[asyncio.Task[None], bool] = {}
        reason = f"No valid initialize within {SECONDS_TO_INITIALIZE} s"
        self._deadline = asyncio.get_running_loop().call_later(
            SECONDS_TO_INITIALIZE, self._transport.hang_up, CloseCode.POLICY_VIOLATION, reason
        )

    async def serve(self) -> None:
        sending = asyncio.create_task(self._send())
        try:
            while (message := await self._socket.receive())["type"] == "websocket.receive":
                await self._outbox.room()
                await self._on_frame(message.get("text"))
            if self._caller and self._caller.editor:
                self._daemon.services.editors.leave(self._caller.editor)
            await asyncio.gather(*self._backlog)
        finally:
            self._deadline.cancel()
            self._outbox.close()
            for task in (sending, *self._concurrent, *self._backlog):
                task.cancel()
            if self._caller:
                self._caller.leave()
                del self._daemon.access.connections[self._close_as_revoked]

    async def _send(self) -> None:
        # uvicorn raises RuntimeError for a send on a connection that it has closed.
        with suppress(WebSocketDisconnect, RuntimeError):
            await self._outbox.drain()
        self._outbox.close()

    def _overflowed(self) -> None:
        log.warning("dropped a slow client", client=self._caller and self._caller.actor.client)
        reason = "Queue overflow: reading too slowly. Connect again and subscribe with `after`"
        self._transport.hang_up(CloseCode.TRY_AGAIN_LATER, reason)

    async def _on_frame(self, text: str | None) -> None:
        if text is None:
            error = errors.InvalidRequest("Send JSON in text frames, not binary ones.")
            self._outbox.put(jsonrpc.failure(None, error))
            return
        large = len(text) > MAX_FRAME_BEFORE_INITIALIZE
        parsed = await asyncio.to_thread(jsonrpc.parse, text) if large else jsonrpc.parse(text)
        if not (self._caller and self._caller.editor):
            await self._handle(parsed)
        elif isinstance(parsed, Request) and parsed.method == EDITOR_ANSWER.name:
            # The call under way, such as an undo, may be waiting for this very answer.
            await self._reply(parsed, asyncio.Future())
        else:
            task = asyncio.create_task(self._handle(parsed, next(reversed(self._backlog), None)))
            self._backlog[task] = large
            task.add_done_callback(self._backlog.pop)
            if len(self._backlog) > MAX_BACKLOG or sum(self._backlog.values()) > MAX_LARGE_BACKLOG:
                await task
        # One yield, so that the calls of a client that sends without pause leave room for everyone else's.
        await asyncio.sleep(0)

    async def _handle(
        self, parsed: Request | Rejected | list[Request | Rejected], after: asyncio.Task[None] | None = None
    ) -> None:
        if after:
            await after
        replied: asyncio.Future[None] = asyncio.Future()
        if isinstance(parsed, list):
            replies = [(item.id, reply) for item in parsed if (reply := await self._answer(item, replied))]
            if replies:
                self._outbox.put(jsonrpc.batch(replies))
        elif self._caller and isinstance(parsed, Request) and _is_concurrent(parsed):
            self._reply_concurrently(parsed, replied)
        else:
            await self._reply(parsed, replied)
        replied.set_result(None)

    def _reply_concurrently(self, request: Request, replied: asyncio.Future[None]) -> None:
        if len(self._concurrent) < MAX_CONCURRENT:
            task = asyncio.create_task(self._reply(request, replied))
            self._concurrent.add(task)
            task.add_done_callback(self._concurrent.discard)
        elif request.wants_reply:
            message = f"{MAX_CONCURRENT} slow calls are under way. Retry when one has finished."
            self._outbox.put(jsonrpc.failure(request.id, errors.Overloaded(message)))

    async def _reply(self, request: Request | Rejected, replied: asyncio.Future[None]) -> None:
        if reply := await self._answer(request, replied):
            self._outbox.put(reply)

    async def _answer(self, request: Request | Rejected, replied: asyncio.Future[None]) -> bytes | None:
        if isinstance(request, Rejected):
            return jsonrpc.failure(request.id, request.error)
        try:
            reply = jsonrpc.success(request.id, await self._call(request, replied))
        except errors.HarnessError as error:
            reply = jsonrpc.failure(request.id, error)
        except Exception:
            log.exception("method failed", method=request.method)
            bug = errors.HarnessError("Harness hit a bug. `harness daemon log` has the details.")
            reply = jsonrpc.failure(request.id, bug)
        return reply if request.wants_reply else None

    async def _call(self, request: Request, replied: asyncio.Future[None]) -> object:
        access, foreign = self._daemon.access, self._foreign_origin
        # The setting may have been edited since the handshake.
        if foreign and foreign not in admission.admitted(self._daemon):
            self._outbox.close()
            self._transport.hang_up(NOT_ADMITTED, "This origin is no longer admitted")
            raise errors.Forbidden("This origin is no longer admitted.")
        if request.method == INITIALIZE.name:
            return await self._initialize(jsonrpc.params_of(request, INITIALIZE))
        if request.method in (DEVICE_CLAIM.name, DEVICE_PEEK.name):
            code = jsonrpc.params_of(request, DEVICE_CLAIM).code
            peer, origin = peer_of(self._socket), self._socket.headers.get("origin", "").lower()
            if request.method == DEVICE_PEEK.name:
                return access.peek(code, peer, origin)
            return await access.claim(code, peer, origin, foreign=bool(foreign))
        if not self._caller:
            raise errors.Unauthorized("Call `initialize` with a token first.", kind="not_initialized")
        # A revoked device's frames may have been read before its connection was closed.
        if self._daemon.access.is_revoked(self._caller.actor.device_id):
            raise errors.Unauthorized("This device has been revoked.", kind="revoked")
        method = jsonrpc.method_named(request.method)
        if not method.allows(self._caller.role):
            raise errors.Forbidden(
                f"{method.name} needs the role {method.role}, and this device is {self._caller.role}."
            )
        if not method.concurrent:
            self._caller.replied = replied
        return await HANDLERS[method.name](self._caller, jsonrpc.params_of(request, method))

    async def _initialize(self, params: Initialize) -> Initialized:
        if self._caller:
            raise errors.Conflict("This connection is already initialized.", kind="already_initialized")
        device = await self._daemon.access.identify(
            params.token or "", peer_of(self._socket), self._foreign_origin
        )
        if params.protocol != PROTOCOL:
            raise errors.InvalidParams(
                f"This daemon (Harness {VERSION}) speaks `protocol` {PROTOCOL}. Upgrade the older side.",
                kind="unsupported_protocol",
            )
        self._deadline.cancel()
        self._transport.accept_large_frames()
        self._daemon.access.connections[self._close_as_revoked] = device.device_id
        actor = Actor(device.device_id, device.name, params.client.name)
        role, url = cast(Role, device.role), self._daemon_url()
        caller = self._caller = Caller(self._daemon, self._outbox, role, actor, url)
        methods = [name for name, method in METHODS.items() if method.allows(caller.role)]
        return Initialized(
            PROTOCOL, VERSION, caller.role, {"methods": methods}, device.device_id, device.name
        )

    def _daemon_url(self) -> str | None:
        """Returns the origin at which the client reaches the daemon, or None on the Unix socket."""
        socket = self._socket
        if not is_over_tcp(socket):
            return None
        # The daemon's own page knows best, since a proxy may have rewritten the scheme and the Host.
        if not self._foreign_origin and (origin := socket.headers.get("origin")):
            return origin
        scheme = "https" if socket.scope["scheme"] == "wss" else "http"
        return f"{scheme}://{socket.headers.get('host', '')}"

    def _close_as_revoked(self) -> None:
        self._outbox.close()
        self._transport.hang_up(REVOKED, "This device has been revoked")


def peer_of(connection: HTTPConnection) -> str:
    return connection.client.host if connection.client else "the Unix socket"


def is_over_tcp(connection: HTTPConnection) -> bool:
    return (connection.scope.get("server") or (None, None))[1] is not None


def _is_concurrent(request: Request) -> bool:
    return request.method in METHODS and METHODS[request.method].concurrent
