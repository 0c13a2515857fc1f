"""Handlers for reviewing and trusting a project's settings."""

import asyncio
from pathlib import Path

from msgspec.structs import asdict

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import Conflict, InvalidParams
from harness_protocol.mcp import ProjectServer
from harness_server.api.caller import Caller, handles
from harness_server.api.policies import locate, rule_info
from harness_server.redaction import Redactor
from harness_server.script_trust import review
from harness_server.sessions.config import claude_files, rules
from harness_server.sessions.config.claude_files import SettingsFile
from harness_server.settings import claude_settings, mcp_json, project
from harness_server.store.records import digest


@handles(m.TRUST_GET)
async def get_trust(caller: Caller, params: p.InFolder) -> r.Trust:
    root, text, json_text, warnings = await _project_files(caller, params.folder)
    path, json_path = project.path_in(root), mcp_json.path_in(root)
    parsed, declared = project.parse(text or "", root), mcp_json.parse(json_text or "", root)
    trust = caller.services.script_trust
    changed = await asyncio.to_thread(trust.changed_under, root)
    files, offered, accepted = await asyncio.to_thread(_claude_files, caller, root)
    scripts = (each.digest for each in changed)
    current_digest = _digest(text, json_text, repr(offered) if offered or accepted else None, *scripts)
    for file in (file for file in files if not file.of_user):
        warnings += (
            [file.error]
            if file.error
            else (f"{file.name}: left out {each}." for each in file.settings.left_out)
        )
    unchanged = text in (None, await caller.services.trusted(root))
    if not unchanged:
        project.check(text or "", root)
    unchanged &= json_text in (None, await caller.services.trusted(json_path))
    unchanged &= claude_files.is_trusted(offered, accepted)
    servers = (
        ProjectServer(name, str(file), server)
        for file, found in ((path, parsed.settings.mcp), (json_path, declared.servers))
        for name, server in found.items()
    )
    return r.Trust(
        str(path),
        current_digest,
        bool(current_digest) and unchanged and not changed,
        [rule_info(rule) for rule in rules.rules_of(parsed.settings, "the project's settings")],
        [*parsed.warnings, *declared.warnings, *warnings],
        parsed.settings.checks,
        hooks=parsed.settings.hooks,
        mcp_servers=tuple(servers),
        changed_scripts=await asyncio.to_thread(review.diff, changed, trust, root, Redactor({})),
        resources={key: value for key, value in asdict(parsed.settings.resources).items() if value},
        worktree_setup=parsed.settings.worktree.setup,
        claude_files=tuple(offered),
    )


@handles(m.TRUST_SET)
async def set_trust(caller: Caller, params: p.SetTrust) -> r.Done:
    text = json_text = None
    files: list[SettingsFile] = []
    if params.digest is None:
        _, root = await locate(caller, params.folder, caller.services.settings.load().settings)
    else:
        root, text, json_text, _ = await _project_files(caller, params.folder)
        changed = await asyncio.to_thread(caller.services.script_trust.changed_under, root)
        files, offered, accepted = await asyncio.to_thread(_claude_files, caller, root)
        scripts = (each.digest for each in changed)
        if (
            _digest(text, json_text, repr(offered) if offered or accepted else None, *scripts)
            != params.digest
        ):
            raise Conflict(
                "The project's settings changed after they were shown. Look at them again.", kind="stale"
            )
        project.check(text or "", root)
        await asyncio.to_thread(caller.services.script_trust.approve, changed)
    await caller.services.store.grant_store.trust(str(root), text)
    await caller.services.store.grant_store.trust(str(mcp_json.path_in(root)), json_text)
    texts = {file.path: file.text for file in files if not file.of_user}
    for path in claude_settings.project_files(root):
        await caller.services.store.grant_store.trust(str(path), texts.get(path))
    return r.Done()


def _claude_files(
    caller: Caller, root: Path
) -> tuple[list[SettingsFile], list[r.ClaudeFile], list[r.ClaudeFile]]:
    """Reads Claude Code's settings files, what in them needs trust, and what had it. Does blocking I/O."""
    files = claude_files.find(caller.services, root, root, {})
    return files, claude_files.offered(files, root), claude_files.trusted(caller.services, files, root)


async def _project_files(caller: Caller, folder: str) -> tuple[Path, str | None, str | None, list[str]]:
    """Reads a project's root, settings, `.mcp.json` and the latter's errors, which must not block trust."""
    _, root = await locate(caller, folder, caller.services.settings.load().settings)
    text = await asyncio.to_thread(project.read, root, caller.services.home.config)
    json_text, errors = await asyncio.to_thread(mcp_json.try_read, root)
    if errors and text is None:
        raise InvalidParams(errors[0], kind="bad_setting")
    return root, text, json_text, errors


def _digest(*texts: str | None) -> str | None:
    return digest(ascii(texts).encode()) if any(text is not None for text in texts) else None
