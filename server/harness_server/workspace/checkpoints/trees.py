"""A snapshot is the id of a tree: one object for each folder, which snapshots share until it changes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from harness_server.workspace.checkpoints.storage import TREE_PREFIX, Batch, MissingObject, Storage
from harness_server.workspace.checkpoints.values import FileChange, split_version


class Tree(msgspec.Struct):
    # Versions and tree ids, by name.
    files: dict[str, str] = {}
    folders: dict[str, str] = {}
    # There, but not saved: ignored, too large or unreadable.
    left_out: list[str] = []


def save_tree(batch: Batch, tree: Tree) -> str:
    return batch.add(msgspec.msgpack.encode(tree, order="deterministic"), TREE_PREFIX)


def load_tree(storage: Storage, key: str | None) -> Tree:
    return msgspec.msgpack.decode(storage.get(key), type=Tree) if key else Tree()


def compare(storage: Storage, root: str, before: str, after: str) -> Iterator[FileChange]:
    pending: list[tuple[str, str | None, str | None]] = [(root, before, after)]
    while pending:
        path, old_id, new_id = pending.pop()
        if old_id == new_id:
            continue
        old, new = load_tree(storage, old_id), load_tree(storage, new_id)
        # With one side unknown, a file would pass for created, and undo would delete it.
        unknown = {*old.left_out, *new.left_out}
        for name in {*old.files, *new.files} - unknown:
            if old.files.get(name) != new.files.get(name):
                yield FileChange(os.path.join(path, name), old.files.get(name), new.files.get(name))
        for name in {*old.folders, *new.folders} - unknown:
            pending.append((os.path.join(path, name), old.folders.get(name), new.folders.get(name)))


def reachable(storage: Storage, starts: Iterable[str]) -> set[str]:
    """The ids of all the objects that these versions and snapshots need."""
    found: set[str] = set()
    pending = list(starts)
    while pending:
        key = pending.pop()
        if not key.startswith(TREE_PREFIX):
            found.add(split_version(key)[1])
        elif key not in found:
            found.add(key)
            # A log can name a snapshot that a power cut took.
            with suppress(MissingObject):
                tree = load_tree(storage, key)
                pending += [*tree.files.values(), *tree.folders.values()]
    return found
