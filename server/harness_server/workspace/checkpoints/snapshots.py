"""Takes a project snapshot, reading only the files that have changed according to the stat cache."""

import os
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path

import msgspec

from harness_server.common.safe_files import real_folder
from harness_server.workspace.checkpoints.disk import read_entry
from harness_server.workspace.checkpoints.scan import RACY, Folder, TreeScan
from harness_server.workspace.checkpoints.storage import Batch, Storage
from harness_server.workspace.checkpoints.trees import Tree, load_tree, save_tree
from harness_server.workspace.checkpoints.values import Limits, make_version

_ROW = msgspec.msgpack.Decoder(Folder)


def take(storage: Storage, root: str, state: str, limits: Limits, misnamed: Callable[[str], object]) -> str:
    """Saves a snapshot of `root` and returns its id. The caller must hold the root's lock.

    Raises `TooLarge` before anything is saved.
    """
    cache = {path: _ROW.decode(row) for path, row in storage.load_cache(root).items()}
    batch = Batch(storage)
    try:
        found = TreeScan(cache, state, limits).run(root)
    except FileNotFoundError:
        # A command deleted the root itself. An empty snapshot lets undo bring it back.
        found = {}
    changed = {}
    for path, folder in reversed(found.items()):
        for name in folder.listing.ignored:
            if "\ufffd" in name and not os.path.lexists(shown := os.path.join(path, name)):
                misnamed(shown)
        inner = {name: found.get(os.path.join(path, name)) for name in folder.folders}
        folder.folders = {name: child.tree for name, child in inner.items() if child}
        old = cache.get(path)
        folder.tree = old.tree if old else ""
        if folder != old or RACY in folder.files.values():
            files = _versions(storage, batch, path, folder.files, old, limits.file_bytes)
            left_out = {*folder.listing.shown, *folder.listing.ignored} - {*files, *folder.folders}
            folder.tree = save_tree(batch, Tree(files, folder.folders, sorted(left_out)))
            changed[path] = msgspec.msgpack.encode(folder)
    snapshot = found[root].tree if found else save_tree(batch, Tree())
    # Objects go first, so that after a crash the cache points to nothing that is missing.
    batch.flush()
    storage.save_cache(root, snapshot, changed, cache.keys() - found.keys())
    return snapshot


def _versions(
    storage: Storage, batch: Batch, path: str, stamps: dict[str, int], old: Folder | None, limit: int
) -> dict[str, str]:
    """Saves a folder's changed files and returns all its versions. Unreadable ones are retried later."""
    versions = {}
    if old:
        for name, version in load_tree(storage, old.tree).files.items():
            if stamps.get(name) == old.files[name] != RACY:
                versions[name] = version
    with suppress(OSError), real_folder(Path(path)) as folder:
        for name in stamps.keys() - versions.keys():
            with suppress(OSError):
                if entry := read_entry(folder, name, limit):
                    versions[name] = make_version(entry[0], batch.add(entry[1]))
    stamps.update(dict.fromkeys(stamps.keys() - versions.keys(), RACY))
    return versions
