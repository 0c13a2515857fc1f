"""Parses a URL once for both the permission check and the request, so that they agree on the host."""

import re
from urllib.parse import quote, urlsplit

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.permissions import hosts

MAX_LENGTH = 8000
_PORTS = {"http": 80, "https": 443}
_SCHEME = lazy_regex(r"[a-z][a-z0-9+.-]*:(?!\d+(/|$))", re.IGNORECASE)


class Url(Struct, frozen=True):
    scheme: str
    host: str
    port: int
    # The path and the query, in ASCII.
    target: str
    has_login: bool = False

    @property
    def authority(self) -> str:
        host = f"[{self.host}]" if ":" in self.host else self.host
        return host if self.port == _PORTS[self.scheme] else f"{host}:{self.port}"

    def __str__(self) -> str:
        return f"{self.scheme}://{self.authority}{self.target}"


def parse(text: str) -> Url:
    """Parses a URL, assuming https if it has no scheme. Raises `ValueError` with a lower-case reason."""
    text = text.strip()
    if len(text) > MAX_LENGTH:
        raise ValueError(f"it is over {MAX_LENGTH:,} characters")
    if re.search(r"[\x00-\x1f\x7f]", text):
        raise ValueError("it contains a control character")
    parts = urlsplit(text if _SCHEME.match(text) else f"https://{text}")
    if parts.scheme not in _PORTS:
        raise ValueError("only http and https are fetched")
    if not parts.hostname or "\\" in parts.netloc or parts.port == 0:
        raise ValueError("its host or port is missing or malformed")
    target = (parts.path or "/") + (f"?{parts.query}" if parts.query else "")
    return Url(
        parts.scheme,
        hosts.canonical(parts.hostname),
        parts.port or _PORTS[parts.scheme],
        quote(target, safe="%/?:@!$&'()*+,;=[]"),
        "@" in parts.netloc,
    )
