"""The permission decision, as a pure function."""

from dataclasses import dataclass, replace
from pathlib import Path
from typing import Literal

from harness_server.permissions.access import Access, Command, Edit, Internal, Read
from harness_server.permissions.paths import is_secret, protected_folder


@dataclass(frozen=True)
class Policy:
    """All of these are real paths."""

    mode: str
    root: Path
    home: Path
    state: Path
    spill: Path
    # Instruction files that the model was told to read on in.
    readable: frozenset[Path] = frozenset()


@dataclass(frozen=True)
class Verdict:
    action: Literal["allow", "ask", "deny"]
    reason: str = ""


ALLOW = Verdict("allow")


def decide(access: Access, policy: Policy) -> Verdict:
    match access:
        case Internal():
            return ALLOW
        case Read(path) if path.is_relative_to(policy.spill):
            return ALLOW
        case Read(path) | Edit(path) if path.is_relative_to(policy.state):
            return Verdict("deny", "Harness's own state is closed to tools in every mode")
        case Read(path) if path in policy.readable:
            return ALLOW
        case _ if policy.mode == "full-access":
            return ALLOW
        case Edit() | Command() if policy.mode == "read-only":
            return Verdict("deny", "the session is in read-only mode")
        case Command():
            return Verdict("ask", "commands need approval outside full-access mode")
        case Read() | Edit():
            return _decide_file(access, policy)


def may_show(path: Path, policy: Policy, approved: Path | None = None) -> bool:
    """Whether a file that a search meets may be shown. `approved` is a base that a person allowed."""
    if approved and path.is_relative_to(approved):
        verdict = decide(Read(path), replace(policy, root=approved))
        return verdict == ALLOW or (path == approved and verdict.action == "ask")
    return decide(Read(path), policy) == ALLOW


def _decide_file(access: Read | Edit, policy: Policy) -> Verdict:
    path = access.path
    if not path.is_relative_to(policy.root):
        return Verdict("ask", "the path is outside the project")
    if is_secret(path):
        return Verdict("ask", "the file may hold secrets")
    if isinstance(access, Read):
        return ALLOW
    if folder := protected_folder(path, policy.root):
        return Verdict("ask", f"it writes to {folder}")
    if policy.home.is_relative_to(policy.root) and path.is_relative_to(policy.home):
        return Verdict("ask", "it changes Harness's settings")
    return ALLOW if policy.mode == "sandbox-edit" else Verdict("ask", "edits need approval in ask mode")
