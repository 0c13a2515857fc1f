"""Reads a trace from the store, without loading the session, and cuts it into pages that fit a frame."""

import asyncio
import re

import msgspec

from harness_protocol.limits import MAX_PAYLOAD
from harness_protocol.traces import Trace, TraceEntry, TraceTurn
from harness_protocol.values import SessionInfo
from harness_server.store import metadata as md
from harness_server.store.paging import bad_cursor
from harness_server.store.store import Store
from harness_server.traces.fold import Tracer

# Read in parts, so that a long log neither sits in memory nor holds up the store's other readers.
EVENTS_AT_ONCE = 500
# The seq at which the first page saw the log, and how many turns and entries have been given.
_CURSOR = re.compile(r"([1-9][0-9]{0,15}) ([0-9]{1,16})")


class TraceReader:
    def __init__(self, store: Store) -> None:
        self._store = store
        # The latest trace with pages left to give, so that each of them need not fold the log again.
        self._unfinished: Trace | None = None

    async def page(self, session_id: str, cursor: str | None) -> Trace:
        info = await self._store.info(session_id)
        through, given = info.last_seq, 0
        if cursor:
            if not (parts := _CURSOR.fullmatch(cursor)) or int(parts[1]) > through:
                raise bad_cursor()
            through, given = int(parts[1]), int(parts[2])
        whole = self._unfinished
        if not whole or (whole.session_id, whole.last_seq) != (session_id, through):
            whole = await _fold(self._store, info, through)
        page = await asyncio.to_thread(_page, whole, given)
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
    # A session that was deleted meanwhile must not pass for a short one.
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


def _page(whole: Trace, given: int) -> Trace:
    page = msgspec.structs.replace(whole, turns=[], entries=[])
    room = MAX_PAYLOAD - len(msgspec.json.encode(page))
    items: list[TraceTurn | TraceEntry] = [*whole.turns, *whole.entries]
    for place, item in enumerate(items[given:], given):
        room -= len(msgspec.json.encode(item)) + 1
        if room < 0 and place > given:
            return msgspec.structs.replace(page, cursor=f"{whole.last_seq} {place}")
        if isinstance(item, TraceTurn):
            page.turns.append(item)
        else:
            page.entries.append(item)
    return page
