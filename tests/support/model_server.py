"""A model server on loopback that plays a script, in whichever format a request's path names."""

import contextlib
import itertools
import json
import select
import socket
import threading
from collections import deque
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from email.message import Message
from functools import cached_property
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any, Self

from support.model_streams import BY_PATH, HOLD, Call, Event, Reply, call, frame

__all__ = ["Call", "Fail", "HangUp", "ModelServer", "Raw", "Reply", "Request", "call", "sse"]

POLL_SECONDS = 0.01


@dataclass(frozen=True)
class Fail:
    """An HTTP error. `error` adds fields to the body's error object."""

    status: int
    message: str = "scripted failure"
    headers: Mapping[str, str] = field(default_factory=dict)
    error: Mapping[str, Any] = field(default_factory=dict)


@dataclass(frozen=True)
class Raw:
    """A response of exactly these bytes.

    Then `repeat` is sent until the client leaves, or `drop` breaks the connection. `cuts` are the offsets at
    which the bytes are split into HTTP chunks.
    """

    data: bytes
    content_type: str = "text/event-stream"
    status: int = 200
    repeat: bytes | None = None
    drop: bool = False
    cuts: tuple[int, ...] = ()


class HangUp:
    """A step that closes the connection with no response."""


def sse(*events: Event | str | bytes, **options: Any) -> Raw:
    """A stream of just these events. A string is an event's data, and bytes go unframed."""
    return Raw(b"".join(each if isinstance(each, bytes) else frame(each) for each in events), **options)


Step = str | Call | Reply | Fail | Raw | HangUp


@dataclass
class Request:
    """A received request. `headers` ignores case. `abandoned` is set if the client left mid-reply."""

    path: str
    headers: Message
    raw: bytes
    abandoned: threading.Event = field(default_factory=threading.Event)

    @cached_property
    def body(self) -> Any:
        return json.loads(self.raw)


class ModelServer:
    """Answers model requests from a script, and records them. Use it in a `with` block.

    `models` holds ids or whole entries for /v1/models; None makes that a 404. `pages` answers other GETs
    by path, with JSON or a `Fail` or `Raw`, and `lookups` records the path of every GET. `heads` records
    the query and the headers of every request.
    """

    def __init__(self) -> None:
        self.requests: list[Request] = []
        self.respond: Callable[[Request], Step] | None = None
        self.models: list[str | dict[str, Any]] | None = []
        self.pages: dict[str, Any] = {}
        self.lookups: list[str] = []
        self.heads: list[tuple[str, Message]] = []
        self._steps: deque[Step] = deque()
        self._arrived = threading.Condition()

    def __enter__(self) -> Self:
        self._listener = _Listener(self)
        self.url = f"http://127.0.0.1:{self._listener.server_port}/v1"
        self._closing = False
        self._thread = threading.Thread(target=self._serve)
        self._thread.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._closing = True
        socket.create_connection(self._listener.server_address).close()
        self._thread.join()
        self._listener.server_close()

    def _serve(self) -> None:
        """Handles requests until `__exit__` wakes it. `serve_forever` would poll all through every test."""
        while not self._closing:
            self._listener.handle_request()

    def script(self, *steps: Step) -> None:
        self._steps.extend(steps)

    def wait_for_requests(self, count: int, timeout: float = 20) -> list[Request]:
        """Blocks until `count` requests have come. An async test calls it through `asyncio.to_thread`."""
        with self._arrived:
            if not self._arrived.wait_for(lambda: len(self.requests) >= count, timeout):
                raise TimeoutError(f"expected {count} model requests, but {len(self.requests)} came")
            return list(self.requests)

    def _take(self, request: Request) -> tuple[int, Step]:
        with self._arrived:
            self.requests.append(request)
            number = len(self.requests)
            step = self._steps.popleft() if self._steps else None
            self._arrived.notify_all()
        if step is None:
            step = self.respond(request) if self.respond else Fail(400, "the script ran out")
        return number, step


class _Listener(ThreadingHTTPServer):
    daemon_threads = False
    request_queue_size = 256

    def __init__(self, owner: ModelServer) -> None:
        self.owner = owner
        self.connections: set[socket.socket] = set()
        super().__init__(("127.0.0.1", 0), _Handler)

    def process_request(self, request: Any, client_address: Any) -> None:
        self.connections.add(request)
        super().process_request(request, client_address)

    def close_request(self, request: Any) -> None:
        self.connections.discard(request)
        super().close_request(request)

    def server_close(self) -> None:
        # Wakes the handlers that wait on a kept-alive connection or a hold, so that they can be joined.
        for connection in list(self.connections):
            with contextlib.suppress(OSError):
                connection.shutdown(socket.SHUT_RDWR)
        super().server_close()


class _Handler(BaseHTTPRequestHandler):
    server: _Listener
    protocol_version = "HTTP/1.1"
    disable_nagle_algorithm = True

    def log_message(self, *_: Any) -> None:
        """Keeps the tests' output clean."""

    def handle(self) -> None:
        with contextlib.suppress(ConnectionError):
            super().handle()

    def do_GET(self) -> None:
        owner, path = self.server.owner, self.path.partition("?")[0]
        owner.lookups.append(path)
        owner.heads.append((self.path.partition("?")[2], self.headers))
        page = owner.pages.get(path)
        if page is None and path == "/v1/models" and owner.models is not None:
            entries = [{"id": each} if isinstance(each, str) else each for each in owner.models]
            page = {"object": "list", "data": [{"object": "model", **entry} for entry in entries]}
        match page:
            case None:
                self._fail(Fail(404, "no such page"))
            case Fail():
                self._fail(page)
            case Raw():
                self._raw(page)
            case _:
                self._json(200, page, {})

    def do_POST(self) -> None:
        self.server.owner.heads.append((self.path.partition("?")[2], self.headers))
        length = int(self.headers["content-length"])
        request = Request(self.path.partition("?")[0], self.headers, self.rfile.read(length))
        if len(request.raw) < length:
            raise ConnectionResetError
        if request.path not in BY_PATH:
            self._fail(Fail(404, "no such page"))
            return
        number, step = self.server.owner._take(request)
        try:
            match step:
                case Fail():
                    self._fail(step)
                case Raw():
                    self._raw(step)
                case HangUp():
                    self.close_connection = True
                case str():
                    self._reply(Reply(step), request, number)
                case Call():
                    self._reply(Reply(calls=[step]), request, number)
                case _:
                    self._reply(step, request, number)
        except ConnectionError:
            request.abandoned.set()
            raise

    def _reply(self, reply: Reply, request: Request, number: int) -> None:
        written = len(reply.text + reply.thinking) + sum(len(each.json) for each in reply.calls)
        usage = reply.usage or (len(request.raw) // 4, written // 4 + 1)
        self._start(200, {"content-type": "text/event-stream", "transfer-encoding": "chunked"})
        pending = b""
        for event in BY_PATH[request.path](reply, request.body["model"], number, usage):
            if event is not HOLD:
                pending += frame(event)
            elif reply.hold:
                self.wfile.write(_chunk(pending))
                pending = b""
                while not reply.hold.is_set():
                    self._pause()
        self.wfile.write(_chunk(pending) + b"0\r\n\r\n")

    def _raw(self, raw: Raw) -> None:
        self._start(raw.status, {"content-type": raw.content_type, "transfer-encoding": "chunked"})
        edges = itertools.pairwise([0, *sorted(raw.cuts), len(raw.data)])
        self.wfile.write(b"".join(_chunk(raw.data[start:end]) for start, end in edges))
        while raw.repeat is not None:
            self._pause()
            self.wfile.write(_chunk(raw.repeat))
        if raw.drop:
            self.close_connection = True
        else:
            self.wfile.write(b"0\r\n\r\n")

    def _pause(self) -> None:
        """Sleeps briefly, and raises if the client has left: during a reply, a readable socket is closed."""
        if select.select([self.connection], [], [], POLL_SECONDS)[0]:
            raise ConnectionResetError

    def _fail(self, fail: Fail) -> None:
        error = {"type": "api_error", "message": fail.message, **fail.error}
        self._json(fail.status, {"type": "error", "error": error}, fail.headers)

    def _json(self, status: int, value: Any, headers: Mapping[str, str]) -> None:
        body = json.dumps(value).encode()
        self._start(status, {"content-type": "application/json", "content-length": str(len(body)), **headers})
        self.wfile.write(body)

    def _start(self, status: int, headers: Mapping[str, str]) -> None:
        self.send_response(status)
        for name, value in headers.items():
            self.send_header(name, value)
        self.end_headers()


def _chunk(data: bytes) -> bytes:
    return b"%x\r\n%s\r\n" % (len(data), data) if data else b""
