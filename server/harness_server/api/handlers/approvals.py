"""Handlers for listing, watching and answering approvals."""

import msgspec
from msgspec import Raw

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Forbidden
from harness_server.api.caller import Caller, handles
from harness_server.sessions.broadcast import ApprovalWatch


@handles(m.APPROVAL_LIST)
async def list_approvals(caller: Caller, params: p.ListApprovals) -> r.ApprovalPage | Raw:
    if params.session_id:
        await caller.services.store.info(params.session_id)
    bodies, cursor = await caller.services.store.approvals.pending(params.session_id, params.cursor)
    return Raw(msgspec.json.encode({"approvals": [Raw(body) for body in bodies], "cursor": cursor}))


@handles(m.APPROVAL_SUBSCRIBE)
async def subscribe(caller: Caller, params: p.ListApprovals) -> r.ApprovalPage | Raw:
    if params.session_id:
        await caller.services.store.info(params.session_id)
    watches, all_watches = caller.approval_watches, caller.services.broadcaster.approval_watches
    if None not in watches and params.session_id not in watches:
        if params.session_id is None:
            all_watches.difference_update(watches.values())
        watch = watches[params.session_id] = ApprovalWatch(caller.sink, params.session_id)
        all_watches.add(watch)
        caller.replied.add_done_callback(lambda _: watch.release())
    return await list_approvals(caller, params)


@handles(m.APPROVAL_GET)
async def get(caller: Caller, params: p.GetApproval) -> r.Approval:
    return await caller.services.store.approvals.get(params.approval_id)


@handles(m.APPROVAL_ANSWERED)
async def answered(caller: Caller, params: p.ListAnswered) -> r.AnsweredApprovals:
    return r.AnsweredApprovals(await caller.services.store.approvals.answered(params.limit))


@handles(m.APPROVAL_RESOLVE)
async def resolve(caller: Caller, params: p.Resolve) -> r.Resolved:
    if params.scope != "once" and caller.role != "owner":
        raise Forbidden("Only an owner can allow more than this one call. Answer with the scope `once`.")
    if params.mode and caller.role != "owner":
        raise Forbidden("Only an owner can change the mode. Accept the plan without `mode`.")
    if params.edited and caller.role != "owner":
        raise Forbidden("Only an owner can change an edit. Allow it as it was proposed, or deny it.")
    return r.Resolved((await caller.sessions.resolve(params, caller.actor)).decision)
