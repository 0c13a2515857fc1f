import asyncio

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles
from harness_server.instructions import load


@handles(m.INSTRUCTIONS_EXPLAIN)
async def explain(caller: Caller, params: p.Explain) -> r.Explanation:
    settings = caller.services.settings.load().settings.instructions
    return await asyncio.to_thread(
        lambda: load.explain(caller.services.locate(params.folder, settings), settings)
    )


@handles(m.INSTRUCTIONS_RELOAD)
async def reload(caller: Caller, params: p.InSession) -> r.Explanation:
    return await (await caller.sessions.get(params.session_id)).reload_instructions()
