"""Gathers the rules that hold in a project, and makes the policy that the gate decides by."""

import os
import sys
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import structs

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Check, Grant, Restrictions
from harness_server.permissions import globs
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.sessions.services import Services
from harness_server.settings import project
from harness_server.settings.schema import SandboxSettings, Settings
from harness_server.workspace import sandbox

_GRANTED = "a grant for this {}"


def rules_of(settings: Settings, source: str, *, allow: bool = True) -> Iterator[Rule]:
    permissions = settings.permissions
    yield from (Rule("deny", text, source) for text in permissions.deny)
    yield from (Rule("ask", text, source) for text in permissions.ask)
    yield from (Rule("allow", text, source) for text in permissions.allow if allow)


def grants_for(grants: Sequence[Grant], root: Path, session_id: str | None) -> list[Grant]:
    return [each for each in grants if each.root == str(root) and each.session_id in (None, session_id)]


def gather(
    services: Services, settings: Settings, root: Path, grants: Sequence[Grant], trusted: str | None
) -> list[Rule]:
    """Blocks."""
    rules = list(rules_of(settings, "your settings"))
    if trusted is not None:
        # An edit to the file ends what it allowed, but must not be a way round what it denied.
        stands = trusted_settings(services, root, trusted) is not None
        rules += rules_of(project.parse(trusted, root).settings, "the project's settings", allow=stands)
    return [*rules, *(Rule("allow", each.rule, _GRANTED.format(each.scope), granted=True) for each in grants)]


def restricted(rules: Sequence[Rule], restrictions: Restrictions, root: Path) -> list[Rule]:
    """Blocks."""
    hidden = (f"read({globs.literal(Path(os.path.realpath(path)), root)})" for path in restrictions.hidden)
    source = "this session's restrictions"
    return [
        *(Rule("deny", text, source) for text in (*restrictions.deny, *hidden)),
        *(Rule("ask", text, source) for text in restrictions.ask),
        *(
            rule
            for rule in rules
            if not (restrictions.confined and rule.action == "allow")
            or rule.source == _GRANTED.format("session")
        ),
    ]


def narrowed(settings: Settings, restrictions: Restrictions) -> Settings:
    """With the sandbox that a session's restrictions leave."""
    own = settings.sandbox
    kept = SandboxSettings(own.enabled) if restrictions.confined else own
    return structs.replace(settings, sandbox=structs.replace(kept, hidden=own.hidden + restrictions.hidden))


def check_mode(mode: str | None, restrictions: Restrictions | None) -> None:
    if mode == "full-access" and restrictions and (restrictions.confined or restrictions.hidden):
        raise InvalidParams(
            "A session that is confined or has hidden paths needs the sandbox, which full-access turns off. "
            "Choose another mode."
        )


def trusted_settings(services: Services, root: Path, trusted: str | None) -> Settings | None:
    """The project's, if its file is as it was trusted. Blocks."""
    with suppress(InvalidParams):
        if trusted is not None and project.read(root, services.home.config) == trusted:
            return project.parse(trusted, root).settings
    return None


def project_checks(
    services: Services, root: Path, trusted: str | None
) -> tuple[Sequence[Check], Sequence[Check]]:
    """Those that count, and those that did until the file was changed. Blocks."""
    if trusted is None:
        return (), ()
    checks = project.parse(trusted, root).settings.checks
    return (checks, ()) if trusted_settings(services, root, trusted) else ((), checks)


def policy(
    services: Services, settings: Settings, root: Path, mode: str, spill: Path, rules: Sequence[Rule]
) -> Policy:
    """Blocks."""
    problem = None if mode == "full-access" else no_sandbox(settings)
    writable = [Path(os.path.realpath(os.path.expanduser(each))) for each in settings.sandbox.writable]
    if not problem and sys.platform == "linux" and not root.is_relative_to("/tmp"):
        # In the sandbox it is the session's own, so naming it is no reason to ask.
        writable.append(Path("/tmp"))
    return Policy(
        mode,
        root,
        services.home.path,
        services.home.state,
        spill,
        rules=tuple(dict.fromkeys(rules)),
        user_home=Path(os.path.realpath(Path.home())),
        no_sandbox=problem,
        writable=tuple(writable),
    )


def no_sandbox(settings: Settings) -> str | None:
    return sandbox.problem() if settings.sandbox.enabled else "`sandbox.enabled` is false"


def project_warnings(services: Services, root: Path, trusted: str | None) -> list[str]:
    """What a new session says of its project's settings. Blocks."""
    try:
        text = project.read(root, services.home.config)
    except InvalidParams as error:
        return [error.message]
    if text is None:
        return project.unread_guards(root)
    if text == trusted:
        return list(project.parse(text, root).warnings)
    return [project.not_trusted(project.path_in(root), trusted)]
