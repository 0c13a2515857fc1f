"""The checkpoint database: content-addressed objects, and each project root's latest snapshot.

All roots share the objects, so a second worktree of a project costs little. Writes are short transactions,
with hashing and compression outside them, so that a large snapshot does not hold up an edit elsewhere.
"""

import errno
import io
import os
import sqlite3
import stat
import threading
import time
import weakref
import zlib
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from harness_server.workspace.checkpoints.object_files import content_id, copy_into, file_id, require_room
from harness_server.workspace.checkpoints.values import (
    RAISE_BUDGET,
    CheckpointError,
    folder_version,
    make_version,
)

TREE_PREFIX = "tree-"
_BATCH_OBJECTS = 500
_BATCH_BYTES = 2_000_000
# Freeing space needs room in the write-ahead log, so it goes in steps that a nearly full disk can take.
_BATCH_DELETIONS = 250
_BATCH_PAGES = 250
_SMALL_BYTES = 8192
# A larger content is kept as a file, which takes no memory and can be a reflink.
LARGE_BYTES = 1_000_000
_FREE_PAGES = "PRAGMA freelist_count"
_SETUP = """
PRAGMA auto_vacuum = INCREMENTAL;
PRAGMA journal_mode = WAL;
PRAGMA synchronous = NORMAL;
PRAGMA secure_delete = FAST;
PRAGMA journal_size_limit = 8000000;
CREATE TABLE IF NOT EXISTS evicted (id TEXT PRIMARY KEY) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS objects (id TEXT PRIMARY KEY, used REAL NOT NULL, data BLOB NOT NULL);
CREATE INDEX IF NOT EXISTS objects_by_age ON objects (used, id);
CREATE TABLE IF NOT EXISTS roots (root TEXT PRIMARY KEY, used REAL NOT NULL, snapshot TEXT NOT NULL);
DROP TABLE IF EXISTS folders;
"""


class MissingObject(CheckpointError):
    """One saved object is missing or damaged, though the checkpoint database itself works."""


def _empty_log(db: sqlite3.Connection) -> None:
    with suppress(sqlite3.Error):
        db.executescript("PRAGMA wal_checkpoint(TRUNCATE)")


def _pack(data: bytes) -> bytes:
    # Compressing small files would be a third of a first snapshot's time. Level 0 still adds a checksum.
    return zlib.compress(data, 1 if len(data) > _SMALL_BYTES else 0)


class Storage:
    def __init__(self, path: Path) -> None:
        self.path = path
        # See `object_files.py`.
        self.objects = path.with_name("objects")
        self._lock = threading.Lock()
        self._db: sqlite3.Connection | None = None

    def get(self, key: str) -> bytes:
        with self.open(key) as content:
            return content.read()

    def open(self, key: str) -> BinaryIO:
        """Opens a content, having checked that it is whole."""
        with self.transaction() as db:
            row = db.execute("SELECT data FROM objects WHERE id = ?", (key,)).fetchone()
        with suppress(zlib.error):
            if row:
                return io.BytesIO(zlib.decompress(row[0]))
        if file := self._open_file(key):
            return file
        if row or (self.objects / key).exists():
            raise MissingObject("the saved copy is damaged")
        raise MissingObject(self.why_missing(key))

    def release_cache(self) -> None:
        """Frees SQLite's cached pages, which a pass over the whole store fills."""
        with self.transaction() as db:
            db.execute("PRAGMA shrink_memory")

    def why_missing(self, key: str) -> str:
        with self.transaction() as db:
            evicted = db.execute("SELECT 1 FROM evicted WHERE id = ?", (key,)).fetchone()
        if evicted:
            return f"the saved copy was let go to stay within the budget. {RAISE_BUDGET}"
        return "the saved copy is no longer kept"

    def has(self, key: str) -> bool:
        """Whether a content is stored. Only `open` and `get` find out whether it is damaged."""
        with self.transaction() as db:
            row = db.execute("SELECT 1 FROM objects WHERE id = ?", (key,)).fetchone()
        return bool(row) or (self.objects / key).exists()

    def put_entry(self, folder: int, name: str, limit: int) -> str:
        """Stores a file, link or folder of an open folder, and returns its version. May raise `OSError`."""
        mode = (status := os.lstat(name, dir_fd=folder)).st_mode
        if status.st_size > limit:
            raise OSError(
                errno.EDQUOT, f"it is larger than the budget of {limit / 1e6:,.0f} MB. {RAISE_BUDGET}"
            )
        if stat.S_ISDIR(mode):
            return folder_version(mode)
        if stat.S_ISLNK(mode):
            target = os.readlink(os.fsencode(name), dir_fd=folder)
            self.put({(key := content_id(target)): target})
            return make_version(stat.S_IFLNK, key)
        if stat.S_ISREG(mode):
            descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
            try:
                if stat.S_ISREG(mode := os.fstat(descriptor).st_mode):
                    return make_version(stat.S_IFREG | mode & 0o777, self.put_file(descriptor))
            finally:
                os.close(descriptor)
        raise OSError(errno.EINVAL, "it is not a regular file")

    def put_file(self, descriptor: int) -> str:
        """Stores the content of an open file of any size, and returns its id. May raise `OSError`."""
        if os.fstat(descriptor).st_size <= LARGE_BYTES:
            with open(descriptor, "rb", closefd=False) as file:
                file.seek(0)
                data = file.read(LARGE_BYTES + 1)
            if len(data) <= LARGE_BYTES:
                self.put({(key := content_id(data)): data})
                return key
        with suppress(FileNotFoundError):
            # Renewing the time first protects the file from garbage collection.
            os.utime(self.objects / (key := file_id(descriptor)))
            if stored := self._open_file(key):
                stored.close()
                return key
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        self.objects.mkdir(0o700, exist_ok=True)
        return copy_into(str(self.objects), descriptor)

    def put(self, objects: Mapping[str, bytes]) -> list[str]:
        """Stores objects by id, and returns the new ones. The others are renewed, to outlast a collection."""
        now = time.time()
        with self.transaction() as db:
            touch = "UPDATE objects SET used = ? WHERE id = ?"
            new = [key for key in objects if not db.execute(touch, (now, key)).rowcount]
        if rows := [(key, now, _pack(objects[key])) for key in new]:
            with self.transaction() as db:
                self._require_room(db, sum(len(data) for *_, data in rows))
                db.executemany("INSERT OR IGNORE INTO objects VALUES (?, ?, ?)", rows)
        return new

    def latest_snapshot(self, root: str) -> str | None:
        """Returns a root's latest snapshot, and marks the root as in use so that its objects stay."""
        now = time.time()
        with self.transaction() as db:
            row = db.execute("SELECT snapshot, used FROM roots WHERE root = ?", (root,)).fetchone()
            if row and now - row[1] > 1:
                db.execute("UPDATE roots SET used = ? WHERE root = ?", (now, root))
        return row[0] if row else None

    def set_latest_snapshot(self, root: str, snapshot: str) -> None:
        with self.transaction() as db:
            db.execute("REPLACE INTO roots VALUES (?, ?, ?)", (root, time.time(), snapshot))

    def drop_caches(self, keep: set[str], cutoff: float) -> list[str]:
        """Deletes stat caches unused since `cutoff`, except for `keep`. Returns the rest's snapshot ids."""
        with self.transaction() as db:
            for (root,) in db.execute("SELECT root FROM roots WHERE used < ?", (cutoff,)).fetchall():
                if root not in keep:
                    db.execute("DELETE FROM roots WHERE root = ?", (root,))
            return [snapshot for (snapshot,) in db.execute("SELECT snapshot FROM roots")]

    def trees_since(self, cutoff: float) -> list[str]:
        with self.transaction() as db:
            query = "SELECT id FROM objects WHERE used >= ? AND id LIKE ?"
            return [key for (key,) in db.execute(query, (cutoff, f"{TREE_PREFIX}%"))]

    def latest_snapshots(self) -> dict[str, str]:
        """Returns each root's latest snapshot, the longest unused first."""
        with self.transaction() as db:
            return dict(db.execute("SELECT root, snapshot FROM roots ORDER BY used"))

    def drop_snapshot(self, root: str, cutoff: float) -> None:
        with self.transaction() as db:
            db.execute("DELETE FROM roots WHERE root = ? AND used < ?", (root, cutoff))

    def delete_rows(self, rows: Sequence[tuple[str, float]]) -> None:
        """Deletes each object from the database if it was last written before the time given with it."""
        for start in range(0, len(rows), _BATCH_DELETIONS):
            with self.transaction() as db:
                batch = rows[start : start + _BATCH_DELETIONS]
                db.executemany("DELETE FROM objects WHERE id = ? AND used < ?", batch)
            self.compact()

    def compact(self) -> None:
        """Gives the database's free pages and its write-ahead log back to the file system, if it can."""
        with suppress(CheckpointError):
            while True:
                with self.transaction() as db:
                    _empty_log(db)
                    free = db.execute(_FREE_PAGES).fetchone()
                    db.executescript(f"PRAGMA incremental_vacuum({_BATCH_PAGES})")
                    if db.execute(_FREE_PAGES).fetchone() == free:
                        return

    def _require_room(self, db: sqlite3.Connection, size: int) -> None:
        # Rows are written twice: to the write-ahead log, and later from there to the database.
        try:
            require_room(str(self.path.parent), 2 * size + os.path.getsize(f"{self.path}-wal"))
        except OSError:
            _empty_log(db)
            require_room(str(self.path.parent), 2 * size)

    def _open_file(self, key: str) -> BinaryIO | None:
        """Opens an object file, unless it is missing or altered, as a hard link to a removed file can be."""
        with ExitStack() as stack, suppress(FileNotFoundError):
            file = stack.enter_context(open(self.objects / key, "rb"))
            if file_id(file.fileno()) == key:
                stack.pop_all()
                return file
        return None

    @contextmanager
    def transaction(self) -> Iterator[sqlite3.Connection]:
        try:
            with self._lock:
                self._db = self._db or self._connect()
                try:
                    with self._db:
                        yield self._db
                except sqlite3.OperationalError:
                    # A write that met a full disk has left its pages in the log.
                    _empty_log(self._db)
                    raise
        except (sqlite3.OperationalError, OSError) as error:
            raise CheckpointError(f"the checkpoints in {self.path.parent} cannot be used: {error}") from error
        except sqlite3.Error as error:
            raise CheckpointError(
                f"the checkpoints are damaged ({error}). To start afresh, stop the daemon and delete "
                f"{self.path.parent}"
            ) from error

    def _connect(self) -> sqlite3.Connection:
        self.path.parent.mkdir(0o700, parents=True, exist_ok=True)
        db = sqlite3.connect(self.path, check_same_thread=False)
        try:
            db.executescript(_SETUP)
        except sqlite3.Error:
            db.close()
            raise
        # The connection is not closed at exit, when a thread may still be using it.
        weakref.finalize(self, db.close).atexit = False
        return db


class Batch:
    """Buffers objects to store them together: a transaction each would dominate a first snapshot."""

    def __init__(self, storage: Storage) -> None:
        self._storage = storage
        self._waiting: dict[str, bytes] = {}
        self._size = 0
        # The objects that only this batch needs, unless they are saved again after the time given.
        self._added: list[tuple[str, float]] = []

    def add(self, data: bytes, prefix: str = "") -> str:
        key = prefix + content_id(data)
        self._waiting[key] = data
        self._size += len(data)
        if self._size > _BATCH_BYTES or len(self._waiting) >= _BATCH_OBJECTS:
            self.flush()
        return key

    def flush(self) -> None:
        """Stores what is waiting. If that fails, it takes back all that the batch has stored."""
        try:
            new = self._storage.put(self._waiting)
        except CheckpointError:
            with suppress(CheckpointError):
                self._storage.delete_rows(self._added)
            raise
        now = time.time()
        self._added += [(key, now) for key in new]
        self._waiting, self._size = {}, 0
