"""What a client asks of a session in order to show it. Nothing here changes one."""

import asyncio
import os
from itertools import islice

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server import plans
from harness_server.agent.gate import visibility_filter
from harness_server.api.caller import Caller, handles
from harness_server.sessions import slash_commands
from harness_server.sessions.changes.undo import MAX_PATHS
from harness_server.workspace import file_search, location

MAX_FOUND = 30


@handles(m.SESSION_OVERVIEW)
async def overview(caller: Caller, params: p.InSession) -> r.Overview:
    session = await caller.sessions.get(params.session_id)
    branch = await asyncio.to_thread(location.branch, session.config.root)
    state = session.log.state
    asking = state.turn and (state.turn.waiting.approval if state.turn.waiting else state.turn.relayed)
    waiting = [message.seq for message in state.inbox.values()][:MAX_PATHS]
    return r.Overview(branch, waiting, asking.seq if asking else None)


@handles(m.SESSION_CONTEXT)
async def context(caller: Caller, params: p.InSession) -> r.ContextUse:
    return await (await caller.sessions.get(params.session_id)).context()


@handles(m.SESSION_PLAN)
async def get_plan(caller: Caller, params: p.InSession) -> r.PlanView:
    current = (await caller.sessions.get(params.session_id)).log.state.plan_state.plan
    return r.PlanView(current.steps, current.accepted, plans.as_markdown(current))


@handles(m.SESSION_COMMANDS)
async def list_commands(caller: Caller, params: p.InSession) -> r.CommandList:
    session = await caller.sessions.get(params.session_id)
    return r.CommandList(await slash_commands.available(session.config))


@handles(m.SESSION_FILES)
async def find_files(caller: Caller, params: p.FindFiles) -> r.FoundFiles:
    config = (await caller.sessions.get(params.session_id)).config
    folder, may_show = config.folder, visibility_filter((await config.call_config()).policy)

    def find() -> list[str]:
        shown = (name for name in file_search.matching_files(folder, params.query) if may_show(folder / name))
        return [name + "/" * os.path.isdir(folder / name) for name in islice(shown, MAX_FOUND)]

    return r.FoundFiles(await asyncio.to_thread(find))


@handles(m.SESSION_REDACT)
async def redact(caller: Caller, params: p.Redact) -> r.Redacted:
    call_config = await (await caller.sessions.get(params.session_id)).config.call_config()
    return r.Redacted(await asyncio.to_thread(call_config.redactor.redact, params.text))
