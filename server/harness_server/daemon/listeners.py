"""The sockets that the daemon listens on."""

import errno
import ipaddress
import os
import socket
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

import msgspec

from harness_protocol.address import Address
from harness_protocol.errors import Conflict, HarnessError
from harness_protocol.home import Home
from harness_server.settings.schema import ServerSettings

# macOS allows 104 bytes, and Linux 108.
MAX_SOCKET_PATH = 100
SOCKET_NAME = "daemon.sock"
BACKLOG = 1024
# Each family's loopback address, and the wildcard that covers it.
_LOOPBACK = ((socket.AF_INET, "127.0.0.1", "0.0.0.0"), (socket.AF_INET6, "::1", "::"))


@contextmanager
def unix_listener(home: Home) -> Iterator[socket.socket]:
    """Listens on the Unix socket. The caller holds the home's lock, so any old socket is a dead daemon's."""
    with suppress(OSError, msgspec.DecodeError):
        _remove(Path(msgspec.json.decode(home.address.read_bytes(), type=Address).socket), home)
    path = home.state / SOCKET_NAME
    path.unlink(missing_ok=True)
    if len(os.fsencode(path)) > MAX_SOCKET_PATH:
        path = Path(tempfile.mkdtemp(prefix="harness-", dir="/tmp"), SOCKET_NAME)
    try:
        with socket.socket(socket.AF_UNIX) as listener:
            listener.bind(str(path))
            path.chmod(0o600)
            listener.listen(BACKLOG)
            yield listener
    finally:
        _remove(path, home)


def _remove(path: Path, home: Home) -> None:
    # A copied home's `daemon.json` names the socket of another daemon, which may be alive.
    with socket.socket(socket.AF_UNIX) as probe, suppress(OSError):
        if path.is_socket() and probe.connect_ex(str(path)):
            path.unlink()
            if path.parent.parent == Path("/tmp") and path.parent != home.state:
                path.parent.rmdir()


def tcp_listener(server: ServerSettings, config: Path) -> tuple[socket.socket, str]:
    """Listens on `server.listen`, and returns the socket and its URL. Refuses unprotected remote access."""
    host, _, port = (server.listen or "").rpartition(":")
    try:
        family, _, _, _, address = socket.getaddrinfo(host.strip("[]"), int(port), type=socket.SOCK_STREAM)[0]
        if int(port) > 65535:
            raise ValueError("a port is at most 65535")
        has_tls = server.tls_cert or (server.public_url or "").startswith("https://")
        if not (has_tls or server.allow_plain_text) and not ipaddress.ip_address(address[0]).is_loopback:
            raise ValueError(
                "tokens would cross the network as plain text. Set `server.tls_cert` and `server.tls_key`, "
                "or an https `server.public_url` behind a proxy, or on a network that you trust "
                "`server.allow_plain_text`"
            )
        listener = socket.create_server(address, family=family, backlog=BACKLOG)
    except (OSError, ValueError) as error:
        reason = os.strerror(error.errno) if type(error) is OSError and error.errno else error
        raise HarnessError(
            f"{config}: cannot listen on {server.listen}: {reason}. Change or remove `server.listen`.",
            kind="bad_setting",
        ) from error
    # A wildcard is no address to connect to.
    host = {"0.0.0.0": "127.0.0.1", "[::]": "[::1]"}.get(host, host)
    return listener, f"{'https' if server.tls_cert else 'http'}://{host}:{listener.getsockname()[1]}"


def loopback_listeners(existing: socket.socket | None) -> list[socket.socket]:
    """Listens on one port of both loopback addresses, that of `existing` if it has one. Returns the new ones.

    A browser tries both for a name under `localhost`, so another user must not be able to take either.
    """
    host, port = existing.getsockname()[:2] if existing else (None, 0)
    missing = [each for each in _LOOPBACK if host not in each[1:]]
    port, opened = 0 if len(missing) == len(_LOOPBACK) else port, []
    for family, address, _ in missing:
        try:
            opened.append(socket.create_server((address, port), family=family, backlog=BACKLOG))
            port = opened[-1].getsockname()[1]
        except OSError as error:
            if family == socket.AF_INET6 and error.errno in (errno.EADDRNOTAVAIL, errno.EAFNOSUPPORT):
                continue
            for listener in opened:
                listener.close()
            raise Conflict(
                f"Cannot listen on port {port} of {address}, where a browser may look for the preview: "
                f"{os.strerror(error.errno or 0)}. Free it, or choose another port with `server.listen`.",
                kind="no_preview_address",
            ) from error
    return opened
