"""Gathers the user's and the project's hooks."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness_protocol.values import Hook
from harness_server.hooks.matching import ActiveHook
from harness_server.sessions.config import claude_files, rules
from harness_server.sessions.config.claude_files import SettingsFile
from harness_server.sessions.services import Services
from harness_server.settings import claude_settings, project


def of_user(hooks: Iterable[Hook]) -> list[ActiveHook]:
    return [ActiveHook(hook, sandboxed=bool(hook.sandbox)) for hook in hooks]


async def load_project_hooks(services: Services, root: Path, env: Mapping[str, str]) -> list[ActiveHook]:
    trusted, found = await services.trusted(root), []
    # Most projects have no hooks, and need no thread.
    if trusted is not None and project.parse(trusted, root).settings.hooks:
        found += await asyncio.to_thread(of_project, services, root, trusted)
    if any(
        ['"hooks"' in (await services.trusted(path) or "") for path in claude_settings.project_files(root)]
    ):
        files = await asyncio.to_thread(claude_files.find, services, root, root, env)
        found += await asyncio.to_thread(of_claude, services, files, root)
    return found


def of_claude(services: Services, files: Sequence[SettingsFile], root: Path) -> list[ActiveHook]:
    """Returns the trusted hooks of a project's Claude Code settings. Does blocking I/O."""
    now = [hook for file in claude_files.offered(files, root) for hook in file.hooks]
    then = (hook for file in claude_files.trusted(services, files, root) for hook in file.hooks)
    return [ActiveHook(hook, sandboxed=True, untrusted=hook not in now) for hook in then]


def of_project(services: Services, root: Path, trusted: str | None) -> list[ActiveHook]:
    """Returns a project's hooks, sandboxed by default since the model can edit their scripts.

    Does blocking I/O.
    """
    if trusted is None or not (hooks := project.parse(trusted, root).settings.hooks):
        return []
    untrusted = rules.trusted_settings(services, root, trusted) is None
    return [ActiveHook(hook, hook.sandbox is not False, untrusted) for hook in hooks]
