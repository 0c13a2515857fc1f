import asyncio
import os
from pathlib import Path

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.mcp import ProjectServer
from harness_protocol.values import Grant, RuleInfo
from harness_server.api.caller import Caller, handles
from harness_server.mcp import finder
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
from harness_server.permissions.decide import Policy, decide
from harness_server.permissions.rules import Rule
from harness_server.sessions import rules
from harness_server.settings import mcp_json, project
from harness_server.settings.schema import Settings
from harness_server.skills.discovery import SHARED_FOLDER
from harness_server.skills.skill import FILE_NAME
from harness_server.store.records import digest
from harness_server.text import clean, clip
from harness_server.tools.builtin import TOOLS
from harness_server.tools.web import urls


@handles(m.PERMISSIONS_GET)
async def get(caller: Caller, params: p.Where) -> r.Permissions:
    _, policy = await policy_at(caller, params)
    return r.Permissions(
        str(policy.project or policy.root),
        policy.mode,
        [_info(rule) for rule in policy.rules],
        policy.no_sandbox,
    )


@handles(m.PERMISSIONS_EXPLAIN)
async def explain(caller: Caller, params: p.ExplainCall) -> r.Ruling:
    folder, policy = await policy_at(caller, params)
    verdict = await asyncio.to_thread(
        lambda: decide(_access(params, folder, policy.root), policy, params.tool)
    )
    rule = _info(verdict.rule) if verdict.rule else None
    grants = [clean(grant) for grant in verdict.grants]
    return r.Ruling(verdict.action, clean(verdict.reason), policy.mode, rule, grants, verdict.sandboxed)


def _access(params: p.ExplainCall, folder: Path, root: Path) -> Access:
    if server := mcp_names.split(params.tool)[0]:
        return access_to(server)
    if params.tool not in (*TOOLS, finder.NAME) or "\0" in params.subject:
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
    if params.tool == "memory":
        return Recall() if params.subject in ("read", "search", "list") else Remember()
    path = Path(os.path.realpath(folder / os.path.expanduser(params.subject)))
    if params.tool in ("write_file", "edit_file"):
        return Edit(path)
    return Read(path) if params.tool in ("read_file", "search", "list_files") else Internal()


async def policy_at(caller: Caller, params: p.Where) -> tuple[Path, Policy]:
    services = caller.services
    if params.session_id:
        if params.folder or params.mode:
            raise InvalidParams("Give `session_id`, or else `folder` and perhaps `mode`.")
        surroundings = (await caller.sessions.get(params.session_id)).surroundings
        return surroundings.folder, (await surroundings.terms()).policy
    settings = services.settings.load().settings
    folder, root = await _locate(caller, params.folder, settings)
    grants = rules.grants_for(await services.store.permits.grants(), root, None)
    trusted, mode = await services.store.permits.trusted(str(root)), params.mode or settings.permissions.mode
    found = await asyncio.to_thread(rules.gather, services, settings, root, grants, trusted)
    return folder, await asyncio.to_thread(
        rules.policy, services, settings, root, mode, services.spill("-"), found
    )


async def _locate(caller: Caller, folder: str | None, settings: Settings) -> tuple[Path, Path]:
    place = await asyncio.to_thread(caller.services.locate, folder, settings.instructions)
    if not place.folder or not place.root:
        raise InvalidParams("Give `folder` or `session_id`.")
    return place.folder, place.root


def _info(rule: Rule) -> RuleInfo:
    return RuleInfo(rule.action, rule.text, rule.source)


@handles(m.GRANT_LIST)
async def list_grants(caller: Caller, params: p.Params) -> r.GrantList:
    return r.GrantList(await caller.services.store.permits.grants())


@handles(m.GRANT_REVOKE)
async def revoke(caller: Caller, params: p.Revoke) -> Grant:
    return await caller.services.store.permits.revoke(params.grant_id)


@handles(m.TRUST_GET)
async def get_trust(caller: Caller, params: p.InFolder) -> r.Trust:
    root, text, listed, warnings = await _project_files(caller, params.folder)
    permits, path, json_path = caller.services.store.permits, project.path_in(root), mcp_json.path_in(root)
    parsed, declared = project.parse(text or "", root), mcp_json.parse(listed or "", root)
    digested = _digest(text, listed)
    stands = text in (None, await permits.trusted(str(root)))
    stands &= listed in (None, await permits.trusted(str(json_path)))
    servers = (
        ProjectServer(name, str(file), server)
        for file, found in ((path, parsed.settings.mcp), (json_path, declared.servers))
        for name, server in found.items()
    )
    return r.Trust(
        str(path),
        digested,
        bool(digested) and stands,
        [_info(rule) for rule in rules.rules_of(parsed.settings, "the project's settings")],
        [*parsed.warnings, *declared.warnings, *warnings],
        parsed.settings.checks,
        hooks=parsed.settings.hooks,
        mcp_servers=tuple(servers),
    )


@handles(m.TRUST_SET)
async def set_trust(caller: Caller, params: p.SetTrust) -> r.Done:
    text = listed = None
    if params.digest is None:
        _, root = await _locate(caller, params.folder, caller.services.settings.load().settings)
    else:
        root, text, listed, _ = await _project_files(caller, params.folder)
        if _digest(text, listed) != params.digest:
            raise Conflict(
                "The project's settings changed after they were shown. Look at them again.", kind="stale"
            )
        project.parse(text or "", root)
    await caller.services.store.permits.trust(str(root), text)
    await caller.services.store.permits.trust(str(mcp_json.path_in(root)), listed)
    return r.Done()


async def _project_files(caller: Caller, folder: str) -> tuple[Path, str | None, str | None, list[str]]:
    """The root, its settings and its `.mcp.json`. A fault in the last must not keep the other untrusted."""
    _, root = await _locate(caller, folder, caller.services.settings.load().settings)
    text = await asyncio.to_thread(project.read, root, caller.services.home.config)
    listed, faults = await asyncio.to_thread(mcp_json.found_in, root)
    if faults and text is None:
        raise InvalidParams(faults[0], kind="bad_setting")
    return root, text, listed, faults


def _digest(*texts: str | None) -> str | None:
    return digest(ascii(texts).encode()) if any(text is not None for text in texts) else None
