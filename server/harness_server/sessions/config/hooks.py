"""Gathers the user's and the project's hooks."""

import asyncio
from collections.abc import Iterable
from pathlib import Path

from harness_protocol.values import Hook
from harness_server.hooks.matching import ActiveHook
from harness_server.sessions.config import rules
from harness_server.sessions.services import Services
from harness_server.settings import project


def of_user(hooks: Iterable[Hook]) -> list[ActiveHook]:
    return [ActiveHook(hook, sandboxed=bool(hook.sandbox)) for hook in hooks]


async def load_project_hooks(services: Services, root: Path) -> list[ActiveHook]:
    trusted = await services.trusted(root)
    # Most projects have no hooks, and need no thread.
    if trusted is None or not project.parse(trusted, root).settings.hooks:
        return []
    return await asyncio.to_thread(of_project, services, root, trusted)


def of_project(services: Services, root: Path, trusted: str | None) -> list[ActiveHook]:
    """Returns a project's hooks, sandboxed by default since the model can edit their scripts.

    Does blocking I/O.
    """
    if trusted is None or not (hooks := project.parse(trusted, root).settings.hooks):
        return []
    untrusted = rules.trusted_settings(services, root, trusted) is None
    return [ActiveHook(hook, hook.sandbox is not False, untrusted) for hook in hooks]
