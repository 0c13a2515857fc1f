"""Gathers the permission rules that apply in a project, and builds the gate's policy from them."""

import os
import sys
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec.structs import asdict, replace

from harness_protocol.errors import InvalidParams
from harness_protocol.values import Check, Grant, Restrictions
from harness_server.common.agent_folders import AgentFolders
from harness_server.common.text import clip
from harness_server.instructions.place import Place
from harness_server.permissions import globs, links, network_rules, path_rules
from harness_server.permissions.policy import Policy
from harness_server.permissions.private_tmp import TMP, PrivateTmp
from harness_server.permissions.rules import Action, Rule
from harness_server.processes import sandbox
from harness_server.processes.resources import limits
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.redaction import Redactor
from harness_server.sessions.config import claude_files, claude_warnings
from harness_server.sessions.config.claude_files import SettingsFile
from harness_server.sessions.services import Services
from harness_server.settings import project, rule_syntax
from harness_server.settings.schema import SandboxSettings, Settings, WorktreeSettings

_GRANTED = "a grant for this {}"


def rules_of(settings: Settings, source: str, *, allow: bool = True) -> Iterator[Rule]:
    permissions = settings.permissions
    yield from _canonical("deny", permissions.deny, source)
    yield from _canonical("ask", permissions.ask, source)
    yield from _canonical("allow", permissions.allow if allow else (), source)


def _canonical(action: Action, texts: Iterable[str], source: str) -> Iterator[Rule]:
    for text in texts:
        try:
            spellings = rule_syntax.canonical(text, restricts=action != "allow")
        except ValueError:
            # New rules are checked as they come in. One that an earlier release stored matches what it did.
            spellings = (text,)
        yield from (Rule(action, each, source) for each in spellings)


def grants_for(grants: Sequence[Grant], root: Path, session_id: str | None) -> list[Grant]:
    return [each for each in grants if each.root == str(root) and each.session_id in (None, session_id)]


def gather(
    services: Services, settings: Settings, root: Path, grants: Sequence[Grant], trusted: str | None
) -> list[Rule]:
    """Returns the rules from the user's settings, the project's settings and grants. Does blocking I/O."""
    rules = list(rules_of(settings, "your settings"))
    if trusted is not None:
        # An edit to the file ends what it allowed, but must not be a way round what it denied.
        unchanged = trusted_settings(services, root, trusted) is not None
        parsed = project.parse(trusted, root)
        rules += rules_of(parsed.settings, "the project's settings", allow=unchanged)
        if parsed.error:
            source = f"a fault in the project's settings ({parsed.error}; then run `harness trust`)"
            rules.append(Rule("ask", "*", source))
    return [*rules, *(Rule("allow", each.rule, _GRANTED.format(each.scope), granted=True) for each in grants)]


def of_claude(services: Services, files: Sequence[SettingsFile], root: Path, folder: Path) -> list[Rule]:
    """Returns the rules from Claude Code's settings files. Does blocking I/O."""
    allowed = claude_files.allow_rules(services, files, root)
    return [*claude_files.restrictions(files, root, folder), *claude_files.faults(files), *allowed]


def restricted(rules: Sequence[Rule], restrictions: Restrictions, root: Path) -> list[Rule]:
    """Applies a session's restrictions to the rules. Does blocking I/O."""
    hidden = (f"read({globs.literal(Path(os.path.realpath(path)), root)})" for path in restrictions.hidden)
    source = "this session's restrictions"
    if restrictions.confined:
        own_grant = _GRANTED.format("session")
        rules = [rule for rule in rules if rule.action != "allow" or rule.source == own_grant]
    return [
        *_canonical("deny", restrictions.deny, source),
        *(Rule("deny", text, source) for text in hidden),
        *_canonical("ask", restrictions.ask, source),
        *rules,
    ]


def with_read_rules(
    services: Services,
    place: Place,
    root: Path | None,
    restrictions: Restrictions | None,
    env: Mapping[str, str] | None = None,
) -> Place:
    """Adds to `place` the `read` rules and the redaction that instruction files' imports obey."""
    here = place.root or place.home
    root = root or here

    def read_rule(path: Path) -> Rule | None:
        settings = services.settings.last_good()
        rules = gather(services, settings, root, (), services.store.grant_store.trusted_blocking(str(root)))
        folder = root / (place.folder or here).relative_to(here)
        rules += claude_files.restrictions(claude_files.find(services, root, folder, env or {}), root, folder)
        rules = restricted(rules, restrictions or Restrictions(), root)
        # The mode does not matter here, and full-access avoids probing the sandbox.
        base = policy(services, settings, here, "full-access", services.home.state, rules)
        return path_rules.restricting_rule(path, False, replace(base, project=None if here == root else root))

    def redact(text: str) -> str:
        files = [services.secret_files.for_root(root, services.home.state)] if place.root else []
        redactor = Redactor({}, patterns=services.settings.last_good().secrets.patterns, files=files)
        redactor.refresh()
        return redactor.redact(text)

    folders = AgentFolders.of({**services.daemon_env, **(env or {})})
    return replace(place, read_rule=read_rule, redact=redact, agent_folders=folders)


def narrowed(settings: Settings, restrictions: Restrictions) -> Settings:
    """Returns the settings with the sandbox narrowed by a session's restrictions."""
    own = settings.sandbox
    kept = SandboxSettings(own.enabled) if restrictions.confined else own
    return replace(settings, sandbox=replace(kept, hidden=own.hidden + restrictions.hidden))


def with_added_folders(settings: Settings, added: Sequence[Path]) -> Settings:
    """Returns the settings with a session's added folders open to its sandboxed commands."""
    writable = (*settings.sandbox.writable, *map(str, added))
    return replace(settings, sandbox=replace(settings.sandbox, writable=writable)) if added else settings


def check_mode(mode: str | None, restrictions: Restrictions | None) -> None:
    if mode == "full-access" and restrictions and (restrictions.confined or restrictions.hidden):
        raise InvalidParams(
            "A session that is confined or has hidden paths needs the sandbox, which full-access turns off. "
            "Choose another mode."
        )


def check_restrictions(restrictions: Restrictions, functions: Sequence[str] = ()) -> None:
    """Raises `InvalidParams` for a restriction that cannot be enforced as written."""
    for rule in (each for each in (*restrictions.deny, *restrictions.ask) if each not in functions):
        try:
            rule_syntax.canonical(rule, restricts=True)
        except ValueError as error:
            raise InvalidParams(f"`restrictions` has {clip(rule, 80)!r}: {clip(str(error), 400)}.") from error
    for path in restrictions.hidden:
        if "*" in path and not os.path.lexists(path):
            raise InvalidParams(
                f"`restrictions.hidden` has {clip(path, 80)!r}, but takes no wildcard. "
                "Name the folder, or put read(GLOB) in `deny`."
            )


def trusted_settings(services: Services, root: Path, trusted: str | None) -> Settings | None:
    """Returns the project's settings, or None if they changed since they were trusted. Does blocking I/O."""
    with suppress(InvalidParams):
        if trusted is not None and project.read(root, services.home.config) == trusted:
            return project.parse(trusted, root).settings
    return None


def resource_limits(
    services: Services, settings: Settings, root: Path, trusted: str | None
) -> limits.ResourceLimits:
    """Returns the limits on each command in a project. Does blocking I/O."""
    with suppress(InvalidParams):
        if (text := project.read(root, services.home.config)) is not None:
            return limits.resolve(
                settings.resources, project.parse(text, root).settings.resources, text == trusted
            )
    return limits.resolve(settings.resources)


def worktree_settings(services: Services, root: Path) -> WorktreeSettings:
    """Returns how to prepare a project's worktrees. Its trusted settings win. Does blocking I/O."""
    own = services.settings.last_good().worktree
    theirs = trusted_settings(services, root, services.store.grant_store.trusted_blocking(str(root)))
    given = asdict(theirs.worktree) if theirs else {}
    return replace(own, **{key: value for key, value in given.items() if value is not None})


def project_checks(
    services: Services, root: Path, trusted: str | None
) -> tuple[Sequence[Check], Sequence[Check]]:
    """Returns the project's trusted checks, and those whose file changed since. Does blocking I/O."""
    if trusted is None:
        return (), ()
    checks = project.parse(trusted, root).settings.checks
    return (checks, ()) if trusted_settings(services, root, trusted) else ((), checks)


def policy(
    services: Services, settings: Settings, root: Path, mode: str, spill: Path, rules: Sequence[Rule]
) -> Policy:
    """Builds the permission policy for a root, a mode and its rules. Does blocking I/O."""
    problem = None if mode == "full-access" else no_sandbox(settings)
    writable, hidden = (
        [Path(os.path.realpath(os.path.expanduser(each))) for each in paths]
        for paths in (settings.sandbox.writable, settings.sandbox.hidden)
    )
    user_home = Path(os.path.realpath(Path.home()))
    return Policy(
        "read-only" if mode == "plan" else mode,
        root,
        services.home.path,
        services.home.state,
        spill,
        rules=tuple(dict.fromkeys(links.with_real_paths(dict.fromkeys(rules), root, user_home))),
        user_home=user_home,
        no_sandbox=problem,
        writable=tuple(writable),
        hidden=() if mode == "full-access" else tuple(hidden),
        daemon_addresses=network_rules.daemon_addresses(services.ports.copy(), settings.server.public_url),
    )


def private_tmp(policy: Policy, config: SandboxConfig, env: Mapping[str, str]) -> PrivateTmp | None:
    """Returns the session's own /tmp, or None if its commands see the machine's."""
    if policy.mode == "full-access" or policy.no_sandbox or sys.platform != "linux":
        return None
    mounted = sandbox.mounted_in_tmp(config, env)
    return None if TMP in mounted else PrivateTmp(config.temp, mounted)


def no_sandbox(settings: Settings) -> str | None:
    """Returns why commands cannot be sandboxed, or None if they can."""
    return sandbox.problem() if settings.sandbox.enabled else "`sandbox.enabled` is false"


def project_warnings(
    services: Services, root: Path, folder: Path, trusted: str | None, env: Mapping[str, str]
) -> list[str]:
    """Returns the warnings about a project's settings that a new session shows. Does blocking I/O."""
    warnings = claude_warnings.warnings(services, claude_files.find(services, root, folder, env), root)
    try:
        text = project.read(root, services.home.config)
    except InvalidParams as error:
        return [error.message, *warnings]
    if text is None:
        return warnings
    if text == trusted:
        return [*project.parse(text, root).warnings, *warnings]
    return [project.untrusted_warning(project.path_in(root), trusted), *warnings]
