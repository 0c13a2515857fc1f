"""Stores snapshots as trees: one object for each folder, shared until that folder changes.

A large folder is split into parts by a hash of the names, so a change to one file rewrites little. The top
tree has an entry for the root, and one for its git folder if that lies elsewhere.
"""

import os
import zlib
from collections.abc import Iterable, Mapping
from contextlib import suppress

import msgspec
from msgspec import Struct

from harness_server.workspace.checkpoints.storage import TREE_PREFIX, Batch, MissingObject, Storage
from harness_server.workspace.checkpoints.values import split_version

ROOT = "."
# The `problem` of what a snapshot of version 0.1 left out, about which nothing is known.
LEFT_OUT = "left out"
_MAX_ENTRIES = 256
_PART_BITS = 5
_MAX_DEPTH = 32 // _PART_BITS
_CACHED = 64


class Entry(Struct, frozen=True, array_like=True, gc=False):
    """A file or folder in a snapshot."""

    # None if it was not saved, for the reason in `problem`.
    version: str | None = None
    problem: str | None = None
    # A hash of its `stat`, and whether it was so new that it could change again within one clock tick.
    stamp: int = 0
    racy: bool = False
    # A folder's entries.
    tree: str | None = None
    # The bytes saved, and the number of files not saved, in it or below it.
    size: int = 0
    unsaved: int = 0


class Tree(Struct, omit_defaults=True):
    entries: dict[str, Entry] = {}
    parts: list[str | None] = []
    # Version 0.1 stored these instead, and had no top tree.
    files: dict[str, str] | None = None
    folders: dict[str, str] = {}
    left_out: list[str] = []


_DECODER = msgspec.msgpack.Decoder(Tree)


def key_of(name: str) -> str:
    """Returns a file name as valid text, which a name that is not UTF-8 is not."""
    try:
        name.encode()
    except UnicodeEncodeError:
        return f"\0{os.fsencode(name).hex()}"
    return name


def name_of(key: str) -> str:
    return os.fsdecode(bytes.fromhex(key[1:])) if key[0] == "\0" else key


class Trees:
    """Reads and writes trees by id, and keeps the latest in memory. None is the id of an empty tree."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._cache: dict[str, Tree] = {}

    def tops(self, snapshot: str | None) -> dict[str, Entry]:
        tree = self._load(snapshot)
        return tree.entries if tree.files is None else {ROOT: Entry(tree=snapshot)}

    def entries(self, tree_id: str | None) -> dict[str, Entry]:
        tree = self._load(tree_id)
        return {key: each for part in tree.parts for key, each in self.entries(part).items()} | tree.entries

    def find(self, tree_id: str | None, key: str, depth: int = 0) -> Entry | None:
        tree = self._load(tree_id)
        return (
            self.find(tree.parts[_part(key, depth)], key, depth + 1) if tree.parts else tree.entries.get(key)
        )

    def differences(self, old: str | None, new: str | None) -> list[tuple[str, Entry | None, Entry | None]]:
        """Lists the entries that differ between two versions of one folder."""
        if old == new:
            return []
        if (old_parts := self._load(old).parts) and (new_parts := self._load(new).parts):
            return [
                each for pair in zip(old_parts, new_parts, strict=True) for each in self.differences(*pair)
            ]
        before, after = self.entries(old), self.entries(new)
        keys = {key for key, _ in before.items() ^ after.items()}
        return [(key, before.get(key), after.get(key)) for key in keys]

    def update(
        self, batch: Batch, tree_id: str | None, edits: Mapping[str, Entry | None], depth: int = 0
    ) -> str:
        """Saves a tree with some entries replaced, or removed by None, and returns its id."""
        old = self._load(tree_id)
        if not old.parts:
            edits = entries = {key: each for key, each in {**old.entries, **edits}.items() if each}
            if len(entries) <= _MAX_ENTRIES or depth == _MAX_DEPTH:
                return self._save(batch, Tree(entries))
        groups: dict[int, dict[str, Entry | None]] = {}
        for key, entry in edits.items():
            groups.setdefault(_part(key, depth), {})[key] = entry
        parts = list(old.parts) or [None] * (1 << _PART_BITS)
        for index, group in groups.items():
            parts[index] = self.update(batch, parts[index], group, depth + 1)
        return self._save(batch, Tree(parts=parts))

    def _load(self, tree_id: str | None) -> Tree:
        if not tree_id:
            return Tree()
        return self._cache.get(tree_id) or self._remember(tree_id, _read(self._storage, tree_id))

    def _save(self, batch: Batch, tree: Tree) -> str:
        self._remember(
            tree_id := batch.add(msgspec.msgpack.encode(tree, order="deterministic"), TREE_PREFIX), tree
        )
        return tree_id

    def _remember(self, tree_id: str, tree: Tree) -> Tree:
        if len(self._cache) > _CACHED:
            self._cache = {}
        self._cache[tree_id] = tree
        return tree


def reachable(storage: Storage, starts: Iterable[str]) -> set[str]:
    """Returns the ids of all the stored objects that these versions and snapshots refer to."""
    found: set[str] = set()
    pending = list(starts)
    while pending:
        key = pending.pop()
        if not key.startswith(TREE_PREFIX):
            found.add(split_version(key)[1])
        elif key not in found:
            found.add(key)
            # A session's log can name a snapshot that was lost in a power cut.
            with suppress(MissingObject):
                tree = _read(storage, key)
                pending += filter(None, (*tree.parts, *(e.tree or e.version for e in tree.entries.values())))
    return found


def _part(key: str, depth: int) -> int:
    return zlib.crc32(key.encode()) >> depth * _PART_BITS & (1 << _PART_BITS) - 1


def _read(storage: Storage, tree_id: str) -> Tree:
    tree = _DECODER.decode(storage.get(tree_id))
    if tree.files is not None:
        tree.entries = {name: Entry(version) for name, version in tree.files.items()}
        tree.entries |= {name: Entry(tree=inner) for name, inner in tree.folders.items()}
        tree.entries |= dict.fromkeys(tree.left_out, Entry(problem=LEFT_OUT))
    return tree
