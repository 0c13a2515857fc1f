"""Relays one HTTP request or WebSocket between a browser and a job, streaming both ways."""

import asyncio
import errno
import socket
from collections.abc import Coroutine
from contextlib import closing, suppress
from typing import Any

import h11
from starlette.types import Message, Receive, Scope, Send
from websockets.asyncio.client import ClientConnection, connect
from websockets.exceptions import ConnectionClosed, WebSocketException
from websockets.frames import EXTERNAL_CLOSE_CODES, CloseCode

from harness_protocol.limits import MAX_FRAME_IN
from harness_server.api.previews import headers
from harness_server.api.previews.registry import Preview
from harness_server.api.transport import EXTENSION
from harness_server.processes.network.http_peer import MAX_HEAD_BYTES, HttpPeer
from harness_server.processes.network.streams import Stream


class Unreachable(Exception):
    """The job gave no usable answer. The message is for the user."""


class Exchange:
    """A browser's request, on a connection to the job of its own."""

    def __init__(self, preview: Preview, scope: Scope, receive: Receive, send: Send) -> None:
        self._preview, self._scope, self._receive, self._send = preview, scope, receive, send
        self._host = headers.origin_for_job(preview).partition("://")[2]
        self._target = scope["raw_path"] + (b"?" + query if (query := scope["query_string"]) else b"")
        self._headers = headers.for_job(preview, scope["headers"])
        # Whether the browser has been sent the start of a response, or has left.
        self.answered = False

    async def run(self) -> None:
        job, port = self._preview.job, self._preview.port
        try:
            connected = await self._connect()
        except OSError as error:
            raise Unreachable(
                f"Job {job.number} does not listen on port {port} now. Waiting for it."
            ) from error
        try:
            await (self._http if self._scope["type"] == "http" else self._websocket)(connected)
        except (OSError, ValueError, h11.ProtocolError, WebSocketException) as error:
            too_long = getattr(error, "error_status_hint", None) == 431
            problem = f"over {MAX_HEAD_BYTES >> 10} KiB of headers" if too_long else "no answer in plain HTTP"
            raise Unreachable(f"Job {job.number} sent {problem} on port {port}. Check its output.") from error

    async def _connect(self) -> socket.socket:
        preview = self._preview
        with suppress(OSError):
            return await self._connect_to(preview.job.ports.get(preview.port))
        # The server may have restarted since the last scan, perhaps on another address.
        async with preview.opening:
            await preview.table.scan_ports(preview.job)
        return await self._connect_to(preview.job.ports.get(preview.port))

    async def _connect_to(self, address: str | None) -> socket.socket:
        if not address:
            raise ConnectionRefusedError
        family = socket.AF_INET6 if ":" in address else socket.AF_INET
        async with self._preview.opening:
            opened = await asyncio.to_thread(self._preview.job.open_socket, family)
        try:
            opened.setblocking(False)
            await asyncio.get_running_loop().sock_connect(opened, (address, self._preview.port))
        except BaseException as error:
            opened.close()
            # Where IPv6 is off, as in many containers, a server on `::` is still reached over IPv4.
            if address == "::1" and getattr(error, "errno", 0) in (errno.EADDRNOTAVAIL, errno.ENETUNREACH):
                return await self._connect_to("127.0.0.1")
            raise
        return opened

    async def _http(self, connected: socket.socket) -> None:
        server = HttpPeer(Stream(*await asyncio.open_connection(sock=connected)), h11.CLIENT)
        sent = [(b"host", self._host.encode()), *self._headers, (b"connection", b"close")]
        if any(name == b"transfer-encoding" for name, _ in self._scope["headers"]):
            sent = [
                *(each for each in sent if each[0] != b"content-length"),
                (b"transfer-encoding", b"chunked"),
            ]
        try:
            await server.send(h11.Request(method=self._scope["method"], target=self._target, headers=sent))
            await race(self._upload(server), self._download(server))
        finally:
            server.stream.writer.transport.abort()

    async def _upload(self, server: HttpPeer) -> None:
        """Passes on the request's body, and returns once the browser has left or been answered."""
        while (message := await self._receive())["type"] == "http.request":
            # A server may answer and close before it has read the whole body.
            with suppress(ConnectionError):
                await server.send(h11.Data(message["body"]))
                if not message["more_body"]:
                    await server.send(h11.EndOfMessage())
        self.answered = True

    async def _download(self, server: HttpPeer) -> None:
        while isinstance(head := await server.receive(), h11.InformationalResponse):
            pass
        if not isinstance(head, h11.Response) or head.status_code > 599:
            raise OSError("no response")
        chunked = any(name == b"transfer-encoding" for name, _ in head.headers)
        kept = [each for each in head.headers if not (chunked and each[0] == b"content-length")]
        sent = headers.for_browser(self._preview, kept)
        await self._answer({"type": "http.response.start", "status": head.status_code, "headers": sent})
        while isinstance(event := await server.receive(), h11.Data):
            await self._send({"type": "http.response.body", "body": bytes(event.data), "more_body": True})
        await self._send({"type": "http.response.body"})

    async def _websocket(self, connected: socket.socket) -> None:
        sent = [
            (name.decode(), value.decode("latin-1"))
            for name, value in self._headers
            if not name.startswith(b"sec-websocket-")
        ]
        with closing(connected):
            server = await connect(
                f"ws://{self._host}/{self._target.decode().removeprefix('/')}",
                sock=connected.dup(),
                proxy=None,
                additional_headers=sent,
                subprotocols=self._scope["subprotocols"] or None,
                user_agent_header=None,
                compression=None,
                ping_interval=None,
                close_timeout=1,
                max_size=MAX_FRAME_IN,
                max_queue=1,
            )
        try:
            await self._receive()
            self._scope["extensions"][EXTENSION].accept_large_frames()
            await self._answer({"type": "websocket.accept", "subprotocol": server.subprotocol})
            await race(self._messages_to_job(server), self._messages_to_browser(server))
        finally:
            server.transport.abort()

    async def _messages_to_job(self, server: ClientConnection) -> None:
        while (message := await self._receive())["type"] == "websocket.receive":
            # The other direction reports the close.
            with suppress(ConnectionClosed):
                await server.send(message["text"] if "text" in message else message["bytes"])
        await server.close(_sendable(message["code"]), message.get("reason", ""))

    async def _messages_to_browser(self, server: ClientConnection) -> None:
        # uvicorn raises RuntimeError for a send on a connection that it has closed.
        with suppress(RuntimeError):
            try:
                while True:
                    data = await server.recv()
                    kind = "text" if isinstance(data, str) else "bytes"
                    await self._send({"type": "websocket.send", kind: data})
            except ConnectionClosed as closed:
                # With no close frame, the browser's connection is dropped as the job's was.
                if frame := closed.rcvd or closed.sent:
                    close = {"type": "websocket.close", "code": _sendable(frame.code), "reason": frame.reason}
                    await self._send(close)

    async def _answer(self, start: Message) -> None:
        self.answered = True
        await self._send(start)


async def race(*jobs: Coroutine[Any, Any, object]) -> None:
    """Runs coroutines until one ends, and cancels the rest. Raises that one's error."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        done, _ = await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)
    for task in done:
        task.result()


def _sendable(code: int) -> int:
    """Replaces a close code that only stands for the lack of one."""
    return code if code in EXTERNAL_CLOSE_CODES or 3000 <= code < 5000 else CloseCode.NORMAL_CLOSURE
