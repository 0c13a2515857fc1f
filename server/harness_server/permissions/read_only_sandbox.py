"""Works out what a command in the read-only sandbox may read: what the gate would let it read unasked."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache, partial
from pathlib import Path

from msgspec.structs import replace

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty
from harness_server.permissions import denied_paths, path_rules
from harness_server.permissions.paths import SECRET_FOLDERS, is_secret, within
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.script import Script
from harness_server.processes.sandbox import git
from harness_server.processes.sandbox.config import DeniedPath, ReadOnly, SandboxConfig
from harness_server.workspace.folder_index import FolderIndex

_INSTALLED = {"node_modules", "site-packages", "dist-packages"}
_GIT_STORE = lazy_regex(r"/\.git(/modules/.+)?/(objects|lfs)$")
# Programs that run no other, whatever their arguments.
_FILTERS = {"cat", "wc", "head", "tail", "grep", "ls", "stat", "du", "cut", "nl", "read", "test", "["}
# In each toolchain, nearest its top. All of a large one would take too long to search.
_MAX_TOOL_FOLDERS = 200


def restrict(config: SandboxConfig, policy: Policy, script: Script, approved: bool) -> SandboxConfig:
    """Returns a session's sandbox as a read-only one. An approval uncovers the paths named. Blocking I/O."""
    uses = (use for part in script.parts for use in part.uses if not use.writes)
    named = [script.cwd, *(use.path for use in uses)] if approved else []
    allowed = (
        path
        for rule in policy.select("allow", "read")
        for path in denied_paths.covered_paths(path_rules.rule_glob(rule, policy), policy)
    )
    outside = {*named, *allowed, *policy.readable, *policy.skills, *policy.added}
    readable = tuple(sorted(path for path in outside if not within(path, policy.root)))
    return replace(
        config,
        settings=replace(config.settings, network=False),
        host_ports=(),
        denied=cache(lambda: _unreadable(policy, config.temp, readable, named, script)),
        read_only=ReadOnly(
            readable, policy.is_reviewer, policy.mode != "read-only", partial(_secrets_among_tools, policy)
        ),
    )


def _unreadable(
    policy: Policy, temp: Path, readable: Sequence[Path], approved: Sequence[Path], script: Script
) -> list[DeniedPath]:
    found = denied_paths.denied_paths(policy, list(policy.select("ask", "read")))
    near = _index(sys.maxsize, policy.root, temp).find([str(policy.root), str(temp)])
    others = [*readable, *policy.writable]
    far = _index(denied_paths.MAX_OUTSIDE_FOLDERS, *others).find(list(map(str, others)))
    histories = {Path(name) for name in near if _GIT_STORE.search(name)}
    if folder := git.folder_of(policy.root):
        histories |= {git.repository(folder) / name for name in ("objects", "lfs")}
    if rule := _rule_on_history(policy, script):
        found += (DeniedPath(path, str(rule), rule.action == "ask") for path in sorted(histories))
    for path in (Path(name) for name in (*near, *far) if not _GIT_STORE.search(name)):
        if not is_secret(path):
            found.append(DeniedPath(path, "the guard on sockets and pipes", needs_approval=True))
        elif _is_guarded(path, policy):
            found.append(DeniedPath(path, "the guard on secret files", needs_approval=True))
    return [
        each
        for each in found
        if not (each.needs_approval and any(within(path, each.path) for path in approved))
    ]


def _rule_on_history(policy: Policy, script: Script) -> Rule | None:
    """Returns a read rule that the command could get round through git, which keeps deleted files too."""
    # The gate has judged what these parts print. A reviewer could have replaced their programs.
    judged = all(part.read_only or part.layers[-1][0].text in _FILTERS for part in script.parts)
    if judged and script.harmless and not policy.is_reviewer:
        return None
    rules = policy.restrictions("read")
    return next((r for r in rules if path_rules.rule_glob(r, policy).reaches_into(policy.root)), None)


def _secrets_among_tools(policy: Policy, folders: Sequence[Path]) -> list[str]:
    found = (name for folder in folders for name in _index(_MAX_TOOL_FOLDERS, folder).find([str(folder)]))
    return [name for name in found if is_secret(name) and _is_guarded(Path(name), policy)]


def _is_guarded(path: Path, policy: Policy) -> bool:
    guards = list(path_rules.guards_on(path, False, policy, (path.parent,)))
    return not (path_rules.allowing_rule(path, False, guards, policy) or _is_package_certificate(path))


def _is_package_certificate(path: Path) -> bool:
    """Whether a file is a list of public certificates, such as the one without which pip does not start."""
    if path.suffix != ".pem" or _INSTALLED.isdisjoint(path.parts):
        return False
    text = read_or_empty(str(path))
    return b"BEGIN CERTIFICATE" in text and b"PRIVATE KEY" not in text


@lru_cache(maxsize=128)
def _index(limit: int, *tops: Path) -> FolderIndex:
    return FolderIndex(_select, limit)


def _select(entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    """Picks a folder's secret files and git stores, and its sockets and pipes, which work read-only."""
    matches, folders = [], []
    for entry in entries:
        if entry.is_symlink():
            continue
        if not entry.is_dir():
            matches += [entry.path] if is_secret(entry.name) or not entry.is_file() else []
        elif entry.name.lower() in SECRET_FOLDERS or _GIT_STORE.search(entry.path):
            matches.append(entry.path)
        elif not entry.path.endswith(("/.git/refs", "/.git/logs", "/__pycache__")):
            folders.append(entry.path)
    return matches, folders
