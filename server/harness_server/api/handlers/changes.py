"""What a session did to files, and taking it back."""

import asyncio
from itertools import islice

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.events import Redone, Undone
from harness_server.api.caller import Caller, handles
from harness_server.sessions.changes import actions, export
from harness_server.sessions.changes.file_versions import versions
from harness_server.sessions.changes.undo import MAX_PATHS


@handles(m.SESSION_DIFF)
async def diff(caller: Caller, params: p.DiffOf) -> r.Diff:
    return await actions.diff(await caller.sessions.get(params.session_id), caller.services, params.turn_id)


@handles(m.SESSION_VERSIONS)
async def file_versions(caller: Caller, params: p.VersionsOf) -> r.Versions:
    return await versions(await caller.sessions.get(params.session_id), caller.services, params)


@handles(m.SESSION_PROJECT)
async def project(caller: Caller, params: p.PageProject) -> r.ProjectPage:
    session = await caller.sessions.get(params.session_id)
    call_config, made = await session.config.call_config(), session.log.state.file_changes.net(None)
    return await asyncio.to_thread(export.page, call_config, made, caller.services.checkpoints, params.cursor)


@handles(m.SESSION_UNDO)
async def undo(caller: Caller, params: p.InSession) -> r.Restoration:
    session = await caller.sessions.get(params.session_id)
    await session.require_folder()
    return _restoration(await actions.restore(session, caller.services, caller.actor, redo=False))


@handles(m.SESSION_REDO)
async def redo(caller: Caller, params: p.InSession) -> r.Restoration:
    session = await caller.sessions.get(params.session_id)
    await session.require_folder()
    return _restoration(await actions.restore(session, caller.services, caller.actor, redo=True))


def _restoration(event: Undone | Redone | None) -> r.Restoration:
    if not event:
        return r.Restoration(None, [], {})
    return r.Restoration(
        event.seq, list(event.restored[:MAX_PATHS]), dict(islice(event.left.items(), MAX_PATHS))
    )
