"""The Starlette app: its routes, and the Host and Origin checks that guard them."""

import asyncio
import ipaddress
from importlib import import_module
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.middleware import Middleware
from starlette.requests import HTTPConnection, Request
from starlette.responses import PlainTextResponse, Response
from starlette.routing import Mount, Route, WebSocketRoute
from starlette.staticfiles import StaticFiles
from starlette.types import Scope
from starlette.websockets import WebSocket

from harness_protocol.errors import HarnessError, Overloaded, Unauthorized
from harness_protocol.limits import NOT_ADMITTED
from harness_server.api import admission
from harness_server.api.caller import Daemon
from harness_server.api.connection import Connection, is_over_tcp, peer_of
from harness_server.api.preview_router import PreviewRouter
from harness_server.api.previews import origins

_PAGE_HEADERS = {
    "content-security-policy": (
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' blob:; "
        # The user can pair the page with a daemon at any address, and it reaches each only by WebSocket.
        "connect-src ws: wss:; "
        "manifest-src 'self'; base-uri 'none'; form-action 'none'; frame-ancestors 'none'"
    ),
    "x-content-type-options": "nosniff",
    "referrer-policy": "no-referrer",
    "cross-origin-opener-policy": "same-origin",
    # Browsers revalidate each time, so that an upgrade never leaves a page of mixed versions.
    "cache-control": "no-cache",
}


def build_app(daemon: Daemon) -> Starlette:
    def refused(connection: HTTPConnection) -> Response | None:
        problem = refusal(connection, daemon.services.settings.last_good().server.public_url)
        return PlainTextResponse(problem, 403) if problem else None

    def refused_page(request: Request) -> Response | None:
        # Probes and scrapers use names of their own, and send no Origin.
        return refused(request) if "origin" in request.headers else None

    async def rpc(socket: WebSocket) -> None:
        public_url = daemon.services.settings.last_good().server.public_url
        foreign = _foreign_origin(socket, public_url)
        admitted = foreign in admission.admitted(daemon) and not _is_wrong_host(socket, public_url)
        if admitted or not (denial := refused(socket)):
            await socket.accept()
            await Connection(socket, daemon, foreign).serve()
        elif socket.query_params.get("refusal") == "close" and not _is_wrong_host(socket, public_url):
            # A page cannot read a handshake's status, and would take the daemon to be down.
            await socket.accept()
            await socket.close(NOT_ADMITTED, "This origin is not admitted")
        else:
            await socket.send_denial_response(denial)

    async def health(request: Request) -> Response:
        if denial := refused_page(request):
            return denial
        try:
            await daemon.services.store.approvals.count_pending()
        except HarnessError:
            return PlainTextResponse("The database cannot be read.\n", 503)
        return PlainTextResponse("ok\n")

    async def metrics(request: Request) -> Response:
        if denial := refused_page(request):
            return denial
        token = request.headers.get("authorization", "").removeprefix("Bearer ")
        try:
            await daemon.access.identify(token, peer_of(request))
        except (Unauthorized, Overloaded) as error:
            status = 429 if isinstance(error, Overloaded) else 401
            return PlainTextResponse(f"{error.message}\n", status, {"www-authenticate": "Bearer"})
        module = await asyncio.to_thread(import_module, "harness_server.api.metrics")
        return Response(await module.scrape(daemon), media_type="text/plain; version=0.0.4; charset=utf-8")

    class Pages(StaticFiles):
        async def get_response(self, path: str, scope: Scope) -> Response:
            response = refused(HTTPConnection(scope)) or await super().get_response(path, scope)
            response.headers.update(_PAGE_HEADERS)
            return response

    return Starlette(
        routes=[
            WebSocketRoute("/rpc", rpc),
            Route("/health", health),
            Route("/metrics", metrics),
            WebSocketRoute("/{elsewhere:path}", _no_socket),
            Mount("/", Pages(packages=[("harness_web", "static")], html=True)),
        ],
        middleware=[Middleware(PreviewRouter, daemon)],
    )


async def _no_socket(socket: WebSocket) -> None:
    await socket.send_denial_response(PlainTextResponse("The WebSocket is at /rpc.\n", 404))


def refusal(connection: HTTPConnection, public_url: str | None) -> str | None:
    """Returns why a request's Host or Origin is refused, if it is. Any web page can reach a loopback port."""
    if _is_wrong_host(connection, public_url):
        return "Refused: the Host header does not name this daemon. Set server.public_url to use that name.\n"
    if _foreign_origin(connection, public_url) is not None:
        return "Refused: a foreign Origin. An owner can admit a page with `harness pair --origin`.\n"
    return None


def _is_secure(connection: HTTPConnection) -> bool:
    return connection.scope["scheme"] in ("https", "wss")


def _is_direct(connection: HTTPConnection) -> bool:
    # Over the daemon's own TLS, a browser has already matched the name against the certificate.
    return _is_secure(connection) or _is_address(connection.headers.get("host", ""))


def _is_wrong_host(connection: HTTPConnection, public_url: str | None) -> bool:
    public = urlsplit(public_url or "").hostname
    named = public is not None and _hostname(connection.headers.get("host", "")) == public
    return is_over_tcp(connection) and not _is_direct(connection) and not named


def _foreign_origin(connection: HTTPConnection, public_url: str | None) -> str | None:
    """Returns the origin of the page that made a request, unless it is one of the daemon's own pages."""
    origin, host = connection.headers.get("origin"), connection.headers.get("host", "").lower()
    own = {f"{'https' if _is_secure(connection) else 'http'}://{host}"} if _is_direct(connection) else set()
    if public_url:
        own.add(origins.normalize(public_url))
    return None if origin is None or origin.lower() in own else origin.lower()


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_address(host: str) -> bool:
    name = _hostname(host) or ""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
