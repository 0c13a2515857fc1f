"""Opens the proxy's TCP connections, and copies bytes between them."""

import asyncio
import select
import socket
import ssl
from collections.abc import Coroutine, Sequence
from itertools import chain, zip_longest
from typing import NamedTuple

CHUNK = 1 << 16
_CONNECT_SECONDS = 10


class Stream(NamedTuple):
    reader: asyncio.StreamReader
    writer: asyncio.StreamWriter

    async def send(self, data: bytes) -> None:
        # uvloop raises RuntimeError for a write to a closed transport.
        if self.writer.is_closing():
            raise ConnectionResetError("the connection was closed")
        self.writer.write(data)
        await self.writer.drain()

    def peer_has_closed(self) -> bool:
        """Whether the peer has closed its side, even if some of its data is still unread. Linux only."""
        if self.writer.is_closing():
            return True
        poller = select.poll()
        poller.register(self.writer.get_extra_info("socket").fileno(), select.POLLRDHUP)
        return bool(poller.poll(0))


async def connect(addresses: Sequence[str], port: int, *, tls: bool = False) -> Stream:
    """Connects to the first address that answers. Raises `OSError`."""
    context = await asyncio.to_thread(ssl.create_default_context) if tls else None
    failures: list[OSError] = []
    # The families take turns, since a machine often has no route for one of them.
    families = ([each for each in addresses if (":" in each) == v6] for v6 in (False, True))
    for address in filter(None, chain.from_iterable(zip_longest(*families))):
        try:
            async with asyncio.timeout(_CONNECT_SECONDS):
                return Stream(*await asyncio.open_connection(address, port, ssl=context))
        except OSError as error:
            failures.append(error)
    raise failures[0] if failures else OSError("the name was not found in DNS")


async def connect_socket(unconnected: socket.socket, address: tuple[str, int]) -> Stream:
    try:
        unconnected.setblocking(False)
        await asyncio.get_running_loop().sock_connect(unconnected, address)
    except BaseException:
        unconnected.close()
        raise
    return Stream(*await asyncio.open_connection(sock=unconnected))


async def splice(one: Stream, other: Stream) -> None:
    """Copies both ways until both sides have closed, or one fails."""
    await run_together(_copy(one, other), _copy(other, one))


async def run_together(*jobs: Coroutine[None, None, None]) -> None:
    """Runs coroutines until all have ended. The first error cancels the rest, and is raised as it is."""
    tasks = [asyncio.create_task(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()


async def _copy(source: Stream, target: Stream) -> None:
    while data := await source.reader.read(CHUNK):
        await target.send(data)
    if target.writer.can_write_eof() and not target.writer.is_closing():
        target.writer.write_eof()
    else:
        target.writer.close()
