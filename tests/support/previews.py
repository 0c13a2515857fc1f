"""Visits a preview as a browser would, with no browser."""

from contextlib import asynccontextmanager
from urllib.parse import urlsplit

import httpx2
from websockets.asyncio.client import connect

from support import dev_server
from support.model_server import call

# Echoes an upload, holds a response open, or sends too many headers.
STREAMING_SERVER = """
import http.server, itertools
class Handler(http.server.BaseHTTPRequestHandler):
    def do_POST(self):
        sizes = iter(lambda: int(self.rfile.readline(), 16), 0)
        body = b"".join(self.rfile.read(size + 2)[:-2] for size in sizes)
        self.wfile.write(b"HTTP/1.0 201 Created\\r\\n\\r\\n" + body)
    def do_GET(self):
        if self.path == "/headers":
            self.wfile.write(b"HTTP/1.0 200 OK\\r\\n")
            self.wfile.writelines(itertools.repeat(b"x: %s\\r\\n" % (b"y" * 1000)))
        self.wfile.write(b"HTTP/1.0 200 OK\\r\\n\\r\\nfirst\\n")
        self.rfile.read()
        print("left", flush=True)
http.server.ThreadingHTTPServer.request_queue_size = 512
http.server.ThreadingHTTPServer(("127.0.0.1", 8124), Handler).serve_forever()
"""


async def serving(box, *commands):
    """A new session whose jobs run these commands in the sandbox, once each listens."""
    calls = [call("shell", command=command, background=True) for command in commands]
    session = await box.session(*calls, "Started.", mode="sandbox-edit")
    await session.turn()
    await dev_server.listening(session, len(commands))
    return session


async def link(session, number=1, rpc=None):
    return (await (rpc or session.rpc).call("job/preview", session_id=session.id, number=number))["url"]


class Visitor:
    """Holds a link's cookie. It connects to 127.0.0.1, as if DNS gave that for the link's host."""

    def __init__(self, url, tls=None):
        self._url, self._tls, self.cookie = urlsplit(url), tls, ""
        self.origin = f"{self._url.scheme}://{self._url.netloc}"

    async def sign_in(self):
        response = await self.get(f"/?{self._url.query}")
        self.cookie = response.headers.get("set-cookie", "").partition(";")[0]
        return response

    async def get(self, path="/", **headers):
        async with self.stream("GET", path, **headers) as response:
            await response.aread()
            return response

    @asynccontextmanager
    async def stream(self, method, path, content=None, **headers):
        given = {name.replace("_", "-"): value for name, value in headers.items()}
        sent = {"host": self._url.netloc, "cookie": self.cookie} | given
        url = f"{self._url.scheme}://127.0.0.1:{self._url.port}{path}"
        options = {"headers": sent, "content": content, "extensions": {"sni_hostname": "localhost"}}
        async with (
            httpx2.AsyncClient(verify=self._tls or False, timeout=30) as client,
            client.stream(method, url, **options) as response,
        ):
            yield response

    def socket(self, path="/", origin=None):
        return connect(
            f"ws{self.origin.removeprefix('http')}{path}",
            host="127.0.0.1",
            origin=origin or self.origin,
            additional_headers={"cookie": self.cookie},
            subprotocols=["hmr"],
            close_timeout=0.1,
            **({"ssl": self._tls, "server_hostname": "localhost"} if self._tls else {}),
        )


async def signed_in(url, tls=None):
    visitor = Visitor(url, tls)
    assert (await visitor.sign_in()).status_code == 303
    return visitor
