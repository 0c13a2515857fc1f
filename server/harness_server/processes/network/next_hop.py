"""Reads from a session's own variables which proxy, if any, its connections must go through."""

import base64
from collections.abc import Mapping
from contextlib import suppress
from ipaddress import ip_address, ip_network
from urllib.parse import unquote, urlsplit

from msgspec import Struct


class NextHop(Struct, frozen=True):
    host: str
    port: int
    tls: bool
    # The `Proxy-Authorization` header, if the proxy's URL has a user.
    headers: tuple[tuple[bytes, bytes], ...]


class NextHops(Struct, frozen=True):
    """The proxies that `HTTP_PROXY`, `HTTPS_PROXY`, `ALL_PROXY` and `NO_PROXY` set, in either case."""

    env: Mapping[str, str]

    def applies_to(self, host: str, port: int) -> bool:
        """Whether any kind of connection to a host would go through a proxy."""
        return any(map(self._get, ("http", "https", "all"))) and not self._bypasses(host, port)

    def find(self, scheme: str, host: str, port: int) -> NextHop | None:
        """Returns the proxy for a connection. Raises `OSError` if its variable cannot be used."""
        name = scheme if self._get(scheme) else "all"
        if not (text := self._get(name)) or self._bypasses(host, port):
            return None
        with suppress(ValueError):
            url = urlsplit(text if "://" in text else f"http://{text}")
            if url.scheme in ("http", "https") and url.hostname:
                login = base64.b64encode(unquote(f"{url.username}:{url.password or ''}").encode())
                headers = ((b"Proxy-Authorization", b"Basic " + login),) if url.username else ()
                tls = url.scheme == "https"
                return NextHop(url.hostname, url.port or (443 if tls else 80), tls, headers)
        # The value is left out, since it may hold a password.
        raise OSError(f"the session's {name.upper()}_PROXY is not an http:// or https:// URL")

    def _get(self, name: str) -> str:
        return (self.env.get(f"{name}_proxy") or self.env.get(f"{name.upper()}_PROXY") or "").strip()

    def _bypasses(self, host: str, port: int) -> bool:
        entries = self._get("no").lower().replace(",", " ").split()
        return any(_matches(entry.removesuffix(f":{port}"), host) for entry in entries)


def _matches(entry: str, host: str) -> bool:
    with suppress(ValueError):
        return ip_address(host) in ip_network(entry.strip("[]"), strict=False)
    return entry == "*" or f".{host}".endswith(f".{entry.lstrip('*').strip('.')}")
