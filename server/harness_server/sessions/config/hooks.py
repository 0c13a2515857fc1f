"""Gathers the user's and the project's hooks."""

from collections.abc import Iterable
from pathlib import Path

from harness_protocol.values import Hook
from harness_server.hooks.matching import ActiveHook
from harness_server.sessions.config import rules
from harness_server.sessions.services import Services
from harness_server.settings import project


def of_user(hooks: Iterable[Hook]) -> list[ActiveHook]:
    return [ActiveHook(hook, sandboxed=bool(hook.sandbox)) for hook in hooks]


def project_has_any(root: Path, trusted: str | None) -> bool:
    return trusted is not None and bool(project.parse(trusted, root).settings.hooks)


def of_project(services: Services, root: Path, trusted: str | None) -> list[ActiveHook]:
    """Returns a project's hooks, sandboxed by default since the model can edit their scripts.

    Does blocking I/O.
    """
    if trusted is None or not (hooks := project.parse(trusted, root).settings.hooks):
        return []
    untrusted = rules.trusted_settings(services, root, trusted) is None
    return [ActiveHook(hook, hook.sandbox is not False, untrusted) for hook in hooks]
