"""Loads eval tasks, each a folder with a `task.toml`."""

import os
import re
from collections.abc import Sequence
from dataclasses import dataclass
from fnmatch import fnmatchcase
from pathlib import Path
from typing import Annotated

from msgspec import Meta, Struct

from harness import InvalidParams
from harness_cli.input.files import bad_file, read_toml

SHIPPED = Path(__file__).with_name("shipped")

Text = Annotated[str, Meta(pattern=r"^\s*[^\s\x00][^\x00]*$")]


class TaskSpec(Struct, frozen=True, forbid_unknown_fields=True):
    """The contents of a `task.toml`. Only the agent's changes to the `writes` paths reach the check."""

    prompt: Text
    writes: Annotated[tuple[Text, ...], Meta(min_length=1)]
    check: Text
    solution: Text | None = None
    timeout: Annotated[float, Meta(gt=0, le=3600)] = 60

    def __post_init__(self) -> None:
        for pattern in self.writes:
            if re.search(r"^[!/~\s]|\s$|\\|\{[^}]*,|,\s|(^|/)\.\.(/|$)", pattern):
                raise ValueError(
                    f"`writes` has {pattern!r}, which would match nothing. List each path or pattern apart, "
                    "from the project's root, with / between folders and no {a,b} or leading !"
                )


@dataclass(frozen=True)
class Task:
    name: str
    # The task's folder, with symlinks resolved.
    folder: Path
    spec: TaskSpec

    def is_answer_file(self, name: str) -> bool:
        """Whether a change to this file, named from the project's root, is part of the answer."""
        patterns = (os.path.normpath(pattern) for pattern in self.spec.writes)
        return any(p == "." or fnmatchcase(name, p) or fnmatchcase(name, f"{p}/*") for p in patterns)

    def private_paths(self) -> list[Path]:
        """Lists the paths to hide from the agent: the task's folder and the git history that holds it."""
        paths = [self.folder]
        for marker in (folder / ".git" for folder in self.folder.parents):
            if os.path.isdir(marker):
                paths.append(marker)
            elif os.path.isfile(marker):
                linked = marker.parent / marker.read_text(errors="replace").removeprefix("gitdir:").strip()
                # A linked worktree's objects are in its main repository.
                paths.append(linked.parent.parent if linked.parent.name == "worktrees" else linked)
        return paths


def load_tasks(folder: Path | None = None, chosen: Sequence[str] = ()) -> list[Task]:
    """Loads a folder's tasks, or the shipped ones. `chosen` filters by name, and may have wildcards."""
    folder = folder or SHIPPED
    files = [own] if (own := folder / "task.toml").exists() else sorted(folder.glob("*/task.toml"))
    if not files:
        raise InvalidParams(f"{folder} holds no task. A task is a folder with a task.toml in it.")
    by_name = {Path(os.path.abspath(file)).parent.name: file for file in files}
    for pattern in chosen:
        if not any(fnmatchcase(name, pattern) for name in by_name):
            raise InvalidParams(f"No task is named {pattern}. Choose from: {', '.join(by_name)}.")
    names = [name for name in by_name if not chosen or any(fnmatchcase(name, each) for each in chosen)]
    return [_load(name, by_name[name]) for name in names]


def _load(name: str, file: Path) -> Task:
    folder = file.parent.resolve()
    # A symlink's target would not be hidden along with the folder.
    if link := next((path for path in folder.rglob("*") if path.is_symlink()), None):
        raise bad_file(link, "a task cannot hold a link. Put a copy there")
    return Task(name, folder, read_toml(file, TaskSpec))
