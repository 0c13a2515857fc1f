"""How soon the chat is ready, on a running daemon.

PYTHONPATH=tests .venv/bin/python tests/benchmarks/bench/chat.py
"""

import asyncio
import statistics
import tempfile
import time
from pathlib import Path

from support.box import Box
from support.model_server import ModelServer, Reply, call
from support.terminal import Terminal

ROUNDS = 11
EVENTS = 10_000


async def sessions(box):
    """An empty session, and a long one whose tail has Markdown and code."""
    empty, long = await box.session(), await box.session()
    text = "Step with **Markdown**:\n\n```python\nprint(1)\n```"
    while (await long.call("get"))["last_seq"] < EVENTS:
        box.model.script(*[Reply(text, [call("list_files")])] * 100, "the end")
        await long.turn()
        long.rpc.notifications.clear()
    await box.sockets.aclose()
    return empty.id, long.id


def ready(box, args, words):
    """Times the chat from the start of its process until `words` are on the screen."""
    start = time.perf_counter()
    with Terminal(box, *args, env={"TERM": "xterm"}) as terminal:
        terminal.expect(words)
        return time.perf_counter() - start


def main():
    with tempfile.TemporaryDirectory() as name, ModelServer() as model:
        box = Box(Path(name, "user"), Path(name, "project"), model)
        box.configure()
        try:
            empty, long = asyncio.run(sessions(box))
            cases = {
                "harness: the prompt takes keys": ([], "›"),
                "harness: the session is shown": ([], "new session"),
                "attach, empty session": (["attach", empty], "new session"),
                f"attach, {EVENTS:,} events": (["attach", long], "the end"),
            }
            times = [[ready(box, *case) for case in cases.values()] for _ in range(ROUNDS)]
        finally:
            box.stop()
    for label, seconds in zip(cases, zip(*times, strict=True), strict=True):
        print(f"{label:34} median {statistics.median(seconds) * 1000:4.0f} ms")


if __name__ == "__main__":
    main()
