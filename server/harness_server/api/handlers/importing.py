"""Handlers for importing the user's Claude Code and Codex set-up."""

import asyncio
import threading

from msgspec.structs import replace

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol.errors import Conflict
from harness_protocol.importing import ImportPlan
from harness_server.api.caller import Caller, handles
from harness_server.sessions.environment import checked
from harness_server.sessions.services import Services

# Two imports at once would each add the same entries.
_IMPORTING = threading.Lock()


@handles(m.IMPORT_PREVIEW)
async def preview(caller: Caller, params: p.PreviewImport) -> ImportPlan:
    return await asyncio.to_thread(_import, caller.services, params, None)


@handles(m.IMPORT_OFFER)
async def offer(caller: Caller, params: p.PreviewImport) -> ImportPlan:
    try:
        await asyncio.to_thread((caller.services.home.state / "import-offered").touch, exist_ok=False)
    except OSError:
        return ImportPlan([], None, [])
    return await asyncio.to_thread(_import, caller.services, params, None)


@handles(m.IMPORT_APPLY)
async def apply(caller: Caller, params: p.ApplyImport) -> ImportPlan:
    return await asyncio.to_thread(_import, caller.services, params, params.digest)


def _import(services: Services, params: p.PreviewImport, digest: str | None) -> ImportPlan:
    # Imported on first use, since most daemons never need it.
    from harness_server.importer import run
    from harness_server.importer.plan import Plan

    env = checked(params.env) if params.env else services.daemon_env
    with _IMPORTING:
        own = services.settings.load()
        place = services.locate(params.folder, own.settings.instructions)
        plan = Plan(place, own, env, lambda provider: services.key(provider, env) is not None)
        found = run.survey(plan, params.agent)
        if digest is None:
            return found
        if digest != found.digest:
            raise Conflict(
                "The files changed after they were shown. Run `harness import` again.", kind="stale"
            )
        run.apply(plan, services.settings)
        return replace(found, applied=True)
