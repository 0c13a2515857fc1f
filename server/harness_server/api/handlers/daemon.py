"""Handlers for the daemon's status, log and stop, and the protocol's schema."""

import asyncio
from typing import Any

from harness_protocol import methods as m
from harness_protocol import openrpc
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict, HarnessError
from harness_protocol.limits import KIB
from harness_server.api.caller import Caller, handles
from harness_server.common.text import decode


@handles(m.DISCOVER)
async def discover(caller: Caller, params: p.Params) -> dict[str, Any]:
    return await asyncio.to_thread(openrpc.document)


@handles(m.DAEMON_STATUS)
async def status(caller: Caller, params: p.Params) -> r.DaemonStatus:
    daemon, address, store = caller.daemon, caller.daemon.address, caller.services.store
    counts = (
        len(daemon.access.connections),
        len(await store.busy_sessions()),
        await store.approvals.count_pending(),
    )
    return r.DaemonStatus(address.pid, address.version, address.socket, address.url, daemon.started, *counts)


@handles(m.DAEMON_LOG)
async def tail_log(caller: Caller, params: p.TailLog) -> r.LogTail:
    path = caller.services.home.log
    try:
        data = await asyncio.to_thread(path.read_bytes)
    except OSError as error:
        raise HarnessError(
            f"Cannot read {path}: {error.strerror}. The daemon starts a new log when it restarts.",
            kind="storage",
        ) from error
    return r.LogTail(decode(b"".join(data[-128 * KIB :].splitlines(keepends=True)[-params.lines :])))


@handles(m.DAEMON_STOP)
async def stop(caller: Caller, params: p.Stop) -> r.Done:
    if params.if_idle and caller.sessions.busy:
        raise Conflict("The daemon is busy. Stop it later, or without `if_idle`.", kind="busy")
    caller.replied.add_done_callback(lambda _: caller.daemon.stop())
    return r.Done()
