"""The handler that keeps a command as one of a project's checks."""

import asyncio

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_server.api.caller import Caller, handles
from harness_server.settings import project, project_checks


@handles(m.CHECK_ADD)
async def add(caller: Caller, params: p.AddCheck) -> r.CheckAdded:
    session, services = await caller.session(params), caller.services
    if not session.log.state.project:
        raise InvalidParams("This session has no project to keep a check in.")
    if not (command := params.command.strip()):
        raise InvalidParams("Give the check's command, as in: /check pytest -q")
    root = session.config.project
    # A project's check would replace one of the user's own that has its name.
    taken = services.settings.load().settings.checks
    inputs = root, command, await services.trusted(root), services.home.config, taken
    name, text = await asyncio.to_thread(project_checks.add, *inputs)
    await services.store.grant_store.trust(str(root), text)
    return r.CheckAdded(name, command, str(project.path_in(root)))
