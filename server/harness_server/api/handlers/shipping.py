"""Handlers for committing and pushing a session's work."""

from harness_protocol import methods as m
from harness_protocol import shipping as s
from harness_protocol.events import GitResult
from harness_protocol.params import InSession
from harness_protocol.results import Done
from harness_server.api.caller import Caller, handles


@handles(m.GIT_PREVIEW_COMMIT)
async def preview_commit(caller: Caller, params: s.ChooseFiles) -> s.CommitPreview:
    return await (await caller.session(params)).shipping.preview_commit(params)


@handles(m.GIT_PROPOSE_MESSAGE)
async def propose_message(caller: Caller, params: s.ChooseFiles) -> s.ProposedMessage:
    return s.ProposedMessage(await (await caller.session(params)).shipping.propose_message(params))


@handles(m.GIT_COMMIT)
async def commit(caller: Caller, params: s.Commit) -> GitResult:
    return await (await caller.session(params)).shipping.commit(params, caller.actor)


@handles(m.GIT_PREVIEW_PUSH)
async def preview_push(caller: Caller, params: s.ChooseBranch) -> s.PushPreview:
    return await (await caller.session(params)).shipping.preview_push(params)


@handles(m.GIT_PUSH)
async def push(caller: Caller, params: s.Push) -> GitResult:
    return await (await caller.session(params)).shipping.push(params, caller.actor)


@handles(m.GIT_STOP)
async def stop(caller: Caller, params: InSession) -> Done:
    await (await caller.session(params)).shipping.stop()
    return Done()
