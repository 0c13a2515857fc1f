"""Handlers for subscribing to a session's log and reading it."""

import asyncio
from contextlib import suppress

import msgspec
from msgspec import Raw

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import NotFound
from harness_protocol.jobs import JobsChanged
from harness_server.api.caller import Caller, handles


@handles(m.SESSION_SUBSCRIBE)
async def subscribe(caller: Caller, params: p.Subscribe) -> r.Subscribed:
    caller.unsubscribe(params.session_id)
    broadcaster, replied = caller.services.broadcaster, caller.replied
    subscription = await broadcaster.subscribe(
        params.session_id, caller.sink, caller.actor, params.after, params.presence
    )

    async def catch_up() -> None:
        await asyncio.shield(replied)
        await broadcaster.catch_up(subscription)
        if params.jobs:
            await _send_jobs(caller, params.session_id)

    caller.subscriptions[params.session_id] = subscription, asyncio.create_task(catch_up())
    return r.Subscribed(subscription.latest)


async def _send_jobs(caller: Caller, session_id: str) -> None:
    """Sends a session's jobs now and after each change, until cancelled. A slow client skips changes."""
    with suppress(NotFound):
        session = await caller.services.store.info(session_id)
        with caller.services.jobs.watch(session) as changed:
            while True:
                await caller.sink.room()
                changed.clear()
                update = JobsChanged(session_id, caller.services.jobs.describe(session))
                caller.sink.notify("job/changed", msgspec.json.encode(update))
                await changed.wait()


@handles(m.SESSION_UNSUBSCRIBE)
async def unsubscribe(caller: Caller, params: p.InSession) -> r.Done:
    if params.session_id not in caller.subscriptions:
        await caller.services.store.info(params.session_id)
    caller.unsubscribe(params.session_id)
    return r.Done()


@handles(m.SESSION_EVENTS)
async def events(caller: Caller, params: p.PageEvents) -> r.EventPage | Raw:
    await caller.services.store.info(params.session_id)
    page = await caller.services.store.page(
        params.session_id, params.after, params.before, params.limit, params.types
    )
    return Raw(msgspec.json.encode({"events": [Raw(body) for _, body in page]}))


@handles(m.BLOB_READ)
async def read_blob(caller: Caller, params: p.ReadBlob) -> r.BlobPart:
    store = caller.services.store
    return r.BlobPart(*await store.blob(params.session_id, params.blob_id, params.offset, params.length))
