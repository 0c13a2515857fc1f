"""Stores and compares snapshots as trees: one object per folder, shared until that folder changes."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress

import msgspec

from harness_server.workspace.checkpoints.storage import TREE_PREFIX, Batch, MissingObject, Storage
from harness_server.workspace.checkpoints.values import FileChange, split_version


class Tree(msgspec.Struct):
    # File versions and subfolders' tree ids, by name.
    files: dict[str, str] = {}
    folders: dict[str, str] = {}
    # Names that exist but were not saved: ignored, too large or unreadable.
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
        # A file that one side left out would look newly created, and undo would delete it.
        unknown = {*old.left_out, *new.left_out}
        for name in {*old.files, *new.files} - unknown:
            if old.files.get(name) != new.files.get(name):
                yield FileChange(os.path.join(path, name), old.files.get(name), new.files.get(name))
        for name in {*old.folders, *new.folders} - unknown:
            pending.append((os.path.join(path, name), old.folders.get(name), new.folders.get(name)))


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
                tree = load_tree(storage, key)
                pending += [*tree.files.values(), *tree.folders.values()]
    return found
