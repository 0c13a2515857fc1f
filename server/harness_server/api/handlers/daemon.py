import asyncio
from typing import Any

from harness_protocol import methods as m
from harness_protocol import openrpc
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict
from harness_server.api.caller import Caller, handles


@handles(m.DISCOVER)
async def discover(caller: Caller, params: p.Params) -> dict[str, Any]:
    return await asyncio.to_thread(openrpc.document)


@handles(m.DAEMON_STATUS)
async def status(caller: Caller, params: p.Params) -> r.DaemonStatus:
    daemon, address, store = caller.daemon, caller.daemon.address, caller.services.store
    return r.DaemonStatus(
        address.pid,
        address.version,
        address.socket,
        address.url,
        daemon.started,
        daemon.clients,
        len(await store.running()),
        await store.count_pending_approvals(),
    )


@handles(m.DAEMON_STOP)
async def stop(caller: Caller, params: p.Stop) -> r.Done:
    if params.if_idle and caller.sessions.busy:
        raise Conflict("The daemon is at work. Stop it later, or without `if_idle`.", kind="busy")
    caller.replied.add_done_callback(lambda _: caller.daemon.stop())
    return r.Done()
