"""Lists the paths that `read` rules keep from shell commands, for the sandbox to hide."""

import os
import sys
from collections.abc import Iterable, Iterator, Sequence
from fnmatch import fnmatchcase
from functools import lru_cache, partial
from pathlib import Path

from harness_server.permissions import path_rules
from harness_server.permissions.globs import Glob
from harness_server.permissions.paths import within
from harness_server.permissions.policy import Policy
from harness_server.permissions.rules import Rule
from harness_server.permissions.shell.script import Part, Script
from harness_server.processes.sandbox.config import DeniedPath
from harness_server.workspace.folder_index import FolderIndex

# A glob that starts outside the project could match the whole disk, so its walk is limited.
MAX_OUTSIDE_FOLDERS = 20_000
_VIRTUAL = ("/proc", "/sys", "/dev")


def denied_paths(policy: Policy, asks: Sequence[Rule] = ()) -> list[DeniedPath]:
    """Lists the paths that the deny rules and the given ask rules cover right now. Blocking I/O."""
    found: dict[Path, DeniedPath] = {}
    for rule in (*policy.select("deny", "read"), *asks):
        for path in covered_paths(path_rules.rule_glob(rule, policy), policy):
            if not within(path, policy.state):
                found.setdefault(path, DeniedPath(path, str(rule), needs_approval=rule.action == "ask"))
    return list(found.values())


def unapproved_ask_rules(script: Script, policy: Policy) -> list[Rule]:
    """Lists the `read` ask rules that still apply to an auto-allowed command, as no grant covers them."""
    return [rule for rule in _unapproved_rules(script, policy) if rule.action == "ask"]


def find_restricted_link(script: Script, policy: Policy) -> tuple[Path, Rule] | None:
    """Finds a symlink through which a search would reach a path under a `read` rule. Blocking I/O."""
    globs = [(rule, path_rules.rule_glob(rule, policy)) for rule in _unapproved_rules(script, policy)]
    pending = [base for part in script.parts if globs and _follows_links(part) for base in part.searches]
    for base in pending:
        for folder, folders, files in os.walk(base):
            for link in filter(Path.is_symlink, (Path(folder, name) for name in folders + files)):
                target = Path(os.path.realpath(link))
                if rule := next((rule for rule, glob in globs if glob.reaches_into(target)), None):
                    return link, rule
                if not any(within(target, each) for each in pending):
                    pending.append(target)
    return None


def _unapproved_rules(script: Script, policy: Policy) -> list[Rule]:
    """Lists the `read` rules that the command's searches do not reach. The gate has checked the others."""
    searched = [base for part in script.parts for base in part.searches]
    rules = policy.restrictions("read")
    return [rule for rule in rules if not any(map(path_rules.rule_glob(rule, policy).reaches_into, searched))]


def _follows_links(part: Part) -> bool:
    program, *words = (word.text for word in part.layers[-1])
    options = (word for word in words if word.startswith("-"))
    return program.endswith("diff") or any("R" in word or word.startswith("--der") for word in options)


def covered_paths(glob: Glob, policy: Policy) -> Iterator[Path]:
    roots = [policy.root, *filter(None, [policy.project])]
    bases = list(_base_folders(glob, policy))
    if glob.rest in ((), ("**",)):
        yield from bases
        return
    inside = [base for base in bases if any(within(base, root) for root in roots)]
    if not inside:
        yield from map(Path, _index(glob, tuple(map(str, bases)), MAX_OUTSIDE_FOLDERS)())
        inside = [root for root in roots if glob.reaches_into(root)]
    yield from map(Path, _index(glob, tuple(map(str, inside)), sys.maxsize)())


def _base_folders(glob: Glob, policy: Policy) -> Iterator[Path]:
    """Yields the folder before a glob's first wildcard. In a worktree, also the worktree's copy of it."""
    project = glob.alias[1] if glob.alias else policy.root
    start = tuple(name.lower() for name in project.parts) if glob.folded else project.parts
    if glob.base[: len(start)] == start:
        yield from (root.joinpath(*glob.base[len(start) :]) for root in glob.alias or [project])
    else:
        yield Path(*glob.base)


@lru_cache(maxsize=64)
def _index(glob: Glob, tops: tuple[str, ...], limit: int) -> partial[list[str]]:
    return partial(FolderIndex(partial(_select, glob), limit).find, tops)


def _select(glob: Glob, entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    last = next(pattern for pattern in reversed(glob.rest) if pattern != "**")
    matches, folders = [], []
    for entry in entries:
        # Rules match real paths, so links are skipped. Wildcards are not meant for git's internal files.
        if entry.is_symlink() or entry.name == ".git" or entry.path in _VIRTUAL:
            continue
        # Matching the name first is many times faster than matching the path.
        name = entry.name.lower() if glob.folded else entry.name
        if fnmatchcase(name, last) and glob.covers(Path(entry.path)):
            matches.append(entry.path)
        elif entry.is_dir() and glob.reaches_into(Path(entry.path)):
            folders.append(entry.path)
    return matches, folders
