"""Reads and writes HTTP/1.1 on a stream, for the sandbox's proxy and for previews."""

import h11

from harness_server.processes.network import streams
from harness_server.processes.network.streams import Stream

MAX_HEAD_BYTES = 1 << 16


class HttpPeer:
    """One side of an HTTP exchange."""

    def __init__(self, stream: Stream, role: type[h11.CLIENT] | type[h11.SERVER]) -> None:
        self.stream = stream
        self.http = h11.Connection(role, MAX_HEAD_BYTES)

    async def receive(self) -> object:
        while (event := self.http.next_event()) is h11.NEED_DATA:
            self.http.receive_data(await self.stream.reader.read(streams.CHUNK // 4))
        return event

    async def send(self, event: h11.Event) -> None:
        await self.stream.send(self.http.send(event) or b"")

    async def pass_body_to(self, other: "HttpPeer") -> None:
        while isinstance(event := await self.receive(), h11.Data):
            await other.send(event)
        await other.send(h11.EndOfMessage())
