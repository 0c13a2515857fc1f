"""Handlers for subscribing to a session's log and reading it."""

import asyncio

import msgspec
from msgspec import Raw

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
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

    caller.subscriptions[params.session_id] = subscription, asyncio.create_task(catch_up())
    return r.Subscribed(subscription.latest)


@handles(m.SESSION_UNSUBSCRIBE)
async def unsubscribe(caller: Caller, params: p.InSession) -> r.Done:
    if params.session_id not in caller.subscriptions:
        await caller.services.store.info(params.session_id)
    caller.unsubscribe(params.session_id)
    return r.Done()


@handles(m.SESSION_EVENTS)
async def events(caller: Caller, params: p.PageEvents) -> r.EventPage | Raw:
    await caller.services.store.info(params.session_id)
    page = await caller.services.store.page(params.session_id, params.after, params.before, params.limit)
    return Raw(msgspec.json.encode({"events": [Raw(body) for _, body in page]}))


@handles(m.BLOB_READ)
async def read_blob(caller: Caller, params: p.ReadBlob) -> r.BlobPart:
    store = caller.services.store
    return r.BlobPart(*await store.blob(params.session_id, params.blob_id, params.offset, params.length))
