"""A web site on loopback."""

import contextlib
import threading
from dataclasses import dataclass, field
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Page:
    """A response of the site. With `endless`, the body is sent again and again until the client leaves."""

    body: bytes = b""
    type: str = "text/plain"
    status: int = 200
    headers: dict = field(default_factory=dict)
    endless: bool = False


def redirect(to):
    return Page(status=302, headers={"location": to})


class Site(ThreadingHTTPServer):
    daemon_threads = False

    def __init__(self, tls=None):
        super().__init__(("127.0.0.1", 0), _Handler)
        if tls:
            self.socket = tls.wrap_socket(self.socket, server_side=True)
        self.pages, self.requests = {}, []
        self.host = f"127.0.0.1:{self.server_port}"
        self.url = f"http://{self.host}"
        self.closing = threading.Event()
        threading.Thread(target=self.serve_forever, args=(0.01,)).start()

    def __exit__(self, *_):
        self.closing.set()
        self.shutdown()
        self.server_close()


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        self.server.requests.append((self.path, self.headers))
        page = self.server.pages.get(self.path, Page(b"No such page", status=404))
        self.send_response(page.status)
        for name, value in ({"content-type": page.type} | page.headers).items():
            self.send_header(name, value)
        with contextlib.suppress(OSError):
            self.end_headers()
            self.wfile.write(page.body)
            while page.endless and not self.server.closing.wait(0.001):
                self.wfile.write(page.body)

    def log_message(self, *_):
        pass
