from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.traces import Trace, UsageReport
from harness_server.api.caller import Caller, handles


@handles(m.SESSION_TRACE)
async def trace(caller: Caller, params: p.PageTrace) -> Trace:
    return await caller.daemon.traces.page(params.session_id, params.cursor)


@handles(m.USAGE_GET)
async def usage(caller: Caller, params: p.UsageDays) -> UsageReport:
    return await caller.services.store.usage.report(sorted(params.days))
