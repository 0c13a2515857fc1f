"""Prepares a new session: its first records, its prompt, and perhaps a worktree."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager
from pathlib import Path

import msgspec
from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_protocol.params import CreateSession
from harness_protocol.values import Profile
from harness_server.agent.context import instruction_records
from harness_server.agent.context.prompt import build_prompt
from harness_server.agent.editors import buffers
from harness_server.instructions.place import Place
from harness_server.providers.conversation import Prompt
from harness_server.providers.model_families import uses_patches
from harness_server.providers.profiles import choose_profile
from harness_server.providers.replay import ReplayModel
from harness_server.sessions import added_folders
from harness_server.sessions.changes import worktrees
from harness_server.sessions.config import mcp_servers, rules
from harness_server.sessions.environment import Environment, checked
from harness_server.sessions.log import stamp
from harness_server.sessions.services import Services, no_model, provider_of
from harness_server.sessions.subagents import spawn
from harness_server.sessions.subagents.spawn import SubagentSpec
from harness_server.settings.schema import InstructionSettings, Settings
from harness_server.settings.tool_names import PATCH
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest, new_id
from harness_server.store.values import Checkout


class Draft(Struct, frozen=True):
    """A session that is ready to be stored."""

    records: list[Record]
    # The encoded prompt, after its hash. None for a fork, which uses its original's.
    prompt: tuple[str, bytes] | None
    # None for a subagent, which shares its parent's environment.
    env: Environment | None


async def _environment(services: Services, params: CreateSession) -> Environment:
    values = checked(params.env or {})
    if "PATH" not in values:
        values["PATH"] = await asyncio.to_thread(services.login_path.get)
    return Environment(values)


@asynccontextmanager
async def draft_session(
    services: Services, params: CreateSession, spec: SubagentSpec | None
) -> AsyncIterator[Draft]:
    """Yields a new session for the block to store. Removes its new worktree if the block did not store it."""
    loaded = services.settings.load()
    settings = loaded.settings
    env = services.environments[spec.origin.parent_id] if spec else await _environment(services, params)
    model = _model(services, settings, params, spec, env)
    mode = params.mode or settings.permissions.mode
    rules.check_mode(mode, params.restrictions)
    # A subagent and a replay get stored restrictions, which an earlier release may have accepted.
    if params.restrictions and not spec and params.replies is None:
        rules.check_restrictions(params.restrictions, [each.name for each in params.client_tools])
    project = await asyncio.to_thread(services.locate, params.folder, settings.instructions)
    folder, root = (str(project.folder), str(project.root)) if project.folder else (None, None)
    adding = params.add_folders, project.root, services.home.path, params.restrictions
    added = tuple(await asyncio.to_thread(added_folders.checked, *adding)) if params.add_folders else ()
    warnings = list(loaded.warnings)
    if project.root:
        trusted = await services.trusted(project.root)
        where = project.root, project.folder or project.root, trusted, env.values
        warnings += await asyncio.to_thread(rules.project_warnings, services, *where)
    profile = (
        await _profile(services, settings, params, model, env) if not (spec and spec.agent) else "capable"
    )
    inherited = spec.checkout if spec else None
    place = services.place(inherited.folder, inherited.root) if inherited else project
    built_in, role_warnings = await _base_prompt(
        params, model, profile, settings, place, params.worktree or bool(inherited)
    )
    reading = InstructionSettings(load="off") if params.bare else settings.instructions
    session_id = new_id()
    if params.worktree and place.root:
        asked_for = (session_id, spec.origin.parent_id) if spec else (session_id,)
        warnings += await buffers.save_before_copy(services.editors, asked_for, place.root)
    async with _checkout(services, params.worktree, spec, place, reading, project.root) as checkout:
        place = services.place(checkout.folder, checkout.root) if checkout else project
        place = rules.with_read_rules(services, place, project.root, params.restrictions, env.values)
        opening = await asyncio.to_thread(
            instruction_records.opening, place, reading, None, params.instructions
        )
        origin = spec.origin_in(place) if spec else None
        mcp_tools, mcp_warnings = await mcp_servers.offered(services, params, place, root, env, origin)
        prompt = msgspec.json.encode(Prompt(built_in.system, (*built_in.tools, *mcp_tools)))
        created = ev.SessionCreated(
            folder,
            model,
            mode,
            params.effort or settings.effort,
            params.limits,
            params.tools,
            params.bare,
            params.checks,
            instructions=params.instructions,
            restrictions=params.restrictions,
            client_tools=params.client_tools,
            worktree=checkout.path if checkout else None,
            profile=profile,
        )
        if spec:
            created = replace(created, parent_id=spec.origin.parent_id, role=spec.role, agent=spec.agent)
        meta = md.SessionCreated(
            root=root,
            prompt_id=digest(prompt),
            env=env.stored(),
            replies=params.replies,
            checkout=checkout,
            origin=origin,
        )
        records = [Record(created, meta), opening]
        if added:
            records.append(Record(ev.SessionConfigured(None, added_folders=added), md.SessionConfigured()))
        records += (Record(ev.Warned(warning)) for warning in (*warnings, *role_warnings, *mcp_warnings))
        yield Draft(stamp(records, session_id, 0, None), (digest(prompt), prompt), None if spec else env)


def _model(
    services: Services, settings: Settings, params: CreateSession, spec: SubagentSpec | None, env: Environment
) -> str:
    if params.replies is not None:
        return ReplayModel.name
    if spec and spec.agent:
        return f"agent/{spec.agent}"
    if not (model := params.model or services.default_model(settings, env.values)):
        raise no_model()
    provider_of(model, settings)
    return model


async def _profile(
    services: Services, settings: Settings, params: CreateSession, model: str, env: Environment
) -> Profile:
    if params.replies is not None:
        return ReplayModel(params.replies).profile
    provider, model_id = provider_of(model, settings), model.partition("/")[2]
    try:
        key, variables = services.key(provider, env.values), services.provider_env(env.values)
        return await services.providers.profile_of(
            provider, model_id, settings, key.value if key else None, variables
        )
    except HarnessError:
        # The first request reports what is wrong, where the user can put it right and go on.
        return choose_profile(model_id, None)


async def _base_prompt(
    params: CreateSession, model: str, profile: Profile, settings: Settings, place: Place, in_worktree: bool
) -> tuple[Prompt, list[str]]:
    """Returns the prompt without MCP tools, and warnings about role files."""
    described, warnings = {}, list[str]()
    if not params.bare and (params.tools is None or "delegate" in params.tools):
        described["delegate"], warnings = await asyncio.to_thread(
            spawn.describe_delegate_tool, place, settings.agents
        )
    prompt = build_prompt(
        params.folder,
        params.tools,
        described,
        profile=profile,
        bare=params.bare,
        worktree=in_worktree,
        outside_agents=bool(settings.agents),
        # A replay has the tools of the model that was recorded.
        patches=uses_patches(model) or any(c.tool == PATCH for r in params.replies or () for c in r.calls),
        served=params.client_tools,
    )
    return prompt, warnings


@asynccontextmanager
async def _checkout(
    services: Services,
    new: bool,
    spec: SubagentSpec | None,
    place: Place,
    settings: InstructionSettings,
    project: Path | None,
) -> AsyncIterator[Checkout | None]:
    if not new:
        yield spec.checkout if spec else None
        return
    # After a crash the call creates its subagent again, and this tag finds the half-made worktree.
    tag = spec.origin.call_id[:8] if spec else None
    assert project
    wanted = await asyncio.to_thread(rules.worktree_settings, services, project)
    checkout = await asyncio.to_thread(worktrees.start, services, place, settings, wanted, tag)
    try:
        yield checkout
    finally:
        # Creation failed, or a concurrent request with the same key won.
        if not await services.store.in_worktree(checkout.path):
            await asyncio.to_thread(services.worktree(checkout).remove)
