"""Handlers for creating, listing, searching, configuring and deleting sessions."""

import asyncio
import os

import msgspec

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.search import FoundSessions, SearchSessions
from harness_protocol.values import SessionInfo
from harness_server.api.caller import Caller, handles


@handles(m.SESSION_CREATE)
async def create(caller: Caller, params: p.CreateSession) -> r.NewSession:
    return r.NewSession(await caller.sessions.create(params))


@handles(m.SESSION_LIST)
async def list_sessions(caller: Caller, params: p.ListSessions) -> r.SessionPage:
    real = await _real_folder(params.folder)
    caller.services.broadcaster.list_watchers.add(caller.sink)
    return r.SessionPage(*await caller.services.store.sessions(msgspec.structs.replace(params, folder=real)))


@handles(m.SESSION_SEARCH)
async def search(caller: Caller, params: SearchSessions) -> FoundSessions:
    real = await _real_folder(params.folder)
    return await caller.services.store.search(msgspec.structs.replace(params, folder=real))


async def _real_folder(folder: str | None) -> str | None:
    if folder and (not os.path.isabs(folder) or "\0" in folder):
        raise InvalidParams("`folder` must be an absolute path.", kind="bad_folder")
    return await asyncio.to_thread(os.path.realpath, folder) if folder else None


@handles(m.SESSION_GET)
async def get(caller: Caller, params: p.InSession) -> SessionInfo:
    return await caller.services.store.info(params.session_id)


@handles(m.SESSION_CONFIGURE)
async def configure(caller: Caller, params: p.Configure) -> SessionInfo:
    if params.title and not any(each.isprintable() and not each.isspace() for each in params.title):
        raise InvalidParams("A title cannot be blank. Give it a word or two.")
    session = await caller.session(params)
    if params.folder:
        await caller.sessions.move(session, params.folder, caller.actor)
    return await session.configure(params, caller.actor)


@handles(m.SESSION_FORK)
async def fork(caller: Caller, params: p.Fork) -> r.NewSession:
    return r.NewSession(await caller.sessions.fork(params, caller.actor))


@handles(m.SESSION_DELETE)
async def delete(caller: Caller, params: p.InSession) -> r.Done:
    await caller.sessions.delete(params.session_id, caller.actor)
    return r.Done()
