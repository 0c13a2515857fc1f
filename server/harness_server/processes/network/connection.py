"""Serves one connection from a command: an HTTP `CONNECT`, one plain HTTP request, or a forwarded port."""

import asyncio
import os
import socket
from collections.abc import Iterable
from contextlib import ExitStack, suppress
from http import HTTPStatus
from ipaddress import ip_address
from urllib.parse import urlsplit

import h11

from harness_server.processes.network import streams
from harness_server.processes.network.gate import HostGate, Refused
from harness_server.processes.network.http_peer import HttpPeer
from harness_server.processes.network.listeners import OpenSocket
from harness_server.processes.network.next_hop import NextHop, NextHops
from harness_server.processes.network.streams import Stream
from harness_server.processes.network.variables import LOOPBACK

_HOP_BY_HOP = (b"connection", b"keep-alive", b"proxy-connection", b"proxy-authorization", b"upgrade", b"host")
_USAGE = "This is the sandbox's HTTP proxy. Send CONNECT HOST:PORT, or a request for a full http:// URL."


class ClientConnection:
    """A command's connection to its proxy. It reaches one host, and is then closed."""

    def __init__(self, stream: Stream, gate: HostGate, hops: NextHops, session_socket: OpenSocket) -> None:
        self._client = HttpPeer(stream, h11.SERVER)
        self._gate, self._hops, self._session_socket = gate, hops, session_socket
        self._opened = ExitStack()

    async def forward_to_machine(self, port: int) -> None:
        with self._opened, suppress(Refused):
            try:
                server, _ = await self._connect_outside("https", "localhost", port)
            except OSError as error:
                self._note_failure(f"localhost:{port} on the user's machine", error)
            else:
                await streams.splice(self._client.stream, server)

    async def serve_http(self) -> None:
        try:
            if not isinstance(request := await self._client.receive(), h11.Request):
                return
            host, port = _destination(request)
        except h11.RemoteProtocolError as error:
            await self._fail(error.error_status_hint, _USAGE)
            return
        except ValueError:
            await self._fail(400, _USAGE)
            return
        try:
            with self._opened:
                await (self._tunnel if request.method == b"CONNECT" else self._relay)(request, host, port)
        except Refused as refusal:
            await self._fail(403, str(refusal))
        except (OSError, h11.ProtocolError) as error:
            if self._can_respond and not self._client.stream.peer_has_closed():
                await self._fail(502, self._note_failure(f"{host}:{port}", error))

    async def _tunnel(self, request: h11.Request, host: str, port: int) -> None:
        await self._client.receive()
        stream, through = await self._connect("https", host, port)
        early = b""
        if through:
            hop, authority = through
            proxy = HttpPeer(stream, h11.CLIENT)
            headers = [(b"Host", authority), *hop.headers]
            await proxy.send(h11.Request(method=b"CONNECT", target=authority, headers=headers))
            await proxy.send(h11.EndOfMessage())
            if (status := getattr(await proxy.receive(), "status_code", 0)) // 100 != 2:
                raise OSError(f"the session's own proxy, {hop.host}, answered with status {status}")
            early = proxy.http.trailing_data[0]
        await self._client.send(h11.Response(status_code=200, headers=[], reason=b"Connection established"))
        await self._client.stream.send(early)
        await stream.send(self._client.http.trailing_data[0])
        await streams.splice(self._client.stream, stream)

    async def _relay(self, request: h11.Request, host: str, port: int) -> None:
        stream, through = await self._connect("http", host, port)
        server, url = HttpPeer(stream, h11.CLIENT), urlsplit(request.target)
        target = (url.path or b"/") + (b"?" + url.query if url.query else b"")
        # The URL names the host that was checked, so the program's own Host header is replaced.
        headers = [(b"Host", url.netloc.rpartition(b"@")[2]), *_end_to_end(request.headers.raw_items())]
        if through:
            target = b"http://" + through[1].removesuffix(b":80") + target
            headers += through[0].headers
        await server.send(h11.Request(method=request.method, target=target, headers=headers))
        await streams.run_together(self._relay_upload(server), self._relay_response(server))

    async def _relay_upload(self, server: HttpPeer) -> None:
        # A server may answer and close before it has read the whole body.
        with suppress(ConnectionError):
            await self._client.pass_body_to(server)

    async def _relay_response(self, server: HttpPeer) -> None:
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            if head.status_code == HTTPStatus.CONTINUE:
                await self._client.send(head)
        if not isinstance(head, h11.Response):
            raise OSError("the server sent no response")
        headers = _end_to_end(head.headers.raw_items())
        await self._client.send(
            h11.Response(status_code=head.status_code, headers=headers, reason=head.reason)
        )
        await server.pass_body_to(self._client)
        self._client.stream.writer.close()

    async def _connect(
        self, scheme: str, host: str, port: int
    ) -> tuple[Stream, tuple[NextHop, bytes] | None]:
        """Connects to a host. If that is through a next hop, also returns it and the host to ask it for."""
        # Some programs ignore NO_PROXY, and the session's own server must still come first.
        for address in _loopback_addresses(host):
            with suppress(OSError):
                family = socket.AF_INET6 if ":" in address else socket.AF_INET
                inside = await asyncio.to_thread(self._session_socket, family)
                return self._own(await streams.connect_socket(inside, (address, port))), None
        return await self._connect_outside(scheme, host, port)

    async def _connect_outside(
        self, scheme: str, host: str, port: int
    ) -> tuple[Stream, tuple[NextHop, bytes] | None]:
        ruling = await self._gate.authorize(host, port, self._client.stream.peer_has_closed)
        if ruling.is_local or not (hop := self._hops.find(scheme, ruling.host, port)):
            return self._own(await streams.connect(ruling.addresses, port)), None
        try:
            stream = self._own(await streams.connect([hop.host], hop.port, tls=hop.tls))
        except OSError as error:
            raise OSError(f"the session's own proxy, {hop.host}, failed: {_cause(error)}") from error
        name = f"[{ruling.host}]" if ":" in ruling.host else ruling.host
        return stream, (hop, f"{name}:{port}".encode())

    def _own(self, stream: Stream) -> Stream:
        self._opened.callback(stream.writer.close)
        return stream

    @property
    def _can_respond(self) -> bool:
        return self._client.http.our_state in (h11.IDLE, h11.SEND_RESPONSE)

    def _note_failure(self, target: str, error: Exception) -> str:
        text = f"The sandbox's proxy could not reach {target}: {_cause(error)}."
        self._gate.note(text)
        return text

    async def _fail(self, status: int, text: str) -> None:
        body = f"{text}\n".encode(errors="replace")
        head = (
            f"HTTP/1.1 {status} {HTTPStatus(status).phrase}\r\nContent-Type: text/plain; charset=utf-8\r\n"
            f"Content-Length: {len(body)}\r\nConnection: close\r\n\r\n"
        )
        await self._client.stream.send(head.encode() + body)


def _destination(request: h11.Request) -> tuple[str, int]:
    """Returns the host and port that a request is for. Raises `ValueError`."""
    tunnel = request.method == b"CONNECT"
    url = urlsplit(("//" if tunnel else "") + request.target.decode())
    if not url.hostname or not (url.port if tunnel else url.scheme == "http"):
        raise ValueError("not a request for a proxy")
    return url.hostname, url.port or 80


def _loopback_addresses(host: str) -> tuple[str, ...]:
    """Returns where on the session's loopback a host leads, if it is a way to say "this machine"."""
    if host in (*LOOPBACK, socket.gethostname().lower()) or host.endswith(".localhost"):
        return "127.0.0.1", "::1"
    with suppress(ValueError):
        return (host,) if ip_address(host).is_loopback else ()
    return ()


def _end_to_end(headers: Iterable[tuple[bytes, bytes]]) -> list[tuple[bytes, bytes]]:
    """Drops the headers that concern one connection, and asks for this one to be closed."""
    return [*(each for each in headers if each[0].lower() not in _HOP_BY_HOP), (b"Connection", b"close")]


def _cause(error: Exception) -> str:
    if isinstance(error, ConnectionError) and error.errno:
        return os.strerror(error.errno)
    return str(error) or "it did not answer in time"
