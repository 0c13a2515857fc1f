"""Measures the disk space that saved contents take, and deletes them. `garbage.py` decides which."""

import time
from collections import Counter
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct

from harness_server.workspace.checkpoints import object_files
from harness_server.workspace.checkpoints.storage import Storage
from harness_server.workspace.checkpoints.values import CheckpointError

_BLOCK_BYTES = 512
# What a row takes besides its data, with its two index entries.
_ROW_BYTES = 160
_DRAFT_SECONDS = 600


class Stored(Struct, frozen=True, gc=False):
    """The bytes that deleting an object would free, and when it was last saved."""

    size: int
    used: float


def used_bytes(storage: Storage) -> int:
    """Returns the disk space that the store takes. A hard link to a file in a project takes none."""
    links: Counter[tuple[int, int]] = Counter()
    total = 0
    for _, status in object_files.statuses(str(storage.path.parent)):
        if status.st_nlink > 1:
            links[status.st_dev, status.st_ino] += 1
        if status.st_nlink == 1 or links[status.st_dev, status.st_ino] == status.st_nlink:
            total += status.st_blocks * _BLOCK_BYTES
    return total


def inventory(storage: Storage) -> dict[str, Stored]:
    found: dict[str, Stored] = {}
    query, last = (
        "SELECT rowid, id, length(data), used FROM objects WHERE rowid > ? ORDER BY rowid LIMIT 5000",
        0,
    )
    while True:
        # Reading a page at a time lets saves go on meanwhile.
        with storage.transaction() as db:
            if not (rows := db.execute(query, (last,)).fetchall()):
                break
        found |= {key: Stored(size + _ROW_BYTES, used) for _, key, size, used in rows}
        last = rows[-1][0]
    for key, status in object_files.statuses(str(storage.objects)):
        row = found.get(key, Stored(0, 0))
        size = status.st_blocks * _BLOCK_BYTES if status.st_nlink == 1 else 0
        found[key] = Stored(row.size + size, max(row.used, object_files.last_used(status)))
    return found


def sweep(storage: Storage, keep: set[str], cutoff: float) -> None:
    """Deletes the objects and drafts not in `keep` and not written since `cutoff`."""
    for name, status in list(object_files.statuses(str(storage.objects))):
        # A draft is quiet while it is hashed.
        is_fresh_draft = name.startswith(".") and time.time() - status.st_mtime < _DRAFT_SECONDS
        if name not in keep and not is_fresh_draft:
            object_files.delete_unless_used(str(storage.objects), name, cutoff)
    with storage.transaction() as db:
        old = db.execute("SELECT id FROM objects WHERE used < ?", (cutoff,))
        dead = [(key, cutoff) for (key,) in old if key not in keep]
    storage.delete_rows(dead)


def evict(storage: Storage, keys: Sequence[str], cutoff: float) -> set[str]:
    """Deletes contents that are still wanted, unless written since `cutoff`. Returns those that went."""
    gone = [key for key in keys if object_files.delete_unless_used(str(storage.objects), key, cutoff)]
    storage.delete_rows([(key, cutoff) for key in gone])
    gone = [key for key in gone if not storage.has(key)]
    with suppress(CheckpointError), storage.transaction() as db:
        db.executemany("INSERT OR IGNORE INTO evicted VALUES (?)", [(key,) for key in gone])
    return set(gone)


def forget_evictions(storage: Storage, keep: set[str]) -> None:
    with storage.transaction() as db:
        rows = [row for row in db.execute("SELECT id FROM evicted") if row[0] not in keep]
        db.executemany("DELETE FROM evicted WHERE id = ?", rows)
