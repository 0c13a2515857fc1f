"""Resolves the permission policy of a folder or a session, for handlers."""

import asyncio
from pathlib import Path

from harness_protocol import params as p
from harness_protocol.errors import InvalidParams
from harness_protocol.values import RuleInfo
from harness_server.api.caller import Caller
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.sessions.config import claude_files, claude_warnings, rules
from harness_server.settings.schema import Settings


async def policy_at(caller: Caller, params: p.Where) -> tuple[Path, Policy]:
    services = caller.services
    if params.session_id:
        if params.folder or params.mode:
            raise InvalidParams("Give `session_id`, or else `folder` and perhaps `mode`.")
        return await (await caller.sessions.get(params.session_id)).views.policy()
    settings = services.settings.load().settings
    folder, root = await locate(caller, params.folder, settings)
    grants = rules.grants_for(await services.store.grant_store.grants(), root, None)
    trusted, mode = await services.trusted(root), params.mode or settings.permissions.mode
    found = await asyncio.to_thread(rules.gather, services, settings, root, grants, trusted)
    files = await asyncio.to_thread(claude_files.find, services, root, folder, _env(params))
    found += await asyncio.to_thread(rules.of_claude, services, files, root, folder)
    spill = services.spill("-")
    return folder, await asyncio.to_thread(rules.policy, services, settings, root, mode, spill, found)


async def warnings_at(caller: Caller, params: p.Where, folder: Path, root: Path) -> list[str]:
    """Returns what of Claude Code's settings has no effect in a folder or a session."""
    if params.session_id:
        files = await asyncio.to_thread((await caller.sessions.get(params.session_id)).config.claude_files)
    else:
        files = await asyncio.to_thread(claude_files.find, caller.services, root, folder, _env(params))
    return await asyncio.to_thread(claude_warnings.warnings, caller.services, files, root)


def _env(params: p.Where) -> dict[str, str]:
    folder = params.claude_config_dir
    return {"CLAUDE_CONFIG_DIR": folder} if folder and "\0" not in folder else {}


async def locate(caller: Caller, folder: str | None, settings: Settings) -> tuple[Path, Path]:
    place = await asyncio.to_thread(caller.services.locate, folder, settings.instructions)
    if not place.folder or not place.root:
        raise InvalidParams("Give `folder` or `session_id`.")
    return place.folder, place.root


def rule_info(rule: Rule) -> RuleInfo:
    return RuleInfo(rule.action, rule.text, rule.source)
