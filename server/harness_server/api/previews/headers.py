"""Rewrites the headers that pass between a browser and a job, and keeps others' cookies from the job."""

import re
from collections.abc import Iterable, Iterator
from urllib.parse import urlsplit

from harness_server.api.previews.registry import Preview
from harness_server.common.regex import lazy_regex

Headers = list[tuple[bytes, bytes]]

MAX_OWN_COOKIES = 200
_COOKIE_STEM = "harness-preview-"
_HOP_BY_HOP = lazy_regex(rb"connection|keep-alive|proxy-.*|te|trailer|transfer-encoding|upgrade")
# What a proxy in front of the daemon adds: the public name, and who the user is.
_FROM_PROXY = lazy_regex(rb"forwarded|x-forwarded-.*|x-real-ip|x-auth-request-.*|tailscale-.*|cf-access-.*")
# These would steer a proxy in front of the daemon, or reach beyond the preview's origin.
_BEYOND_ORIGIN = lazy_regex(
    rb"x-accel-.*|alt-svc|strict-transport-security|clear-site-data|.*cdn-cache-control"
)
_DOMAIN = lazy_regex(rb";\s*domain\s*=[^;]*", re.IGNORECASE)


def sign_in_cookie(preview: Preview, value: str) -> str:
    # Strict would be left out of the redirect that follows a link from the web app.
    secure = "; Secure" if preview.origin.startswith("https:") else ""
    return f"{_cookie_name(preview)}={value}; Path=/; HttpOnly; SameSite=Lax{secure}"


def credentials(preview: Preview, headers: Headers) -> list[bytes]:
    """Returns the values of the preview's sign-in cookie that a request has."""
    start = f"{_cookie_name(preview)}=".encode()
    return [pair.removeprefix(start) for pair in _cookies(headers) if pair.startswith(start)]


def origin_for_job(preview: Preview) -> str:
    """Returns the origin that the job is told it has. Dev servers accept only `localhost` and names below it.

    The browser's own is kept if it is one of those, so that absolute URLs in a page are right.
    """
    return preview.origin if preview.is_local else f"http://localhost:{preview.port}"


def for_job(preview: Preview, headers: Headers) -> Headers:
    """Returns a request's headers as the job gets them, without Host."""
    public, private = preview.origin.encode(), origin_for_job(preview).encode()
    result = []
    for name, value in headers:
        if (
            name in (b"host", b"cookie", b"expect")
            or _HOP_BY_HOP.fullmatch(name)
            or _FROM_PROXY.fullmatch(name)
        ):
            continue
        ours = name in (b"origin", b"referer") and (value + b"/").startswith(public + b"/")
        result.append((name, private + value.removeprefix(public) if ours else value))
    # A browser also sends the cookies of the name's other ports, and of its parent domain.
    cookies = [
        pair
        for pair in _cookies(headers)
        if not _is_credential(pair) and (preview.is_local or pair in preview.own_cookies)
    ]
    return [*result, (b"cookie", b"; ".join(cookies))] if cookies else result


def for_browser(preview: Preview, headers: Iterable[tuple[bytes, bytes]]) -> Headers:
    """Returns a response's headers as the browser gets them, and notes the cookies that the job sets."""
    result, caching = [], b"private, no-cache"
    for name, value in ((name.lower(), value) for name, value in headers):
        if name == b"date" or _HOP_BY_HOP.fullmatch(name) or _BEYOND_ORIGIN.fullmatch(name):
            continue
        if name == b"set-cookie":
            if not _is_credential(value):
                _remember_cookie(preview, value)
                result.append((name, _DOMAIN.sub(b"", value)))
        elif name in (b"location", b"content-location"):
            result.append((name, _public_url(preview, value)))
        elif name != b"cache-control" or preview.is_local:
            result.append((name, value))
        elif b"no-store" in value.lower():
            caching = b"no-store"
    # A shared cache would answer those who are not signed in, and a browser's would outlast the job.
    return result if preview.is_local else [*result, (b"cache-control", caching)]


def _cookie_name(preview: Preview) -> str:
    # The port keeps apart the previews on one name. The prefix keeps a sibling name from setting the cookie.
    url = urlsplit(preview.origin)
    return f"{'__Host-' if url.scheme == 'https' else ''}{_COOKIE_STEM}{url.port or 0}"


def _is_credential(cookie: bytes) -> bool:
    return cookie.lstrip(b"= \t").removeprefix(b"__Host-").startswith(_COOKIE_STEM.encode())


def _cookies(headers: Headers) -> Iterator[bytes]:
    pairs = (pair.strip() for name, value in headers if name == b"cookie" for pair in value.split(b";"))
    return filter(None, pairs)


def _remember_cookie(preview: Preview, header: bytes) -> None:
    pair = b"=".join(part.strip() for part in header.partition(b";")[0].split(b"=", 1))
    preview.own_cookies.pop(pair, None)
    preview.own_cookies[pair] = None
    if len(preview.own_cookies) > MAX_OWN_COOKIES:
        del preview.own_cookies[next(iter(preview.own_cookies))]


def _public_url(preview: Preview, url: bytes) -> bytes:
    own = rb"(?:https?:)?//(?:localhost|127\.0\.0\.1|0\.0\.0\.0|\[::1?\]):%d(?=[/?#]|$)" % preview.port
    found = re.match(own, url, re.IGNORECASE)
    return preview.origin.encode() + url[found.end() :] if found else url
