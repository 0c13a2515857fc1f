"""Works out what a command in the read-only sandbox may read: what the gate would let it read unasked."""

import os
import sys
from collections.abc import Iterable, Sequence
from functools import cache, lru_cache
from pathlib import Path

from msgspec.structs import replace

from harness_server.permissions import denied_paths, path_rules
from harness_server.permissions.paths import SECRET_FOLDERS, is_secret, within
from harness_server.permissions.policy import Policy
from harness_server.permissions.shell.script import Script
from harness_server.processes.sandbox import git
from harness_server.processes.sandbox.config import DeniedPath, ReadOnly, SandboxConfig
from harness_server.workspace.folder_index import FolderIndex
from harness_server.workspace.git_index import find_top, tracked

# The keys in installed packages are their authors' certificates and test data, which programs need.
_INSTALLED = {"node_modules", "site-packages", "__pycache__"}


def restrict(config: SandboxConfig, policy: Policy, script: Script, approved: bool) -> SandboxConfig:
    """Returns a session's sandbox as a read-only one. An approval uncovers the paths named. Blocking I/O."""
    uses = (use for part in script.parts for use in part.uses if not use.writes)
    named = [script.cwd, *(use.path for use in uses)] if approved else []
    allowed = (
        path
        for rule in policy.select("allow", "read")
        for path in denied_paths.covered_paths(path_rules.rule_glob(rule, policy), policy)
    )
    outside = {*named, *allowed, *policy.readable, *policy.skills}
    readable = tuple(sorted(path for path in outside if not within(path, policy.root)))
    return replace(
        config,
        settings=replace(config.settings, network=False),
        host_ports=(),
        denied=cache(lambda: _unreadable(policy, config.temp, readable, named, script.harmless)),
        read_only=ReadOnly(readable, policy.is_reviewer, can_escalate=policy.mode != "read-only"),
    )


def _unreadable(
    policy: Policy, temp: Path, readable: Sequence[Path], approved: Sequence[Path], harmless: bool
) -> list[DeniedPath]:
    found = denied_paths.denied_paths(policy, list(policy.select("ask", "read")))
    # The gate sees whether a harmless command could print these files from git. Another might do anything.
    if not harmless and (folder := git.folder_of(policy.root)):
        objects = git.repository(folder) / "objects"
        found += [replace(each, path=objects) for each in found if _is_tracked(each.path)][:1]
    near = _index(sys.maxsize, policy.root, temp).find([str(policy.root), str(temp)])
    others = [*readable, *policy.writable]
    far = _index(denied_paths.MAX_OUTSIDE_FOLDERS, *others).find(list(map(str, others)))
    for path in map(Path, (*near, *far)):
        if not is_secret(path):
            found.append(DeniedPath(path, "the guard on sockets and pipes", needs_approval=True))
            continue
        guards = list(path_rules.guards_on(path, False, policy, (path.parent,)))
        if not path_rules.allowing_rule(path, False, guards, policy):
            found.append(DeniedPath(path, "the guard on secret files", needs_approval=True))
    return [
        each
        for each in found
        if not (each.needs_approval and any(within(path, each.path) for path in approved))
    ]


def _is_tracked(path: Path) -> bool:
    top = find_top(path.parent)
    return top is not None and path.name in tracked(str(top)).get(str(path.parent), ())


@lru_cache(maxsize=16)
def _index(limit: int, *tops: Path) -> FolderIndex:
    return FolderIndex(_select, limit)


def _select(entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    """Picks a folder's secret files, and its sockets and pipes, which a read-only mount leaves usable."""
    matches, folders = [], []
    for entry in entries:
        if entry.is_symlink() or entry.name in _INSTALLED:
            continue
        if not entry.is_dir():
            matches += [entry.path] if is_secret(entry.name) or not entry.is_file() else []
        elif entry.name.lower() in SECRET_FOLDERS:
            matches.append(entry.path)
        elif not entry.path.endswith(("/.git/objects", "/.git/refs", "/.git/logs")):
            folders.append(entry.path)
    return matches, folders
