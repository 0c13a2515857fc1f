"""Handlers for showing and explaining permission rules, and for listing and revoking grants."""

import asyncio
import os
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.values import Grant
from harness_server.api.caller import Caller, handles
from harness_server.api.policies import policy_at, rule_info, warnings_at
from harness_server.common.text import clean
from harness_server.mcp import proxy_tool
from harness_server.mcp.tools import access_to
from harness_server.permissions import mcp_names
from harness_server.permissions.access import Access, Edit, Internal, Read
from harness_server.permissions.decide import decide
from harness_server.permissions.network_rules import decide_connection
from harness_server.permissions.policy import Policy, Verdict
from harness_server.tools import host_access
from harness_server.tools.builtin import TOOLS
from harness_server.tools.tool import ToolError
from harness_server.tools.web import urls


@handles(m.PERMISSIONS_GET)
async def get(caller: Caller, params: p.Where) -> r.Permissions:
    folder, policy = await policy_at(caller, params)
    root, rules = policy.project or policy.root, [rule_info(rule) for rule in policy.rules]
    warnings = await warnings_at(caller, params, folder, root)
    return r.Permissions(str(root), policy.mode, rules, policy.no_sandbox, tuple(warnings))


@handles(m.PERMISSIONS_EXPLAIN)
async def explain(caller: Caller, params: p.ExplainCall) -> r.Ruling:
    folder, policy = await policy_at(caller, params)
    if params.tool == "network":
        shared = caller.services.settings.load().settings.sandbox.network
        verdict = await asyncio.to_thread(_decide_host, params.subject, policy, shared)
    else:
        access = await asyncio.to_thread(_access, params, folder, policy.root)
        verdict = await asyncio.to_thread(decide, access, policy, params.tool)
    rule = rule_info(verdict.rule) if verdict.rule else None
    grants = [clean(grant) for grant in verdict.grants]
    return r.Ruling(
        verdict.action, clean(verdict.reason), policy.mode, rule, grants, verdict.sandboxed, verdict.read_only
    )


def _decide_host(subject: str, policy: Policy, shared_network: bool) -> Verdict:
    try:
        url = urls.parse(subject)
    except ValueError as error:
        raise InvalidParams(f"For `network`, `subject` is a host, HOST:PORT or a URL: {error}.") from error
    if not policy.confined and (policy.mode == "full-access" or policy.no_sandbox or shared_network):
        return Verdict("allow", "commands use the machine's own network here, where no `network` rule holds")
    return decide_connection(host_access.describe(url.host, url.port), policy)


def _access(params: p.ExplainCall, folder: Path, root: Path) -> Access:
    if server := mcp_names.split(params.tool)[0]:
        return access_to(server)
    if params.tool not in (*TOOLS, proxy_tool.NAME) or "\0" in params.subject:
        raise InvalidParams(
            f"`tool` is one of {', '.join(TOOLS)}, network or mcp__SERVER__TOOL, "
            "and `subject` holds no NUL character."
        )
    tool = TOOLS.get(params.tool)
    if tool and tool.explain:
        try:
            return tool.explain(params, folder, root)
        except ToolError as error:
            raise InvalidParams(str(error)) from error
    if not tool or not tool.takes_path:
        return Internal()
    path = Path(os.path.realpath(folder / os.path.expanduser(params.subject)))
    return Edit(path) if tool.kind == "edit" else Read(path)


@handles(m.GRANT_LIST)
async def list_grants(caller: Caller, params: p.Params) -> r.GrantList:
    return r.GrantList(await caller.services.store.grant_store.grants())


@handles(m.GRANT_REVOKE)
async def revoke(caller: Caller, params: p.Revoke) -> Grant:
    return await caller.services.store.grant_store.revoke(params.grant_id)
