"""Previews through a real daemon. `tests/clients/web` has a browser's view, and `tests/deploy` a proxy's."""

import asyncio
import socket
from urllib.parse import urlsplit

import httpx2
import psutil
import pytest
from websockets.exceptions import ConnectionClosed, InvalidStatus

from support import dev_server
from support.previews import STREAMING_SERVER, Visitor, link, serving, signed_in


def has_ipv6():
    try:
        socket.create_server(("::1", 0), family=socket.AF_INET6).close()
    except OSError:
        return False
    return True


async def test_two_sessions_previews_of_one_port(own_box):
    box = own_box
    box.start()
    # Read when the first preview is asked for.
    box.configure('server.listen = "127.0.0.1:0"')
    second_host = "::1" if has_ipv6() else "127.0.0.2"
    one = await serving(box, dev_server.command("one"))
    two = await serving(box, dev_server.command("two", second_host))
    daemon = psutil.Process(box.address["pid"])
    assert box.address["url"] is None

    url = await link(one)
    port = urlsplit(url).port
    listening = {each.laddr.ip for each in daemon.net_connections("tcp") if each.laddr.port == port}
    assert listening == ({"127.0.0.1", "::1"} if has_ipv6() else {"127.0.0.1"})
    first, second = await signed_in(url), await signed_in(await link(two))
    assert first.origin != second.origin
    assert (await second.get()).json()["name"] == "two"
    seen = (
        await first.get("//a%2Fb?c=%20", cookie=f"theme=dark; {first.cookie}", origin=first.origin)
    ).json()
    assert seen == {"name": "one", "path": "//a%2Fb?c=%20", "cookie": "theme=dark"}
    assert (await first.get("/away")).headers["location"] == f"{first.origin}/there"
    assert (await first.get("/rpc")).json()["path"] == "/rpc"

    stranger = Visitor(url)
    for refused in (
        stranger.sign_in(),
        stranger.get(),
        first.get(cookie=second.cookie),
        first.get(host=f"rebound.example:{port}"),
        first.get(origin=second.origin),
        first.get(sec_fetch_site="same-site", sec_fetch_dest="script"),
    ):
        assert (await refused).status_code == 403
    for refused in (stranger.socket(), first.socket(origin=second.origin)):
        with pytest.raises(InvalidStatus, match="403"):
            await refused

    async with first.socket() as connection:
        assert connection.subprotocol == "hmr"
        for message in ("text", bytes(200_000)):
            await connection.send(message)
            assert await connection.recv() == message
        await one.rpc.call("job/stop", session_id=one.id, number=1)
        with pytest.raises(ConnectionClosed):
            await connection.recv()
    assert [(await first.get(path)).status_code for path in ("/", "/health")] == [410, 410]
    assert (await second.get()).status_code == 200


async def test_streams_and_a_server_that_restarts(own_box):
    box = own_box
    box.configure('server.listen = "127.0.0.1:0"')
    box.write("server.py", STREAMING_SERVER)
    box.write("run", "")
    loop = "while :; do python server.py & while [ -e run ]; do sleep 0.05; done; kill $!; "
    session = await serving(box, loop + "until [ -e run ]; do sleep 0.05; done; done")
    visitor = await signed_in(await link(session))

    async def until(status):
        async with asyncio.timeout(30):
            while True:
                async with visitor.stream("GET", "/") as response:
                    if response.status_code == status:
                        return response
                await asyncio.sleep(0.05)

    async def parts():
        for _ in range(3):
            yield b"x" * 100_000

    async with visitor.stream("POST", "/", parts()) as response:
        assert (response.status_code, await response.aread()) == (201, b"x" * 300_000)
    async with visitor.stream("GET", "/") as response:
        assert await anext(response.aiter_lines()) == "first"
    async with asyncio.timeout(30):
        while "left" not in (await session.rpc.call("job/output", session_id=session.id, number=1))["text"]:
            await asyncio.sleep(0.05)

    (box.project / "run").unlink()
    assert (await until(502)).headers["refresh"] == "2"
    box.write("run", "")
    await until(200)

    async with visitor.stream("GET", "/") as response:
        await asyncio.to_thread(box.stop)
        with pytest.raises(httpx2.RemoteProtocolError):
            await response.aread()
