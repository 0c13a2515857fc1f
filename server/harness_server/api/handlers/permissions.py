import asyncio
import os
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.values import Grant
from harness_server.api.caller import Caller, handles
from harness_server.api.policies import policy_at, rule_info
from harness_server.common.text import clean, clip
from harness_server.mcp import proxy_tool
from harness_server.mcp.tools import access_to
from harness_server.permissions import mcp_names
from harness_server.permissions.access import (
    Access,
    Command,
    Edit,
    Fetch,
    Internal,
    Read,
    Recall,
    Remember,
    SaveSkill,
)
from harness_server.permissions.decide import decide
from harness_server.skills.discovery import SHARED_FOLDER
from harness_server.skills.skill import FILE_NAME
from harness_server.tools.builtin import TOOLS, question
from harness_server.tools.web import urls


@handles(m.PERMISSIONS_GET)
async def get(caller: Caller, params: p.Where) -> r.Permissions:
    _, policy = await policy_at(caller, params)
    return r.Permissions(
        str(policy.project or policy.root),
        policy.mode,
        [rule_info(rule) for rule in policy.rules],
        policy.no_sandbox,
    )


@handles(m.PERMISSIONS_EXPLAIN)
async def explain(caller: Caller, params: p.ExplainCall) -> r.Ruling:
    folder, policy = await policy_at(caller, params)
    verdict = await asyncio.to_thread(
        lambda: decide(_access(params, folder, policy.root), policy, params.tool)
    )
    rule = rule_info(verdict.rule) if verdict.rule else None
    grants = [clean(grant) for grant in verdict.grants]
    return r.Ruling(verdict.action, clean(verdict.reason), policy.mode, rule, grants, verdict.sandboxed)


def _access(params: p.ExplainCall, folder: Path, root: Path) -> Access:
    if server := mcp_names.split(params.tool)[0]:
        return access_to(server)
    if params.tool not in (*TOOLS, proxy_tool.NAME) or "\0" in params.subject:
        raise InvalidParams(
            f"`tool` is one of {', '.join(TOOLS)} or mcp__SERVER__TOOL, and `subject` holds no NUL character."
        )
    if params.tool == "shell":
        return Command(params.subject, folder, params.sandbox)
    if params.tool == "fetch":
        try:
            url = urls.parse(params.subject)
        except ValueError as error:
            raise InvalidParams(f"For fetch, `subject` is a URL, and {clip(str(error), 200)}.") from error
        return Fetch(url.host, url.port)
    if params.tool == "skill" and params.subject == "save":
        return SaveSkill((Path(os.path.realpath(root / SHARED_FOLDER / "NAME" / FILE_NAME)),))
    if params.tool == "question":
        return question.ACCESS
    if params.tool == "memory":
        return Recall() if params.subject in ("read", "search", "list") else Remember()
    path = Path(os.path.realpath(folder / os.path.expanduser(params.subject)))
    if params.tool in ("write_file", "edit_file"):
        return Edit(path)
    return Read(path) if params.tool in ("read_file", "search", "list_files") else Internal()


@handles(m.GRANT_LIST)
async def list_grants(caller: Caller, params: p.Params) -> r.GrantList:
    return r.GrantList(await caller.services.store.grant_store.grants())


@handles(m.GRANT_REVOKE)
async def revoke(caller: Caller, params: p.Revoke) -> Grant:
    return await caller.services.store.grant_store.revoke(params.grant_id)
