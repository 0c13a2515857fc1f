"""The handler that lists a folder's skills."""

import asyncio
import os
from collections.abc import Iterable, Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec.structs import replace

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.values import SKILL_PREFIX
from harness_server.api.caller import Caller, handles
from harness_server.api.policies import policy_at
from harness_server.common.agent_folders import AgentFolders
from harness_server.common.text import clean, clip
from harness_server.instructions import load, path_patterns, roles
from harness_server.instructions.place import Place
from harness_server.permissions.decide import may_show
from harness_server.permissions.policy import Policy
from harness_server.sessions.environment import checked
from harness_server.sessions.slash_commands import BUILT_IN, MAX_SUMMARY
from harness_server.skills.discovery import discover
from harness_server.skills.skill import Skill

# Keeps the answer within a frame.
_MAX_NOTES = 500


@handles(m.SKILL_LIST)
async def list_skills(caller: Caller, params: p.ListSkills) -> r.SkillList:
    env = {**caller.services.daemon_env, **checked(params.env or {})}
    where = p.Where(params.folder, claude_config_dir=env.get("CLAUDE_CONFIG_DIR"))
    folder, policy = await policy_at(caller, where)
    return await asyncio.to_thread(_list, folder, replace(policy, agent_folders=AgentFolders.of(env)))


@handles(m.SESSION_SKILLS)
async def list_session_skills(caller: Caller, params: p.InSession) -> r.SkillList:
    session = await caller.session(params)
    if session.config.bare:
        return r.SkillList([], [])
    return await asyncio.to_thread(_list, *await session.views.policy())


def _list(folder: Path, policy: Policy) -> r.SkillList:
    now = discover(folder, policy)
    # What a session would have after working in every directory.
    directories, complete = load.list_directories(policy.root)
    later = discover(folder, replace(policy, touched=(*policy.touched, *map(str, directories))))
    left_out = [r.LeftOutSkill(each.path, each.reason) for each in later.left_out]
    had = {each.real for each in now.skills}
    for path in (each.candidate.path for each in later.skills if each.real not in had):
        source = next((each for each in path.parents if each in later.package_folders), path)
        reason = (
            f"it can be used once a session works in {os.path.relpath(source.parent.parent, policy.root)}"
        )
        left_out.append(r.LeftOutSkill(clean(str(path)), clean(reason)))
    place = Place(folder, policy.root, policy.home, policy.user_home)
    notes = [] if complete else [(policy.root, "it is too large to search whole for packages' skills")]
    notes += islice(chain(_skill_notes(later.skills), _role_notes(place, policy)), _MAX_NOTES)
    shown = tuple(r.SkillNote(clean(str(path)), clean(text)) for path, text in notes)
    return r.SkillList([_info(each) for each in now.skills], left_out, shown)


def _skill_notes(skills: Iterable[Skill]) -> Iterator[tuple[Path, str]]:
    for each in skills:
        texts = list(each.unused)
        if each.for_user and any(each.name == command.name for command in BUILT_IN):
            texts.append(f"/{each.name} is built in, so call this as /{SKILL_PREFIX}{each.name}")
        if each.for_model and each.paths:
            texts.append(f"the model is offered it at a touch of {path_patterns.describe(each.paths)}")
        yield from ((each.candidate.path, text) for text in texts)


def _role_notes(place: Place, policy: Policy) -> Iterator[tuple[Path, str]]:
    for role in roles.load_roles(place)[0].values():
        if not role.from_project or may_show(role.path, policy):
            yield from ((role.path, text) for text in role.unused)
    for path in roles.unread_files(place):
        yield path, "Codex's roles are not read. Write it as Markdown in .agents/agents/"


def _info(skill: Skill) -> r.SkillInfo:
    found, summary = skill.candidate, clip(skill.description, MAX_SUMMARY)
    path = clean(str(found.path))
    return r.SkillInfo(
        skill.name, summary, skill.hint, found.kind, found.scope, path, skill.for_model, skill.for_user
    )
