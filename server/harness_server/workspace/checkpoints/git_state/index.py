"""Takes a turn's changes out of git's index, entry by entry, and keeps what the user has staged since."""

import os
from collections.abc import Iterator

from harness_server.workspace.checkpoints.git_state.folder import GitFolder
from harness_server.workspace.checkpoints.git_state.objects import Objects
from harness_server.workspace.checkpoints.values import CheckpointError
from harness_server.workspace.git_index_format import Entry, encode_index, read_index

# A path has one entry, or up to three during a conflict.
_Index = dict[bytes, tuple[Entry, ...]]
_SUBMODULE = 0o160000
_NAMED_PATHS = 5


class Index:
    def __init__(self, folder: GitFolder, name: str) -> None:
        self._folder = folder
        self._name = name
        self._parsed: dict[str | None, _Index] = {}

    def is_as_left(self) -> bool:
        """Whether nothing has been staged since the turn, nor by someone else during it."""
        folder, name = self._folder, self._name
        steps = folder.steps.get(name, [(None, None)])
        versions = [*(version for step in steps for version in step), folder.now(name)][1:]
        return all(map(self._same, versions[::2], versions[1::2]))

    def differs(self) -> bool:
        """Whether the turn changed an entry that is not yet as it was before."""
        folder, name = self._folder, self._name
        steps = folder.steps.get(name, [])
        changed = any(not self._same(old, new) for old, new in steps)
        if changed and len(steps) > 1 and self._same(steps[-1][1], folder.now(name)):
            # It may look as it did at first because the turn has unstaged what someone staged in between.
            return True
        return changed and not self._same(steps[0][0], folder.now(name))

    def plan(self, objects: Objects, commit: str | None) -> bool:
        """Plans the index for when HEAD is at `commit`, and returns whether it changes."""
        folder, name = self._folder, self._name
        if not self.differs():
            return False
        try:
            now = self._read(folder.now(name))
            steps = [(self._read(old), self._read(new)) for old, new in folder.steps[name]]
        except (ValueError, CheckpointError):
            return folder.revert(name)
        merged, kept = _merge(now, steps, objects, commit)
        if any(parent in merged or parent + b"/" in merged for path in merged for parent in _parents(path)):
            folder.leave(name, "a file that has been staged since is in the way of an old entry")
            return False
        if kept:
            paths = ", ".join(map(os.fsdecode, sorted(kept)[:_NAMED_PATHS]))
            more = f" and {len(kept) - _NAMED_PATHS} more" if len(kept) > _NAMED_PATHS else ""
            folder.leave(name, f"staged, committed or pruned since: {paths}{more}")
        if _meanings(merged) == _meanings(now):
            return False
        if not merged:
            return folder.write(name, folder.before(name) if not steps[-1][0] else None)
        # Git trusts an entry's stat data only if the file is older than the index, which is about to be new.
        written = int(os.lstat(folder.full(name)).st_mtime) if now and name not in folder.restored else 0
        entries = [
            entry if entry in now.get(path, ()) and entry.mtime < written else entry.without_stat()
            for path in sorted(merged)
            for entry in merged[path]
        ]
        return folder.write_bytes(name, encode_index(entries))

    def _same(self, one: str | None, other: str | None) -> bool:
        try:
            return one == other or _meanings(self._read(one)) == _meanings(self._read(other))
        except (ValueError, CheckpointError):
            return False

    def _read(self, version: str | None) -> _Index:
        if version not in self._parsed:
            found: _Index = {}
            for entry in read_index(self._folder.read(version), self._read_shared) if version else ():
                found[entry.path] = (*found.get(entry.path, ()), entry)
            self._parsed[version] = found
        return self._parsed[version]

    def _read_shared(self, name: str) -> bytes:
        folder, name = self._folder, os.path.join(os.path.dirname(self._name), name)
        return folder.read(folder.now(name) or (folder.before(name) if name in folder.steps else None))


def _merge(
    now: _Index, steps: list[tuple[_Index, _Index]], objects: Objects, commit: str | None
) -> tuple[_Index, set[bytes]]:
    """Returns the index without the turn's changes, and the paths whose changes have to stay."""
    merged, kept = dict(now), set()
    committed = objects.latest_changes(commit) if commit else {}
    for old, new in reversed(steps):
        for path in old.keys() | new.keys():
            before, after, current = (index.get(path, ()) for index in (old, new, merged))
            if before == after or _meaning(before) in (_meaning(after), _meaning(current)):
                continue
            if _meaning(current) != _meaning(after) or _is_committed(
                committed.get(path), before, after, objects
            ):
                kept.add(path)
            else:
                merged[path] = before
    back = [entry for path, entries in merged.items() if entries != now.get(path) for entry in entries]
    back = [entry for entry in back if entry.mode != _SUBMODULE and not entry.is_intended]
    gone = objects.missing(entry.oid for entry in back)
    for path in {entry.path for entry in back if entry.oid in gone}:
        merged[path] = now.get(path, ())
        kept.add(path)
    return {path: entries for path, entries in merged.items() if entries}, kept


def _is_committed(
    change: tuple[str, str] | None, before: tuple[Entry, ...], after: tuple[Entry, ...], objects: Objects
) -> bool:
    """Whether the latest commit to change a path holds what the turn staged."""
    if change is None or len(before) > 1 or len(after) > 1:
        return False
    old, new = (entries[0].oid if entries else "0" * len(change[0]) for entries in (before, after))
    return old != new == change[1] and (old == change[0] or objects.was_created(new))


def _meaning(entries: tuple[Entry, ...]) -> list[tuple[int, str, int]]:
    return [(entry.mode, entry.oid, entry.flags) for entry in entries]


def _meanings(index: _Index) -> dict[bytes, list[tuple[int, str, int]]]:
    return {path: _meaning(entries) for path, entries in index.items()}


def _parents(path: bytes) -> Iterator[bytes]:
    # A sparse index lists a whole folder, with a slash at its end.
    path = path.rstrip(b"/")
    while path := path.rpartition(b"/")[0]:
        yield path
