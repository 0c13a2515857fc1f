"""Trials of Harness alone, with many clients, much output and long logs."""

import asyncio
import json
import statistics
import time

import psutil

from benchmarks.bench.stopwatch import TimedTurn
from support.model_bench import chunk
from support.model_server import Fail, Reply, call, sse

DELTAS, DELTA_GAP = 1000, 0.005
OPENINGS = 7
FLOOD = "yes 'a line of a long log' | head -c 200000000 && echo all' 'printed"


def p99(values):
    return statistics.quantiles(values, n=100)[-1]


async def turn(session):
    """Runs a turn and keeps none of its events, which would slow the process that also plays the model."""
    await session.send()
    session.rpc.notifications.clear()
    async for frame in session.rpc.socket:
        if '"type":"turn_ended"' in frame or '"type":"turn_paused"' in frame:
            assert json.loads(frame)["params"]["stop_reason"] == "done", frame
            return


async def deltas(box):
    """Measures how late deltas arrive. Each one's text is the time at which the model server wrote it."""
    sent = []

    async def stream(reader, writer):
        if (await reader.readuntil(b"\r\n\r\n")).startswith(b"POST"):
            writer.write(b"HTTP/1.1 200 OK\r\ncontent-type: text/event-stream\r\nconnection: close\r\n\r\n")
            for _ in range(DELTAS):
                await asyncio.sleep(DELTA_GAP)
                sent.append(f"{time.perf_counter():.6f} ")
                writer.write(sse(chunk(content=sent[-1])).data)
            writer.write(sse(chunk("stop"), "[DONE]").data)
            await reader.read(1 << 20)
        else:
            writer.write(b"HTTP/1.1 404 Not Found\r\ncontent-length: 0\r\n\r\n")
        writer.close()

    async def listen(session):
        received = []
        async for frame in session.rpc.socket:
            now, params = time.perf_counter(), json.loads(frame).get("params", {})
            if params.get("type") == "turn_ended":
                break
            if params.get("kind") == "text":
                received.append((now, params["text"]))
        return received

    async with await asyncio.start_server(stream, "127.0.0.1", 0) as server:
        url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}/v1"
        box.configure(f'providers.paced.base_url = "{url}"')
        for clients in (10, 100):
            sent.clear()
            session = await box.session(model="paced/m")
            await session.call("unsubscribe")
            watchers = [await (await box.rpc()).attach(session.id) for _ in range(clients)]
            *logs, _ = await asyncio.gather(*map(listen, watchers), session.send())
            waits = [
                (now - float(stamp)) * 1000 for log in logs for now, text in log for stamp in text.split()
            ]
            yield f"A delta reaching {clients} clients, p99, ms", p99(waits)
            lost = sum("".join(text for _, text in log) != "".join(sent) for log in logs)
            yield f"Clients of {clients} that lost text", lost


async def flood(box):
    box.configure("limits.steps = 2000")
    quiet, loud = (
        await box.session(mode="full-access"),
        await box.session(mode="full-access", model="test/loud"),
    )
    daemon = psutil.Process(box.address["pid"])

    async def steps():
        lap = TimedTurn([(call("shell", command=f"echo said' '{n}."), f"said {n}.") for n in range(500)])

        def respond(request):
            if request.body["model"] != "loud":
                return lap.respond(request)
            last = request.body["messages"][-1]
            if last["role"] != "tool":
                return call("shell", command=FLOOD)
            return "Done." if "all printed" in last["content"] else Fail(400, "the output was cut short")

        box.model.respond = respond
        await turn(quiet)
        await quiet.call("delete")
        return lap.checked().steps_ms

    async def keep_flooding():
        while True:
            await turn(loud)

    yield "A step in a quiet daemon, p99, ms", p99(await steps())
    before = daemon.memory_info().rss
    sampled = [before]
    flooding = asyncio.create_task(turn(loud))
    while not flooding.done():
        sampled.append(daemon.memory_info().rss)
        await asyncio.sleep(0.005)
    await flooding
    yield "Memory added by 200 MB of output, MiB", (max(sampled) - before) / 2**20
    quiet, flooding = await box.session(mode="full-access"), asyncio.create_task(keep_flooding())
    beside = await steps()
    assert not flooding.done(), flooding.exception()
    flooding.cancel()
    yield "A step beside 200 MB outputs, p99, ms", p99(beside)


async def long_session(box, rounds):
    """Times opening long sessions, compacted every tenth turn and last compacted nine turns ago."""
    box.write("a.txt", "a line\n")
    box.configure(provider="context_window = 1_000_000")

    async def grown(events):
        session = await box.session()
        while True:
            for _ in range(9):
                box.model.script(Reply(calls=[call("read_file", path="a.txt")] * 35), "Done.")
                await turn(session)
            if (await session.call("get"))["last_seq"] >= events:
                return session.id
            await session.call("compact")
            await session.next("compacted")
            session.rpc.notifications.clear()
            box.model.requests.clear()

    async def opening(session_id):
        rpc, began = await box.rpc(), time.perf_counter()
        last = (await rpc.call("session/get", session_id=session_id))["last_seq"]
        await rpc.call("session/events", session_id=session_id, limit=200)
        await rpc.call("session/subscribe", session_id=session_id, after=last)
        # This one loads the session, as a first message would.
        await rpc.call("session/overview", session_id=session_id)
        return (time.perf_counter() - began) * 1000

    box.model.respond = lambda request: "A summary of the work so far."
    first, sizes = await grown(2000), {size: await grown(size) for size in (10_000, 100_000)}
    for _ in range(rounds):
        times = {size: [] for size in sizes}
        for size in [*sizes] * OPENINGS:
            await box.sockets.aclose()
            box.stop()
            await opening(first)
            times[size].append(await opening(sizes[size]))
        for size in sizes:
            yield f"Opening a session of {size:,} events, ms", statistics.median(times[size])


async def many_sessions(box, rounds):
    """Times listing many sessions. A listing is the first page, as a client shows it."""
    session, made = await box.session("Done."), 1
    await turn(session)

    async def listing():
        began = time.perf_counter()
        await rpc.call("session/list")
        return (time.perf_counter() - began) * 1000

    async def every_page(size):
        began, found, params = time.perf_counter(), 0, {"limit": 1000}
        while True:
            page = await rpc.call("session/list", **params)
            found, params["cursor"] = found + len(page["sessions"]), page["cursor"]
            if not page["cursor"]:
                assert found == size
                return (time.perf_counter() - began) * 1000

    for size in (1000, 10_000):
        for _ in range(size - made):
            await session.call("fork")
        made, rpc = size, await box.rpc()
        for _ in range(rounds):
            yield f"Listing {size:,} sessions, ms", statistics.median([await listing() for _ in range(101)])
            yield f"Listing {size:,} sessions, every page, ms", await every_page(size)
        await rpc.socket.close()
