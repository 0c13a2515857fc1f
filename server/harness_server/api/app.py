"""The Starlette app, and the checks that come before a connection is accepted."""

import ipaddress
from urllib.parse import urlsplit

from starlette.applications import Starlette
from starlette.responses import PlainTextResponse
from starlette.routing import WebSocketRoute
from starlette.websockets import WebSocket

from harness_server.api.caller import Daemon
from harness_server.api.connection import Connection
from harness_server.settings.schema import ServerSettings


def build_app(daemon: Daemon, server: ServerSettings) -> Starlette:
    async def rpc(socket: WebSocket) -> None:
        over_tcp = socket.scope["server"] is not None and socket.scope["server"][1] is not None
        if problem := refusal(socket.headers.get("host", ""), socket.headers.get("origin"), over_tcp, server):
            await socket.send_denial_response(PlainTextResponse(problem, 403))
            return
        await socket.accept()
        await Connection(socket, daemon).serve()

    return Starlette(routes=[WebSocketRoute("/rpc", rpc)])


def refusal(host: str, origin: str | None, over_tcp: bool, server: ServerSettings) -> str | None:
    """Any web page can reach a loopback port, by its address or by a name that it points there."""
    public = urlsplit((server.public_url or "").lower())
    known_host = _is_direct(host) or (public.hostname is not None and _hostname(host) == public.hostname)
    if over_tcp and not known_host:
        return "Refused: the Host header does not name this daemon. Set server.public_url to use that name.\n"
    own = {f"http://{host.lower()}"} if _is_direct(host) else set()
    if server.public_url:
        own.add(f"{public.scheme}://{public.netloc}")
    if origin is not None and origin.lower() not in own:
        return "Refused: a foreign Origin. Only the daemon's own pages may connect from a browser.\n"
    return None


def _hostname(host: str) -> str | None:
    try:
        return urlsplit(f"//{host}").hostname
    except ValueError:
        return None


def _is_direct(host: str) -> bool:
    name = _hostname(host) or ""
    try:
        ipaddress.ip_address(name)
    except ValueError:
        return name == "localhost"
    return True
