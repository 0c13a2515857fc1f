"""Handlers for explaining and reloading instruction files."""

import asyncio

import msgspec

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.limits import MAX_PAYLOAD
from harness_server.api.caller import Caller, handles
from harness_server.instructions import load
from harness_server.sessions.config import rules


@handles(m.INSTRUCTIONS_EXPLAIN)
async def explain(caller: Caller, params: p.Explain) -> r.Explanation:
    services = caller.services
    settings = services.settings.load().settings.instructions
    place = await asyncio.to_thread(services.locate, params.folder, settings)
    place = rules.with_read_rules(services, place, None, None)
    return _fit_to_frame(await asyncio.to_thread(load.explain, place, settings))


@handles(m.INSTRUCTIONS_RELOAD)
async def reload(caller: Caller, params: p.InSession) -> r.Explanation:
    return _fit_to_frame(await (await caller.session(params)).reload_instructions())


def _fit_to_frame(found: r.Explanation) -> r.Explanation:
    if len(msgspec.json.encode(found)) <= MAX_PAYLOAD:
        return found
    warning = "The block is too large to show whole, so `text` is its start. A session gets all of it."
    return msgspec.structs.replace(found, text=found.text[:50_000], warnings=(*found.warnings, warning))
