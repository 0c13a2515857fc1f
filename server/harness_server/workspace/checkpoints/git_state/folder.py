"""One git folder as a turn found it, as the turn left it and as it is now, with the writes planned for it."""

import os
import stat
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from pathlib import Path
from typing import Protocol, TypeVar

from msgspec import Struct

from harness_server.workspace.checkpoints.ref_values import SUFFIX, value_in
from harness_server.workspace.checkpoints.values import FileChange, is_folder, split_version

_T = TypeVar("_T")
_FILE_MODE = stat.S_IFREG | 0o644
CHANGED = "it has changed since"


class Contents(Protocol):
    """The part of `Checkpoints` that saves and reads versions."""

    def version(self, root: Path, path: Path, *, folders: bool = False) -> str | None: ...
    def save(self, data: bytes, mode: int) -> str: ...
    def has(self, version: str) -> bool: ...
    def why_missing(self, version: str) -> str: ...
    def content(self, version: str) -> bytes: ...


class GitPlan(Struct):
    # `before` is the version to write, and `after` the one now on disk.
    writes: list[FileChange] = []
    # How the writes move the refs, from `before` to `after`, for a redo to take back.
    moves: list[FileChange] = []
    # One line for each thing that the writes put back.
    done: list[str] = []
    # Why something stays as it is, by path.
    left: dict[str, str] = {}


def joined(steps: Iterable[tuple[_T, _T]]) -> list[tuple[_T, _T]]:
    """Joins (before, after) steps that follow on from each other. A gap is someone else's change."""
    found: list[tuple[_T, _T]] = []
    for before, after in steps:
        start = found.pop()[0] if found and found[-1][1] == before else before
        if start != after:
            found.append((start, after))
    return found


def is_file(version: str | None) -> bool:
    return version is not None and not is_folder(version)


class GitFolder:
    """Names are relative to the folder, and "" is the folder itself."""

    def __init__(
        self,
        contents: Contents,
        path: str,
        changes: Sequence[FileChange],
        restored: Mapping[str, str | None] | None = None,
    ) -> None:
        """`restored` has the versions of a deleted repository, to be taken as if they were on disk."""
        self.contents = contents
        self.path = path
        self.changes = changes
        self.restored = restored or {}
        self.plan = GitPlan()
        by_name: dict[str, list[tuple[str | None, str | None]]] = {}
        for change in changes:
            by_name.setdefault(change.path[len(path) + 1 :], []).append((change.before, change.after))
        self.steps = {name: steps for name, each in by_name.items() if (steps := joined(each))}
        # The turn's changes to each ref's value. Packing it is none.
        self.moves = {
            name.removesuffix(SUFFIX): [(value_in(old), value_in(new)) for old, new in self.steps.pop(name)]
            for name in list(self.steps)
            if name.endswith(SUFFIX)
        }
        # The sandbox puts this placeholder there while any command runs.
        if self.steps.get("commondir") and b"./\n" in map(self._small, self.steps["commondir"][-1]):
            del self.steps["commondir"]
        self.files = {name for name, steps in self.steps.items() if any(map(is_file, sum(steps, ())))}
        # The version that each name is to get.
        self.targets: dict[str, str | None] = {}
        self._now = dict(self.restored)

    def full(self, name: str) -> str:
        return f"{self.path}/{name}" if name else self.path

    def before(self, name: str) -> str | None:
        """The version that the turn's last unbroken run of changes to `name` started from."""
        return self.steps[name][-1][0]

    def after(self, name: str) -> str | None:
        return self.steps[name][-1][1]

    def now(self, name: str) -> str | None:
        if name not in self._now:
            self._now[name] = self.contents.version(Path("/"), Path(self.full(name)), folders=True)
        return self._now[name]

    def exists(self, name: str) -> bool:
        return bool(self.restored[name]) if name in self.restored else os.path.lexists(self.full(name))

    def read(self, version: str | None) -> bytes:
        return self.contents.content(version) if version and is_file(version) else b""

    def line(self, version: str | None) -> str | None:
        return os.fsdecode(self.read(version)).strip() if is_file(version) else None

    def listed(self, name: str) -> list[str]:
        found = {os.path.basename(each) for each in self.restored if os.path.dirname(each) == name}
        with suppress(OSError):
            found.update(os.listdir(self.full(name)))
        return sorted(found)

    def walk(self, name: str) -> Iterator[str]:
        """Yields the names of all that is on disk in a folder, each folder after its contents."""
        yield from sorted((each for each in self.restored if each.startswith(f"{name}/")), reverse=True)
        for parent, folders, files in os.walk(self.full(name), topdown=False):
            yield from (f"{parent}/{each}"[len(self.path) + 1 :] for each in (*files, *folders))

    def was_created(self, name: str) -> bool:
        return name in self.steps and self.steps[name][0][0] is None and self.after(name) is not None

    def was_deleted(self, name: str) -> bool:
        return name in self.steps and self.after(name) is None

    def is_as_left(self, name: str) -> bool:
        return self.now(name) == self.after(name)

    def is_back(self, name: str) -> bool:
        return self.now(name) in (self.before(name), self.steps[name][0][0])

    def planned(self, name: str) -> str | None:
        return self.targets[name] if name in self.targets else self.now(name)

    def write(self, name: str, version: str | None) -> bool:
        """Plans that `name` gets `version`, and returns whether that changes it."""
        if version == self.now(name):
            self.targets.pop(name, None)
            return False
        self.targets[name] = version
        return True

    def write_bytes(self, name: str, data: bytes) -> bool:
        like = (self.now(name), *sum(self.steps.get(name, []), ()))
        modes = (split_version(version)[0] for version in like if version)
        return self.write(name, self.contents.save(data, next(filter(stat.S_ISREG, modes), _FILE_MODE)))

    def revert(self, name: str) -> bool:
        """Plans to put a file back if it is as the turn left it, and otherwise names it."""
        if self.is_as_left(name):
            return self.write(name, self.before(name))
        if not self.is_back(name):
            self.leave(name, CHANGED)
        return False

    def leave(self, name: str, reason: str) -> None:
        self.plan.left.setdefault(self.full(name), reason)

    def why_lost(self, version: str | None) -> str:
        return self.contents.why_missing(version or "")

    def _small(self, version: str | None) -> bytes:
        return self.read(version) if version and self.contents.has(version) else b""
