"""Handlers for giving a session work, and stopping it."""

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles


@handles(m.SESSION_SEND)
async def send(caller: Caller, params: p.Send) -> r.Sent:
    message = await (await caller.session(params)).send(params, caller.actor)
    return r.Sent(message.seq, message.message_id)


@handles(m.SESSION_WITHDRAW)
async def withdraw(caller: Caller, params: p.Withdraw) -> r.Done:
    await (await caller.session(params)).withdraw(params.message_id)
    return r.Done()


@handles(m.SESSION_CANCEL)
async def cancel(caller: Caller, params: p.Cancel) -> r.Done:
    await (await caller.session(params)).cancel(caller.actor, jobs=params.jobs)
    return r.Done()


@handles(m.SESSION_RESUME)
async def resume(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.session(params)).resume()
    return r.Done()


@handles(m.SESSION_COMPACT)
async def compact(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.session(params)).compact()
    return r.Done()


@handles(m.SESSION_SHELL)
async def shell(caller: Caller, params: p.RunCommand) -> r.Done:
    await (await caller.session(params)).run_command(params.command, caller.actor)
    return r.Done()
