"""Serves the tour's scripted replies as a Chat Completions API on loopback."""

import json
import threading
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from typing import Any

from harness_cli.tour.script import Reply


@contextmanager
def scripted_model(reply: Callable[[list[str], int], Reply]) -> Iterator[str]:
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self) -> None:
            messages = json.loads(self.rfile.read(int(self.headers["content-length"])))["messages"]
            results = [message["content"] for message in messages if message["role"] == "tool"]
            # The user's words end their message, after anything that the daemon puts before them.
            said = [str(message["content"]) for message in messages if message["role"] == "user"]
            tasks = sum(not text.endswith(("</harness>", "</output>")) for text in said)
            with suppress(ConnectionError):
                self.send_response(200)
                self.send_header("content-type", "text/event-stream")
                self.end_headers()
                chunk = json.dumps(_chunk(reply(results, tasks)))
                self.wfile.write(f"data: {chunk}\n\ndata: [DONE]\n\n".encode())

        def log_message(self, *_: Any) -> None:
            """Silences the request log, which would clutter the tour."""

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        try:
            yield f"http://127.0.0.1:{server.server_port}/v1"
        finally:
            server.shutdown()


def _chunk(reply: Reply) -> dict[str, Any]:
    delta: dict[str, Any] = {"content": f"[scripted] {reply.text}"}
    if reply.tool:
        function = {"name": reply.tool, "arguments": json.dumps(reply.arguments)}
        delta["tool_calls"] = [{"index": 0, "function": function}]
    return {"choices": [{"index": 0, "delta": delta, "finish_reason": "stop"}]}
