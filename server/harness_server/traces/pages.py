"""Reads a session's trace from the store, without loading the session, in pages that fit a frame."""

import asyncio

import msgspec

from harness_protocol.limits import MAX_PAYLOAD
from harness_protocol.traces import Trace, TraceEntry, TraceTurn
from harness_protocol.values import SessionInfo
from harness_server.common.regex import lazy_regex
from harness_server.store import metadata as md
from harness_server.store.paging import bad_cursor
from harness_server.store.store import Store
from harness_server.traces.fold import Tracer

# The log is read in batches, so that a long one neither fills memory nor blocks other readers.
EVENTS_AT_ONCE = 500
# A cursor is the log's last seq at the first page, and the number of turns and entries sent so far.
_CURSOR = lazy_regex(r"([1-9][0-9]{0,15}) ([0-9]{1,16})")


class TraceReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The last trace that has pages left, cached so that each page need not fold the log again.
        self._unfinished: Trace | None = None

    async def page(self, session_id: str, cursor: str | None) -> Trace:
        info = await self._store.info(session_id)
        through, offset = info.last_seq, 0
        if cursor:
            if not (parts := _CURSOR.fullmatch(cursor)) or int(parts[1]) > through:
                raise bad_cursor()
            through, offset = int(parts[1]), int(parts[2])
        whole = self._unfinished
        if not whole or (whole.session_id, whole.last_seq) != (session_id, through):
            whole = await _fold(self._store, info, through)
        page = await asyncio.to_thread(_page, whole, offset)
        if page.cursor:
            self._unfinished = whole
        elif self._unfinished is whole:
            self._unfinished = None
        return page


async def _fold(store: Store, info: SessionInfo, through: int) -> Trace:
    session_id = info.session_id
    tracer, tools = Tracer(), []
    for after in range(0, through, EVENTS_AT_ONCE):
        records = await store.records(session_id, after, min(after + EVENTS_AT_ONCE, through))
        if records and isinstance(meta := records[0].meta, md.SessionCreated) and meta.prompt_id:
            prompt = msgspec.json.decode(await store.prompt(meta.prompt_id))
            tools = [tool["name"] for tool in prompt["tools"]]
        await asyncio.to_thread(tracer.feed, [record.event for record in records])
    # Raises if the session was deleted meanwhile, so that a partial trace is not returned.
    await store.info(session_id)
    totals, turns, entries = await asyncio.to_thread(tracer.result)
    return Trace(
        session_id=session_id,
        folder=info.folder,
        model=tracer.model,
        mode=tracer.mode,
        tools=tools,
        last_seq=through,
        totals=totals,
        turns=turns,
        entries=entries,
    )


def _page(whole: Trace, offset: int) -> Trace:
    page = msgspec.structs.replace(whole, turns=[], entries=[])
    room = MAX_PAYLOAD - len(msgspec.json.encode(page))
    items: list[TraceTurn | TraceEntry] = [*whole.turns, *whole.entries]
    for index, item in enumerate(items[offset:], offset):
        room -= len(msgspec.json.encode(item)) + 1
        if room < 0 and index > offset:
            return msgspec.structs.replace(page, cursor=f"{whole.last_seq} {index}")
        if isinstance(item, TraceTurn):
            page.turns.append(item)
        else:
            page.entries.append(item)
    return page
