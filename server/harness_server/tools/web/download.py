"""Downloads a URL from an address that the permission rules allow, following same-host redirects."""

import asyncio
import gzip
import io
import socket
import ssl
import zlib
from collections.abc import Callable, Sequence
from contextlib import aclosing
from functools import cache
from typing import TYPE_CHECKING
from urllib.parse import urljoin

from msgspec import Struct

from harness_protocol import VERSION
from harness_protocol.limits import MIB
from harness_server.common.text import clip
from harness_server.permissions import hosts
from harness_server.tools.tool import ToolError
from harness_server.tools.web import urls
from harness_server.tools.web.urls import Url

if TYPE_CHECKING:
    import httpx2

MAX_BYTES = 10 * MIB
MAX_REDIRECTS = 10
SECONDS = 30.0
_CONNECT_SECONDS = 8
_HEADERS = {
    "user-agent": f"harness/{VERSION}",
    "accept": "text/markdown, text/html;q=0.9, */*;q=0.8",
    "accept-encoding": "gzip",
}
_TOO_LARGE = f"The page is over {MAX_BYTES // MIB} MiB. Look for a smaller one, or use a shell command."

# A callback that raises `ToolError` if a URL, at its host's addresses, may not be fetched.
Guard = Callable[[Url, Sequence[str]], None]


class Page(Struct, frozen=True):
    url: Url
    status: int
    media_type: str
    charset: str | None
    body: bytes


class Unreachable(ToolError):
    pass


def look_up(host: str) -> list[str]:
    """Resolves a host name to its addresses. Blocking."""
    found = socket.getaddrinfo(host, None, type=socket.SOCK_STREAM)
    return list(dict.fromkeys(hosts.canonical(str(each[4][0])) for each in found))


async def download(url: Url, guard: Guard, seconds: float = SECONDS) -> Page | Url:
    """Returns the page, or the URL of a redirect to another host or port, which needs its own permission."""
    tls = await asyncio.to_thread(_tls_context)
    import httpx2

    try:
        # A bare transport has no proxies, cookies or .netrc, and follows no redirect.
        async with asyncio.timeout(seconds), httpx2.AsyncHTTPTransport(verify=tls) as transport:
            # Resolve once, so that the name cannot point elsewhere between the check and the connection.
            is_address = hosts.is_address(url.host)
            addresses = [url.host] if is_address else await asyncio.to_thread(look_up, url.host)
            for _ in range(MAX_REDIRECTS + 1):
                guard(url, addresses)
                async with aclosing(await _get(transport, url, addresses)) as response:
                    if not response.has_redirect_location:
                        return await _read_page(url, response)
                    target = _location(url, response.headers["location"])
                if not _is_same_site(url, target):
                    return target
                url = target
    except TimeoutError:
        raise ToolError(f"The page took over {seconds:g} seconds. Try it later, or try another.") from None
    except (httpx2.HTTPError, httpx2.InvalidURL, OSError) as error:
        cause = clip(ascii(str(error) or type(error).__name__), 200)
        raise Unreachable(f"Could not fetch from {url.authority}: {cause}. Check the URL.") from None
    raise ToolError(f"The page redirects more than {MAX_REDIRECTS} times. Try another.")


@cache
def _tls_context() -> ssl.SSLContext:
    """Loads the TLS certificates and does httpx's slow imports, once."""
    import httpx2

    tls = httpx2.create_ssl_context()
    httpx2.AsyncHTTPTransport(verify=tls)
    return tls


async def _get(
    transport: "httpx2.AsyncHTTPTransport", url: Url, addresses: Sequence[str]
) -> "httpx2.Response":
    import httpx2

    request = httpx2.Request(
        "GET",
        httpx2.URL(scheme=url.scheme, host=addresses[0], port=url.port, raw_path=url.target.encode()),
        headers={"host": url.authority, **_HEADERS},
        extensions={"sni_hostname": url.host, "timeout": {"connect": _CONNECT_SECONDS}},
    )
    try:
        return await transport.handle_async_request(request)
    except (httpx2.ConnectError, httpx2.ConnectTimeout):
        if len(addresses) == 1:
            raise
    # Try the other IP version next, since a machine often has no route for one of them.
    rest = sorted(addresses[1:], key=lambda each: (":" in each) == (":" in addresses[0]))
    return await _get(transport, url, rest)


def _location(url: Url, location: str) -> Url:
    try:
        return urls.parse(urljoin(str(url), location))
    except ValueError as error:
        cause = clip(ascii(str(error)), 100)
        raise ToolError(f"The page redirects to an unusable URL: {cause}. Try another.") from None


def _is_same_site(url: Url, to: Url) -> bool:
    before, after = (url.scheme, url.port), (to.scheme, to.port)
    return to.host == url.host and (before == after or (before, after) == (("http", 80), ("https", 443)))


async def _read_page(url: Url, response: "httpx2.Response") -> Page:
    length = response.headers.get("content-length", "")
    if length.isdecimal() and float(length) > MAX_BYTES:
        raise ToolError(_TOO_LARGE)
    raw = bytearray()
    async with aclosing(response.aiter_raw()) as chunks:
        async for chunk in chunks:
            raw += chunk
            if len(raw) > MAX_BYTES:
                raise ToolError(_TOO_LARGE)
    body = await asyncio.to_thread(_decompress, bytes(raw), response.headers.get("content-encoding", ""))
    media_type = response.headers.get("content-type", "").partition(";")[0].strip().lower()
    return Page(url, response.status_code, media_type, response.charset_encoding, body)


def _decompress(raw: bytes, encoding: str) -> bytes:
    # Some servers put "none" or a charset in Content-Encoding.
    if not raw or not any(name in encoding.lower() for name in ("gzip", "deflate", "br", "zstd", "compress")):
        return raw
    try:
        body = _gunzip(raw) if raw.startswith(b"\x1f\x8b") else _inflate(raw)
    except (zlib.error, EOFError, gzip.BadGzipFile):
        raise ToolError("The page is damaged, or its compression is not gzip. Try another.") from None
    if len(body) > MAX_BYTES:
        raise ToolError(_TOO_LARGE)
    return body


def _gunzip(raw: bytes) -> bytes:
    """Decompresses gzip up to the size limit. Unlike zlib, it reads concatenated streams."""
    with gzip.GzipFile(fileobj=io.BytesIO(raw)) as file:
        return file.read(MAX_BYTES + 1)


def _inflate(raw: bytes) -> bytes:
    unpacker = zlib.decompressobj()
    body = unpacker.decompress(raw, MAX_BYTES + 1)
    if len(body) <= MAX_BYTES and not unpacker.eof:
        raise EOFError
    return body
