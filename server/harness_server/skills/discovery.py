"""Discovers the skills and command files that a session can use. Everything here does blocking I/O."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Literal

from msgspec import Struct, field

from harness_server.common.text import clean, clip
from harness_server.instructions.place import real_path
from harness_server.permissions import path_rules
from harness_server.permissions.paths import is_secret, within
from harness_server.permissions.policy import Policy
from harness_server.skills import skill
from harness_server.skills.skill import FILE_NAME, Candidate, Skill

SHARED_FOLDER = ".agents/skills"
MAX_FILES = 500
_MAX_DEPTH = 4
# The limit per source folder, since a symlink can lead to a folder of any size.
_MAX_ENTRIES = 5000


class Source(Struct, frozen=True):
    kind: Literal["skill", "command"]
    scope: Literal["user", "project"]
    folder: Path


class LeftOut(Struct, frozen=True):
    path: str
    reason: str
    # False if the file is left out on purpose, which needs no warning.
    broken: bool


class Catalog(Struct):
    skills: list[Skill] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)

    def leave_out(self, path: Path, reason: str, *, broken: bool = True) -> None:
        self.left_out.append(LeftOut(clean(str(path)), clip(clean(reason), 300), broken))

    def left_out_reason(self, name: str) -> str | None:
        """Explains why the file for this skill name was left out, or returns None if none was."""
        ends = (f"/{name}/{FILE_NAME}", f"/{name}", f"/{name.replace(':', '/')}.md")
        reasons = (f"{each.path}: {each.reason}" for each in self.left_out if each.path.endswith(ends))
        return next(reasons, None)


def find_by_name(name: str, skills: Sequence[Skill]) -> Skill | None:
    wanted = name.casefold()
    matches = [each for each in skills if each.name.casefold() == wanted]
    matches = matches or [each for each in skills if each.alias.casefold() == wanted]
    return matches[0] if len(matches) == 1 else None


def sources(folder: Path, root: Path, home: Path, user_home: Path) -> list[Source]:
    """Lists the existing skill and command folders by precedence: the user's come before a project's."""
    project = [each for each in (folder, *folder.parents) if within(each, root)]
    bases: list[tuple[Literal["user", "project"], Path]] = [("user", user_home)]
    bases += [("project", each) for each in project if each != user_home]
    possible = [Source("skill", "user", home / "skills")]
    for scope, base in bases:
        possible += [
            Source("skill", scope, base / SHARED_FOLDER),
            Source("skill", scope, base / ".claude/skills"),
            Source("command", scope, base / ".claude/commands"),
        ]
    return [source for source in possible if os.path.isdir(source.folder)]


def discover(folder: Path, policy: Policy) -> Catalog:
    catalog, seen = Catalog(), set[Path]()
    by_name: dict[str, Skill] = {}
    for source in sources(folder, policy.root, policy.home, policy.user_home):
        for candidate in _walk(source, policy.root, catalog, seen):
            if (real := real_path(candidate.path)) in seen:
                continue
            if len(catalog.skills) + len(catalog.left_out) >= MAX_FILES:
                catalog.leave_out(candidate.path, f"only the first {MAX_FILES} files are read")
                return catalog
            seen.add(real)
            if rule := path_rules.restricting_rule(real, False, policy):
                catalog.leave_out(candidate.path, f"{rule} covers it", broken=False)
                continue
            try:
                _check_link(candidate, real, policy)
                loaded = skill.read(candidate, real)
            except ValueError as error:
                catalog.leave_out(candidate.path, str(error))
                continue
            if (first := by_name.setdefault(loaded.name.casefold(), loaded)) is loaded:
                catalog.skills.append(loaded)
            else:
                catalog.leave_out(candidate.path, f"{first.candidate.path} has its name", broken=False)
    return catalog


def _check_link(candidate: Candidate, real: Path, policy: Policy) -> None:
    settings = (real_path(policy.home / "config.toml"), policy.root / ".harness/config.toml")
    if is_secret(real) or within(real, policy.state) or real in settings:
        raise ValueError(f"it leads to {real}, which may hold secrets")
    if candidate.scope == "project" and not within(real, policy.root):
        raise ValueError(_outside_message(real))


def _outside_message(real: Path) -> str:
    return f"it leads out of the project, to {real}. Copy it in, or link it from ~/{SHARED_FOLDER}"


def _walk(source: Source, root: Path, catalog: Catalog, seen: set[Path]) -> Iterator[Candidate]:
    """Yields the skill or command files in a source. `seen` skips folders already reached by a symlink."""
    pending, budget = deque([source.folder]), _MAX_ENTRIES
    while pending:
        folder = pending.popleft()
        inner = folder.relative_to(source.folder).parts
        if (real := real_path(folder)) in seen:
            continue
        if source.scope == "project" and not within(real, root):
            catalog.leave_out(folder, _outside_message(real))
            continue
        seen.add(real)
        try:
            with os.scandir(folder) as entries:
                names = sorted(entry.name for entry in islice(entries, budget))
        except OSError as error:
            catalog.leave_out(folder, f"cannot be listed ({error.strerror})")
            continue
        if (budget := budget - len(names)) == 0:
            catalog.leave_out(source.folder, f"it holds over {_MAX_ENTRIES:,} entries, so some are not read")
            return
        if source.kind == "command":
            for name in _visible(name for name in names if name.lower().endswith(".md")):
                yield Candidate("command", source.scope, folder / name, ":".join((*inner, name[:-3])))
        elif inner and (file := next((name for name in names if name.lower() == FILE_NAME.lower()), None)):
            yield Candidate("skill", source.scope, folder / file, folder.name)
            continue
        for path in (folder / name for name in _visible(names) if len(inner) < _MAX_DEPTH):
            if os.path.isdir(path):
                pending.append(path)
            elif source.kind == "skill" and not os.path.exists(path):
                catalog.leave_out(path, "it is a dangling link")


def _visible(names: Iterable[str]) -> list[str]:
    # A file whose name is not UTF-8 could never be invoked.
    return [name for name in names if name[0] != "." and name != "node_modules" and clean(name) == name]
