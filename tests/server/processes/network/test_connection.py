"""What the proxy passes on, to servers, forwarded ports and a next hop."""

import asyncio
import sys

import pytest

from support.network import next_hop
from support.site import Page, Site

RAW = """
import os, socket, sys
with socket.create_connection(("127.0.0.1", os.environ["http_proxy"].rpartition(":")[2])) as proxy:
    proxy.sendall(open("request", "rb").read())
    print(proxy.recv(4096).decode())
    while data := proxy.recv(4096): print(data.decode())
"""


async def send(session, request):
    session.put("request", request)
    session.put("raw.py", RAW)
    return await session.run(f"{sys.executable} -S raw.py")


async def test_a_command_that_ignores_the_proxy_reaches_nothing(session, site):
    session.add("allow", "network(*)", "network(localhost)", "network(localhost:*)")
    assert "its port in host_ports" in await session.run(f"curl -sS {site.url}")
    assert await session.run(
        "tail -n +3 /proc/net/dev | cut -d: -f1 | grep -cw lo; wc -l </proc/net/route"
    ) in (
        "1\n0\n",
        "1\n1\n",
    )
    assert not site.requests
    assert not session.asked


async def test_a_service_on_the_machine_is_asked_about_and_then_forwarded_by_its_port(session, site):
    call = session.start(f"curl -sS {site.url}", host_ports=[site.server_port])
    (await session.next_question())(True, lasting=True)
    assert await call == "hello\n"
    assert session.asked[0].grants == (f"network(localhost:{site.server_port})",)
    assert await session.run(f"curl -sS http://localhost:{site.server_port}") == "hello\n"
    assert len(session.asked) == 1


async def test_the_sessions_own_server_comes_before_the_machines(session, site):
    session.put("index.html", "inside\n")
    await session.run(f"{sys.executable} -m http.server -b 127.0.0.1 {site.server_port}", background=True)
    await session.run(f"until curl -s {site.url}; do sleep 0.02; done")
    assert await session.run(f"curl -sS --noproxy '' {site.url}") == "inside\n"
    assert "does not lead to the user's machine" in await session.run("true", host_ports=[site.server_port])
    assert not site.requests
    assert not session.asked


async def test_one_connection_reaches_one_host(session, site):
    session.add("allow", f"network(a.lan.test:{site.server_port})")
    with Site() as other:
        first = f"GET http://a.lan.test:{site.server_port}/ HTTP/1.1\r\nHost: other.test\r\n\r\n"
        result = await send(session, f"{first}GET {other.url}/ HTTP/1.1\r\nHost: x\r\n\r\n")
    assert "hello" in result
    assert not other.requests
    [(path, headers)] = site.requests
    assert (path, headers["host"]) == ("/", f"a.lan.test:{site.server_port}")


async def test_large_bodies_pass_whole_both_ways(session):
    async def echo(reader, writer):
        await reader.readuntil(b"\r\n\r\n")
        writer.write(b"HTTP/1.1 100 Continue\r\n\r\n")
        body = await reader.readexactly(3_000_000)
        writer.write(b"HTTP/1.1 200 OK\r\n\r\n" + body)
        writer.close()

    session.standing_answer = True
    async with await asyncio.start_server(echo, "127.0.0.1", 0) as server:
        post = f"curl -sS --data-binary @in http://a.lan.test:{server.sockets[0].getsockname()[1]}"
        both = f"head -c 3000000 /dev/urandom >in; {post} | cmp - in && {post} -p | cmp - in && echo same"
        assert await session.run(both) == "same\n"


@pytest.mark.parametrize(
    ("request_text", "status"),
    [
        ("GET / HTTP/1.1\r\nHost: a.test\r\n\r\n", "400"),
        ("CONNECT a.test:99999 HTTP/1.1\r\nHost: a\r\n\r\n", "400"),
        ("CONNECT a!b:443 HTTP/1.1\r\nHost: a\r\n\r\n", "403"),
        ("\x16\x03\x01", "400"),
        ("GET http://a.test/ HTTP/1.1\r\nA: " + "x" * 66_000, "431"),
    ],
    ids=["no host", "port", "name", "not http", "head"],
)
async def test_a_bad_request_gets_an_error_and_raises_no_question(session, request_text, status):
    assert f"HTTP/1.1 {status}" in await send(session, request_text)
    assert not session.asked


async def test_the_sessions_own_proxy_is_the_next_hop(session, site):
    session.standing_answer = True
    site.pages["http://a.test/"] = Page(b"plain\n")
    async with next_hop(site.server_port) as (url, requests):
        session.env |= {"HTTP_PROXY": url, "HTTPS_PROXY": url, "npm_config_proxy": url, "ALL_PROXY": url}
        session.env["NO_PROXY"] = "x, .inside.test"
        assert await session.run("curl -sS a.test; curl -sSp a.test; env | grep -c p%40ss") == (
            "plain\nhello\n0\n[Exit code 1: no match.]"
        )
        assert "could not reach a.inside.test:80: the name was not found" in await session.run(
            "curl -sf a.inside.test"
        )
        assert requests == ["GET http://a.test/", "CONNECT a.test:80"]
        session.env["HTTPS_PROXY"] = url.replace("me:", "you:")
        assert "answered with status 407" in await session.run("curl -sp a.test")
    session.env["HTTPS_PROXY"] = url.replace("http", "socks5")
    result = await session.run("curl -sp a.test")
    assert "HTTPS_PROXY is not an http:// or https:// URL" in result
    assert "p%40ss" not in result


async def test_every_name_for_this_machine_leads_to_the_sessions_own_server(session):
    session.standing_answer = False
    session.put("index.html", "inside\n")
    await session.run(f"{sys.executable} -m http.server 8123", background=True)
    await session.run("until curl -s localhost:8123; do sleep 0.02; done")
    urls = "127.0.0.2:8123 app.localhost:8123 $(uname -n):8123"
    assert await session.run(f"curl -sS --noproxy '' {urls}") == "inside\n" * 3
    assert not session.asked
