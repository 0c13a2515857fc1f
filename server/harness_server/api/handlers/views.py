"""Handlers for the read-only queries on a session, its trace, and usage."""

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.traces import Trace, UsageReport
from harness_server.api.caller import Caller, handles


@handles(m.SESSION_OVERVIEW)
async def overview(caller: Caller, params: p.InSession) -> r.Overview:
    return await (await caller.session(params)).views.overview()


@handles(m.SESSION_CONTEXT)
async def context(caller: Caller, params: p.InSession) -> r.ContextUse:
    return await (await caller.session(params)).views.context()


@handles(m.SESSION_PLAN)
async def get_plan(caller: Caller, params: p.InSession) -> r.PlanView:
    return (await caller.session(params)).views.plan()


@handles(m.SESSION_COMMANDS)
async def list_commands(caller: Caller, params: p.InSession) -> r.CommandList:
    return await (await caller.session(params)).views.commands()


@handles(m.SESSION_FILES)
async def find_files(caller: Caller, params: p.FindFiles) -> r.FoundFiles:
    return await (await caller.session(params)).views.find_files(params.query)


@handles(m.SESSION_REDACT)
async def redact(caller: Caller, params: p.Redact) -> r.Redacted:
    return await (await caller.session(params)).views.redact(params.text)


@handles(m.SESSION_TRACE)
async def trace(caller: Caller, params: p.PageTrace) -> Trace:
    return await caller.daemon.traces.page(params.session_id, params.cursor)


@handles(m.USAGE_GET)
async def usage(caller: Caller, params: p.UsageDays) -> UsageReport:
    return await caller.services.store.usage.report(sorted(params.days))
