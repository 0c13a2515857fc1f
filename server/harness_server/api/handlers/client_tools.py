"""Handlers for the tools that a client serves to a session."""

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_server.api.caller import Caller, handles


@handles(m.TOOL_SERVE)
async def serve(caller: Caller, params: p.ServeTools) -> r.Serving:
    session = await caller.session(params)
    declared = session.client_tool_names
    if unknown := [name for name in params.tools if name not in declared]:
        raise InvalidParams(
            f"This session was not created with the tool {unknown[0]}, and its tools cannot change. "
            f"Start a new session, or serve those that it has: {', '.join(declared) or 'none'}.",
            kind="bad_tool",
        )
    awaited = caller.services.client_tools.serve(session.id, params.tools, params.key, caller.sink.notify)
    caller.serving.add(session.id)
    return r.Serving(awaited)


@handles(m.TOOL_ANSWER)
async def answer(caller: Caller, params: p.ToolAnswer) -> r.Done:
    caller.services.client_tools.answer(params)
    return r.Done()
