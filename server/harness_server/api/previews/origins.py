"""Chooses a preview's origin. Previews share the daemon's listener, and are told apart by the Host header."""

import secrets
from collections.abc import Collection
from urllib.parse import urlsplit

from harness_protocol.errors import Conflict
from harness_server.common.regex import lazy_regex
from harness_server.settings.schema import ServerSettings

_GENERATED_NAME = lazy_regex(r"preview-[0-9a-f]{16}\.")
_LOOPBACK = ("localhost", "127.0.0.1", "::1")


def authority(url: str) -> str:
    """Returns the host and port of a URL or a Host header, in a form that can be compared."""
    found = url.lower().split("://", 1)[-1].partition("/")[0]
    return found.removesuffix(":443").removesuffix(":80")


def normalize(url: str) -> str:
    """Returns a URL's origin as a browser writes it."""
    parts = urlsplit(url.lower())
    return f"{parts.scheme}://{parts.netloc.removesuffix(':443' if parts.scheme == 'https' else ':80')}"


def generate(pattern: str) -> str:
    """Fills a pattern's `*`, if it has one, with a name that no earlier page has had."""
    return normalize(pattern).replace("*", f"preview-{secrets.token_hex(8)}")


def is_generated(host: str) -> bool:
    return bool(_GENERATED_NAME.match(host))


def on_localhost(port: int) -> str:
    """Returns the pattern for a loopback port. Browsers resolve names under `localhost` by themselves."""
    return f"http://*.localhost:{port}"


def loopback_port(daemon_url: str, settings: ServerSettings) -> int | None:
    """Returns the port of a client's URL for the daemon, if it is on the client's loopback with no proxy."""
    try:
        url = urlsplit(daemon_url)
        port = url.port or 80
    except ValueError:
        return None
    proxied = settings.public_url and authority(settings.public_url) == authority(daemon_url)
    return port if url.scheme == "http" and url.hostname in _LOOPBACK and not proxied else None


def of_daemon(settings: ServerSettings, url: str | None, ports: Collection[int]) -> set[str]:
    """Returns the authorities at which the web app may hold a token, and which no preview can have."""
    local = [f"{host}:{port}" for host in ("localhost", "127.0.0.1", "[::1]") for port in ports]
    return {authority(each) for each in (settings.public_url, url, *local) if each}


def configured(settings: ServerSettings, reserved: Collection[str]) -> tuple[str, ...]:
    """Returns `server.preview_urls`. Raises `Conflict` if it is empty, or has the web app's own address."""
    if not settings.preview_urls:
        raise Conflict(
            "A preview needs an address of its own, and this device has none for it. Set "
            "`server.preview_urls` to a wildcard name or a second port that also leads to the daemon, "
            "or connect through an SSH tunnel. See Previews in docs/reference/remote.md.",
            kind="no_preview_address",
        )
    for url in settings.preview_urls:
        if authority(url) in reserved:
            raise Conflict(
                f"`server.preview_urls` has {url}, where a page could read the web app's token. "
                "Give previews another name or port.",
                kind="no_preview_address",
            )
    return settings.preview_urls
