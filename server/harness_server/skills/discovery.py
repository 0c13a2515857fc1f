"""Discovers the skills and command files that a session can use. Everything here does blocking I/O."""

import os
from collections import deque
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import islice
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness_server.common.text import clean, clip
from harness_server.instructions import path_patterns
from harness_server.instructions.place import real_path
from harness_server.permissions import path_rules
from harness_server.permissions.paths import is_secret, within
from harness_server.permissions.policy import Policy
from harness_server.skills import skill, sources
from harness_server.skills.overrides import Overrides
from harness_server.skills.skill import FILE_NAME, Candidate, Skill
from harness_server.skills.sources import SHARED_FOLDER, Source

MAX_FILES = 500
_MAX_DEPTH = 4
# The limit per source folder, since a symlink can lead to a folder of any size.
_MAX_ENTRIES = 5000


class LeftOut(Struct, frozen=True):
    path: str
    reason: str
    # False if the file is left out on purpose, which needs no warning.
    broken: bool


class Catalog(Struct):
    skills: list[Skill] = field(default_factory=list)
    left_out: list[LeftOut] = field(default_factory=list)
    # The touched paths that brought a package's folder, or matched a skill's `paths`.
    triggers: list[str] = field(default_factory=list)
    package_folders: set[Path] = field(default_factory=set)
    # The skills whose `paths` nothing has matched yet, by name, with those and where they start.
    waiting: dict[str, tuple[tuple[str, ...], Path]] = field(default_factory=dict)

    def offered(self) -> dict[str, str]:
        """Returns the descriptions that the model chooses by, by name."""
        return {
            each.name: each.description
            for each in self.skills
            if each.for_model and each.name not in self.waiting
        }

    def grows_with(self, folder: Path, root: Path, touched: Sequence[str]) -> bool:
        """Whether touching these paths brings more skills. Much cheaper than `discover`."""
        packages = sources.of_packages(folder, root, touched)
        return any(source.folder not in self.package_folders for source in packages) or any(
            _first_match(paths, base, touched) for paths, base in self.waiting.values()
        )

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


def discover(folder: Path, policy: Policy) -> Catalog:
    """Finds the user's skills, the project's, and those of the packages in which `policy.touched` lie."""
    catalog, seen = Catalog(), set[Path]()
    by_name: dict[str, Skill] = {}
    packages = sources.of_packages(folder, policy.root, policy.touched)
    catalog.package_folders = {source.folder for source in packages}
    catalog.triggers = [source.touched for source in packages if source.touched]
    found = sources.standing(folder, policy.root, policy.home, policy.user_home, policy.agent_folders)
    found += packages
    if not found:
        return catalog
    overrides = Overrides(policy.project or policy.root, policy.user_home, policy.agent_folders)
    for source in found:
        for candidate in _walk(source, policy.root, catalog, seen):
            if (real := real_path(candidate.path)) in seen:
                continue
            if len(catalog.skills) + len(catalog.left_out) >= MAX_FILES:
                catalog.leave_out(candidate.path, f"only the first {MAX_FILES} files are read")
                return catalog
            seen.add(real)
            if not (loaded := _read(candidate, real, policy, overrides, catalog)):
                continue
            if source.package:
                loaded = _with_free_name(loaded, source.package.relative_to(policy.root), by_name)
            if (first := by_name.setdefault(loaded.name.casefold(), loaded)) is not loaded:
                catalog.leave_out(candidate.path, f"{first.candidate.path} has its name", broken=False)
                continue
            catalog.skills.append(loaded)
            if loaded.paths:
                base = source.folder.parent.parent if source.scope == "project" else policy.root
                if match := _first_match(loaded.paths, base, policy.touched):
                    catalog.triggers.append(match)
                else:
                    catalog.waiting[loaded.name] = loaded.paths, base
    return catalog


def _read(
    candidate: Candidate, real: Path, policy: Policy, overrides: Overrides, catalog: Catalog
) -> Skill | None:
    """Reads a skill, or records in the catalog why it is left out."""
    if rule := path_rules.restricting_rule(real, False, policy):
        catalog.leave_out(candidate.path, f"{rule} covers it", broken=False)
        return None
    try:
        _check_link(candidate, real, policy)
        loaded = skill.read(candidate, real)
    except ValueError as error:
        catalog.leave_out(candidate.path, str(error))
        return None
    if setting := overrides.turned_off_by(loaded):
        catalog.leave_out(candidate.path, f"{setting} turns it off", broken=False)
        return None
    return overrides.narrow(loaded)


def _with_free_name(loaded: Skill, package: Path, taken: Mapping[str, Skill]) -> Skill:
    """Renames a package's skill whose name is taken: `deploy` to `web:deploy`, or else `apps:web:deploy`."""
    parts = (*map(skill.as_name, package.parts), loaded.name)
    names = (":".join(parts[-count:]).lstrip(":") for count in range(1, len(parts) + 1))
    return replace(loaded, name=next((name for name in names if name.casefold() not in taken), loaded.name))


def _first_match(paths: tuple[str, ...], base: Path, touched: Iterable[str]) -> str | None:
    return next((each for each in touched if path_patterns.matches(paths, base, Path(each))), None)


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
                yield Candidate(
                    "command", source.scope, folder / name, ":".join((*source.prefix, *inner, name[:-3]))
                )
        elif inner and (file := next((name for name in names if name.lower() == FILE_NAME.lower()), None)):
            yield Candidate("skill", source.scope, folder / file, folder.name)
            continue
        for path in (folder / name for name in _visible(names) if len(inner) < _MAX_DEPTH):
            if os.path.isdir(path):
                pending.append(path)
            elif source.kind == "skill" and not os.path.exists(path):
                catalog.leave_out(path, "it is a dangling link")
            elif source.kind == "skill" and not inner and _is_loose_skill(path.name):
                catalog.leave_out(path, f"a skill is a folder. Move it to NAME/{FILE_NAME}", broken=False)


def _is_loose_skill(name: str) -> bool:
    return name.lower().endswith(".md") and name.lower() not in ("readme.md", "agents.md", "claude.md")


def _visible(names: Iterable[str]) -> list[str]:
    # A file whose name is not UTF-8 could never be invoked.
    return [name for name in names if name[0] != "." and name != "node_modules" and clean(name) == name]
