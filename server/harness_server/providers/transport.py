"""The HTTP layer for model servers. httpx2 is imported on first use, to keep an idle daemon small."""

import asyncio
import ipaddress
import ssl
from collections.abc import AsyncGenerator, AsyncIterator, Mapping
from contextlib import aclosing, asynccontextmanager
from functools import lru_cache
from typing import TYPE_CHECKING, Any, cast
from urllib.parse import urlsplit

import msgspec

from harness_protocol import VERSION
from harness_server.common.text import parse_json
from harness_server.providers.conversation import ProviderError
from harness_server.providers.failures import ErrorFactory

if TYPE_CHECKING:
    import httpx2

CONNECT_SECONDS = 10
LOOKUP_SECONDS = 10
# The last event of a Responses stream repeats the whole reply.
MAX_EVENT_BYTES = 32 << 20
MAX_ERROR_BYTES = 64 << 10


class Transport:
    """The HTTP clients for model servers, shared by all sessions. Every failure is a `ProviderError`."""

    def __init__(self) -> None:
        self._clients: dict[tuple[bool, bool], httpx2.AsyncClient] = {}
        self._building = asyncio.Lock()

    async def close(self) -> None:
        while self._clients:
            await self._clients.popitem()[1].aclose()

    async def get(self, url: str, headers: Mapping[str, str], failures: ErrorFactory) -> Any:
        try:
            async with (
                asyncio.timeout(LOOKUP_SECONDS),
                self._request("GET", url, headers, None, failures) as response,
            ):
                body = await _read(response, MAX_EVENT_BYTES)
            return await asyncio.to_thread(parse_json, body)
        except TimeoutError:
            raise failures.unreachable(f"no answer in {LOOKUP_SECONDS} s") from None
        except (msgspec.DecodeError, RecursionError):
            raise failures.broken("it is not JSON") from None

    @asynccontextmanager
    async def stream(
        self, url: str, headers: Mapping[str, str], body: bytes, failures: ErrorFactory
    ) -> AsyncIterator[AsyncIterator[tuple[str, str]]]:
        """Posts a request and yields its server-sent events as (name, data). Exiting closes the response."""
        headers = {"content-type": "application/json", **headers}
        async with (
            self._request("POST", url, headers, body, failures) as response,
            aclosing(_events(response)) as events,
        ):
            yield events

    async def prepare(self, url: str) -> "httpx2.AsyncClient":
        """Returns the HTTP client for a URL, building it in a thread on first use."""
        direct = _is_loopback(url)
        kind = direct, direct and url.startswith("http://")
        if kind not in self._clients:
            async with self._building:
                if kind not in self._clients:
                    self._clients[kind] = await asyncio.to_thread(_build_client, *kind)
        return self._clients[kind]

    @asynccontextmanager
    async def _request(
        self, method: str, url: str, headers: Mapping[str, str], body: bytes | None, failures: ErrorFactory
    ) -> AsyncIterator["httpx2.Response"]:
        client = await self.prepare(url)
        import httpx2

        response = None
        try:
            request = client.build_request(method, _parsed(url), headers=headers, content=body)
            try:
                response = await client.send(request, stream=True)
            except (httpx2.ReadError, httpx2.WriteError, httpx2.RemoteProtocolError):
                # The server closed the kept-alive connection just as it was reused, as llama.cpp does after
                # every stream. Retry once, silently.
                response = await client.send(request, stream=True)
            async with aclosing(response):
                if not response.is_success:
                    text = await _read(response, MAX_ERROR_BYTES)
                    raise failures.from_response(response.status_code, response.headers, text)
                yield response
        # A TLS error in the middle of a reply, or a host name that cannot be encoded, comes unwrapped.
        except (httpx2.HTTPError, httpx2.InvalidURL, OSError, UnicodeError) as error:
            detail = str(error) or type(error).__name__
            raise (failures.unreachable if response is None else failures.broken)(detail) from None


def _build_client(direct: bool, plain: bool) -> "httpx2.AsyncClient":
    import httpx2

    # A reply holds its connection for minutes, so a cap would make sessions wait for each other.
    limits = httpx2.Limits(max_connections=None, max_keepalive_connections=20, keepalive_expiry=30)
    # Loading the system's certificates is slow, so a plain-HTTP client gets an empty trust store.
    trust = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT) if plain else True
    try:
        return httpx2.AsyncClient(
            headers={"user-agent": f"harness/{VERSION}"},
            timeout=httpx2.Timeout(None, connect=CONNECT_SECONDS),
            limits=limits,
            # Given a transport, the client ignores the proxy variables.
            transport=httpx2.AsyncHTTPTransport(verify=trust, limits=limits) if direct else None,
        )
    except (ImportError, OSError, ValueError, httpx2.InvalidURL) as error:
        raise ProviderError(
            f"HTTP could not be set up ({type(error).__name__}). Check HTTPS_PROXY, ALL_PROXY and "
            "SSL_CERT_FILE in the daemon's environment, and restart it.",
            kind="unreachable",
        ) from None


@lru_cache(maxsize=64)
def _parsed(url: str) -> "httpx2.URL":
    import httpx2

    return httpx2.URL(url)


@lru_cache(maxsize=64)
def _is_loopback(url: str) -> bool:
    host = urlsplit(url).hostname or ""
    try:
        address = ipaddress.ip_address(host)
    except ValueError:
        return host.rpartition(".")[2] == "localhost"
    return address.is_loopback or address.is_unspecified


async def _read(response: "httpx2.Response", limit: int) -> str:
    body = bytearray()
    async for chunk in response.aiter_bytes():
        body += chunk
        if len(body) > limit:
            break
    return body.decode("utf-8-sig", "replace")


async def _events(response: "httpx2.Response") -> AsyncGenerator[tuple[str, str]]:
    import httpx2

    if response.headers.get("content-type", "").startswith("application/json"):
        # The body is an error sent with status 200, or comes from a server that ignores `stream`.
        yield "", await _read(response, MAX_EVENT_BYTES)
        return

    async def terminated() -> AsyncIterator[bytes]:
        async for chunk in response.aiter_bytes():
            yield chunk
        yield b"\n\n"

    # The parser needs the content type and a blank line after the last event, which some servers omit.
    normalised = httpx2.Response(
        200,
        headers={"content-type": "text/event-stream; charset=utf-8-sig"},
        content=terminated(),
        request=response.request,
    )
    source = aiter(httpx2.EventSource(normalised, max_event_size=MAX_EVENT_BYTES))
    async with aclosing(cast(AsyncGenerator[httpx2.ServerSentEvent], source)) as events:
        async for event in events:
            yield event.event, event.data
