"""Answers each request to a preview's origin: signs a browser in, refuses it, or has it relayed."""

import asyncio
from html import escape

from starlette.requests import HTTPConnection
from starlette.responses import HTMLResponse, Response
from starlette.types import Receive, Scope, Send

from harness_server.api.previews import headers, relay
from harness_server.api.previews.registry import LINK_PARAMETER, Preview

MAX_REQUESTS = 256
_REOPEN = "Open the job's port again from your client, or with `harness jobs open`."
_CLOSED = f"This preview has closed. {_REOPEN}"
_OWN_HEADERS = {"cache-control": "no-store", "referrer-policy": "no-referrer"}


async def serve(preview: Preview | None, scope: Scope, receive: Receive, send: Send) -> None:
    """Serves a request for `preview`, which is None if it has closed."""
    response = (
        await _answer(preview, HTTPConnection(scope), receive, send) if preview else _page(410, _CLOSED)
    )
    if response:
        await response(scope, receive, send)


async def _answer(preview: Preview, request: HTTPConnection, receive: Receive, send: Send) -> Response | None:
    """Relays a request, or else returns the daemon's own response to it."""
    device_id = preview.device_of(headers.credentials(preview, request.scope["headers"]))
    if _is_foreign(preview, request):
        return _page(403, "Refused: only the preview's own pages may send it requests.")
    if request.scope.get("method") == "GET" and (code := request.query_params.get(LINK_PARAMETER)):
        return _sign_in(preview, code, signed_in=bool(device_id))
    if not device_id:
        return _page(403, f"This browser is not signed in to the preview. {_REOPEN}")
    if preview.is_reused and "service-worker" in request.headers:
        return _page(403, "A service worker would outlast this preview, whose address other jobs use too.")
    if len(preview.requests) >= MAX_REQUESTS:
        return _page(503, f"A preview takes {MAX_REQUESTS} requests at once. Close some of its tabs.")
    exchange = relay.Exchange(preview, request.scope, receive, send)
    cut_off = asyncio.Event()
    preview.requests[cut_off] = device_id
    try:
        await relay.race(exchange.run(), cut_off.wait())
    except relay.Unreachable as error:
        # The page reloads itself, since a dev server is often only restarting.
        return None if exchange.answered else _page(502, str(error), {"refresh": "2"})
    finally:
        del preview.requests[cut_off]
    return None if exchange.answered else _page(410, _CLOSED)


def _is_foreign(preview: Preview, request: HTTPConnection) -> bool:
    """Whether another origin's page sent a request. SameSite lets in a name's other ports and siblings."""
    site, origin = request.headers.get("sec-fetch-site"), request.headers.get("origin")
    if site == "same-origin":
        return False
    if origin is not None:
        return origin != preview.origin
    follows_link = (
        request.scope.get("method") == "GET" and request.headers.get("sec-fetch-dest") == "document"
    )
    return site not in (None, "none") and not follows_link


def _sign_in(preview: Preview, code: str, *, signed_in: bool) -> Response:
    cookie = preview.claim(code)
    if not (cookie or signed_in):
        return _page(403, f"This link is wrong, used or over five minutes old. {_REOPEN}")
    response = Response(status_code=303, headers={"location": "/", **_OWN_HEADERS})
    if cookie:
        response.headers["set-cookie"] = headers.sign_in_cookie(preview, cookie)
    if preview.is_reused and not signed_in:
        response.headers["clear-site-data"] = '"storage"'
    return response


def _page(status: int, text: str, more: dict[str, str] | None = None) -> Response:
    head = '<!doctype html><meta name="viewport" content="width=device-width"><title>Harness preview</title>'
    style = '<body style="font: 1rem/1.5 system-ui; margin: 2rem">'
    return HTMLResponse(
        f"{head}{style}\n<p>{escape(text, quote=False)}</p>\n", status, _OWN_HEADERS | (more or {})
    )
