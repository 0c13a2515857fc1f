"""The handler that lists a folder's skills."""

import asyncio

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_server.api.caller import Caller, handles
from harness_server.api.policies import policy_at
from harness_server.common.text import clean, clip
from harness_server.sessions.slash_commands import MAX_SUMMARY
from harness_server.skills.discovery import discover
from harness_server.skills.skill import Skill


@handles(m.SKILL_LIST)
async def list_skills(caller: Caller, params: p.InFolder) -> r.SkillList:
    catalog = await asyncio.to_thread(discover, *await policy_at(caller, p.Where(params.folder)))
    left_out = [r.LeftOutSkill(each.path, each.reason) for each in catalog.left_out]
    return r.SkillList([_info(each) for each in catalog.skills], left_out)


def _info(skill: Skill) -> r.SkillInfo:
    found, summary = skill.candidate, clip(skill.description, MAX_SUMMARY)
    path = clean(str(found.path))
    return r.SkillInfo(
        skill.name, summary, skill.hint, found.kind, found.scope, path, skill.for_model, skill.for_user
    )
