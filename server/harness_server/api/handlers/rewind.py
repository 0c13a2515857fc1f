"""Handlers for listing a session's turns, and for rewinding to one."""

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles
from harness_server.api.handlers.changes import restoration
from harness_server.sessions.changes import rewind as rewinding


@handles(m.SESSION_TURNS)
async def turns(caller: Caller, params: p.InSession) -> r.RewindPoints:
    changes = (await caller.session(params)).changes
    await changes.flush_if_idle()
    return rewinding.list_turns(changes.log.state)


@handles(m.SESSION_REWIND)
async def rewind(caller: Caller, params: p.Rewind) -> r.Restoration:
    return restoration(await rewinding.rewind((await caller.session(params)).changes, params, caller.actor))
