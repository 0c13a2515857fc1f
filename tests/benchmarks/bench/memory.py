"""What memory costs a commit and a search, on the real store. See docs/internals/figures.md."""

import asyncio
import itertools
import random
import statistics
import tempfile
import time
from pathlib import Path

from harness_protocol import events as ev
from harness_server.sessions.log import stamp
from harness_server.state.summary import BLANK, summarise
from harness_server.store import metadata as md
from harness_server.store.database import Database
from harness_server.store.records import Record, new_id
from harness_server.store.store import Store

SESSIONS, MESSAGES, WORDS = 200, 100, 100
VOCABULARY = [f"w{number}" for number in range(20_000)]
# As in prose, a few words are in nearly every message.
WEIGHTS = list(itertools.accumulate(1 / rank for rank in range(1, len(VOCABULARY) + 1)))


def message():
    text = " ".join(random.choices(VOCABULARY, cum_weights=WEIGHTS, k=WORDS))
    return Record(ev.UserMessage(new_id(), text, None, "queue"))


async def create(store, count, *, bare=False):
    created = Record(ev.SessionCreated("/p", "test/m", "ask", bare=bare), md.SessionCreated(root="/p"))
    records = stamp([created, *(message() for _ in range(count))], new_id(), 0, None)
    await store.create(info := summarise(BLANK, records), records)
    return info


async def timed(work):
    began = time.perf_counter()
    await work
    return (time.perf_counter() - began) * 1000


async def commit(store, infos, kind):
    records = stamp([message()], infos[kind].session_id, infos[kind].last_seq, None)
    infos[kind] = summarise(infos[kind], records)
    return await timed(store.append(infos[kind], records, sync=False))


async def main(folder):
    random.seed(1)
    database = Database(folder / "harness.db")
    store = Store(database)
    for _ in range(SESSIONS):
        await create(store, MESSAGES)
    infos = {"searchable": await create(store, 0), "bare": await create(store, 0, bare=True)}
    pairs = [[await commit(store, infos, kind) for kind in infos] for _ in range(501)]
    for kind, times in zip(infos, zip(*pairs, strict=True), strict=True):
        print(f"commit, {kind}: {statistics.median(times):.2f} ms")
    first, beside = asyncio.create_task(timed(store.search_index.search("/p", "w5000", 5, None))), []
    while not first.done():
        beside.append(await commit(store, infos, "bare"))
    print(f"first search: {await first:.0f} ms; commits beside it: {statistics.median(beside):.1f} ms")
    for query in ("w5000 w9000", "w0 w1"):
        times = [await timed(store.search_index.search("/p", query, 5, None)) for _ in range(21)]
        print(f"search {query}: {statistics.median(times):.1f} ms")
    database.close()


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        asyncio.run(main(Path(scratch)))
