"""Lists the folders that hold skills and command files, in order of precedence. Does blocking I/O."""

import os
from collections.abc import Iterable
from functools import lru_cache
from pathlib import Path
from typing import Literal

from msgspec import Struct

from harness_server.common.agent_folders import AgentFolders
from harness_server.permissions.paths import within

Kind = Literal["skill", "command"]
Scope = Literal["user", "project"]

SHARED_FOLDER = ".agents/skills"
# The folders that a home, a project or a package may have.
FOLDERS: dict[str, Kind] = {
    SHARED_FOLDER: "skill",
    ".claude/skills": "skill",
    ".codex/skills": "skill",
    ".claude/commands": "command",
}
# What is installed there is not the project's own.
_DEPENDENCIES = {"node_modules", "site-packages"}


class Source(Struct, frozen=True):
    kind: Kind
    scope: Scope
    folder: Path
    # What goes before the names of its commands.
    prefix: tuple[str, ...] = ()
    # For a package's folder: the package, and the first path in it that the session touched.
    package: Path | None = None
    touched: str | None = None


def standing(folder: Path, root: Path, home: Path, user_home: Path, agents: AgentFolders) -> list[Source]:
    """Lists the folders that a session has from its start: the user's come before a project's."""
    possible = _possible(folder, root, home, user_home, agents)
    return [source for source in possible if os.path.isdir(source.folder)]


@lru_cache(maxsize=16)
def _possible(folder: Path, root: Path, home: Path, user_home: Path, agents: AgentFolders) -> list[Source]:
    possible = [Source("skill", "user", home / "skills"), Source("command", "user", home / "commands")]
    for name, kind in FOLDERS.items():
        possible += [Source(kind, "user", path) for path in agents.paths(name, user_home)]
    for path in agents.paths(".codex/prompts", user_home):
        possible.append(Source("command", "user", path, ("prompts",)))
    for base in (each for each in (folder, *folder.parents) if within(each, root) and each != user_home):
        possible += [Source(kind, "project", base / name) for name, kind in FOLDERS.items()]
    return possible


def of_packages(folder: Path, root: Path, touched: Iterable[str]) -> list[Source]:
    """Lists the folders of the project's other directories that lie on the way to a touched path."""
    # Strings, because a command may have written thousands of paths.
    found, seen, top = list[Source](), set(map(str, (folder, *folder.parents))), os.path.join(root, "")
    for path in (each for each in touched if each.startswith(top)):
        new, directory = [], path
        while directory not in seen:
            seen.add(directory)
            new.append(directory)
            directory = os.path.dirname(directory)
        for base in reversed(new):
            names = [name for name in FOLDERS if os.path.isdir(f"{base}/{name}")]
            if names and not _DEPENDENCIES.intersection(base.removeprefix(top).split("/")):
                found += [
                    Source(FOLDERS[name], "project", Path(base, name), (), Path(base), path) for name in names
                ]
    return found
