"""Which folders can be opened to a session as a whole, by adding one or by approving a call for one."""

import os
from collections.abc import Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_server.permissions import path_rules
from harness_server.permissions.access import Access, Edit, Edits, Read
from harness_server.permissions.decide import decide
from harness_server.permissions.paths import is_secret, protected_folder, within
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.script import Script
from harness_server.processes.sandbox import secrets

# The system's own folders, with all that is in them.
_SYSTEM = ("/bin", "/boot", "/dev", "/etc", "/lib", "/proc", "/run", "/sbin", "/sys", "/usr/bin", "/usr/sbin")
# These are too wide as a whole, but people keep projects in them.
_TOO_WIDE = ("/tmp", "/usr", "/usr/lib", "/usr/local/bin", "/var", "/var/lib", "/var/tmp", "/home", "/opt")


def why_unsafe(folder: Path, home: Path, user_home: Path) -> str | None:
    """Says why a folder, given by its real path, must not be opened as a whole. Does blocking I/O."""
    if within(user_home, folder):
        return "is your home folder" if folder == user_home else "holds your home folder"
    if within(home, folder) or within(folder, home):
        return "holds Harness's own settings and state"
    if any(within(folder, _real(each)) for each in _SYSTEM) or any(
        within(_real(each), folder) for each in _TOO_WIDE
    ):
        return "belongs to the system"
    keys = map(_real, secrets.keys(user_home, os.environ))
    if is_secret(folder / "any") or any(within(key, folder) or within(folder, key) for key in keys):
        return "is where credentials are kept"
    if name := protected_folder(folder, Path("/")):
        return f"is in {name}, where a write can run code"
    return None


def folder_grants(access: Access, script: Script | None, policy: Policy, tool: str) -> tuple[str, ...]:
    """Returns the rules for the one folder that would let a call run unasked, if there is such a folder."""
    writes = isinstance(access, Edit | Edits)
    paths = _paths(access, script, policy)
    if not paths or any(map(policy.in_private_tmp, paths)):
        return ()
    folder = Path(os.path.commonpath([path if os.path.isdir(path) else path.parent for path in paths]))
    outside = not within(folder, policy.root)
    # For the whole project, the scope `session` already offers the rule.
    if within(policy.root, folder) or (outside and why_unsafe(folder, policy.home, policy.user_home)):
        return ()
    # A rule that named such a folder would lift its guard.
    if not outside and any(path_rules.guards_on(folder / "any", writes, policy, (policy.root,))):
        return ()
    # A file has to be read before it can be edited.
    kinds = (False, True) if writes and outside else (writes,)
    grants = tuple(path_rules.grant_for(folder, kind, policy)[:-1].rstrip("/") + "/**)" for kind in kinds)
    granted = replace(policy, rules=(*policy.rules, *(Rule("allow", text, "") for text in grants)))
    return grants if decide(access, granted, tool, script).action == "allow" else ()


def _paths(access: Access, script: Script | None, policy: Policy) -> Sequence[Path]:
    if isinstance(access, Read | Edit):
        return [access.path]
    if isinstance(access, Edits):
        return access.paths
    # A rule does not open a folder to the sandbox's writes, so only a command that reads is offered one.
    if script and script.read_only:
        inside = policy.root, *policy.added
        return [
            path for path in (script.cwd, *script.paths) if not any(within(path, each) for each in inside)
        ]
    return []


def _real(path: str) -> Path:
    return Path(os.path.realpath(path))
