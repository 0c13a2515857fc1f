"""Decides which of the changes between two snapshots belong to an untraced call. Does no I/O."""

import os
from collections.abc import Iterable, Iterator, Mapping, Sequence, Set

from msgspec import Struct, field

from harness_server.store.values import Change
from harness_server.workspace.checkpoints.values import is_folder

# Among the paths that a call names, this stands for every git folder.
GIT = ".git"


class Names:
    """The paths that a call names. It is taken to have made the changes to them.

    A folder's name covers its contents only if the call made or removed it: `pytest tests/` names no file.
    """

    def __init__(
        self, named: Iterable[str], git_folders: Iterable[str], found: Sequence[Change] = ()
    ) -> None:
        self._paths = set(named)
        self._parents = {parent for path in self._paths for parent in _with_parents(path)}
        # As in `cp NAME FOLDER`.
        names = {os.path.basename(path) for path in self._paths}
        changed = {path for path, before, after in found if is_folder(before) != is_folder(after)}
        self._paths |= {
            path
            for path, _, _ in found
            if os.path.basename(path) in names and os.path.dirname(path) in self._paths
        }
        self._folders = (changed & self._paths).union(git_folders if GIT in self._paths else ())

    def cover(self, path: str) -> bool:
        return path in self._paths or is_within(path, self._folders)

    def explain(self, change: Change) -> bool:
        path, before, after = change
        return self.cover(path) or (before is None and is_folder(after) and path in self._parents)


class KnownWrites(Struct):
    """What traced commands, file tools and undos have written, apart from the call."""

    # Each path's first version before and last version after.
    finished: dict[str, tuple[str | None, str | None]] = field(default_factory=dict)
    # The paths that are being written now.
    unfinished: set[str] = field(default_factory=set)

    def include(self, path: str) -> bool:
        return path in self.finished or path in self.unfinished

    def add(self, changes: Iterable[Change]) -> None:
        for path, before, after in changes:
            self.finished[path] = self.finished.get(path, (before,))[0], after


def attribute(
    found: Iterable[Change], edited: Mapping[str, str | None], others: KnownWrites, names: Names
) -> Iterator[Change]:
    """Yields what is left of the changes `found`, less the session's own known writes and the `others`."""
    for path, before, after in found:
        old, new = edited.get(path, before), after
        is_named = names.cover(path)
        if path in others.unfinished and not is_named:
            continue
        if path in others.finished:
            first, last = others.finished[path]
            if last == after:
                # The other write came last. The call may have written the file before it.
                new = first if is_named else old
            elif first == old:
                old = last
        if old != new:
            yield path, old, new


def is_within(path: str, folders: Set[str]) -> bool:
    return not folders.isdisjoint(_with_parents(path))


def _with_parents(path: str) -> Iterator[str]:
    while path.strip("/"):
        yield path
        path = os.path.dirname(path)
