"""Runs SQLite off the event loop, with one thread that batches writes and one that reads."""

import asyncio
import queue
import sqlite3
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, contextmanager
from pathlib import Path
from typing import Any, TypeVar

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_server.store.migrations import MIGRATIONS, format_version, migrate

T = TypeVar("T")

MAX_CHECKED_BYTES = 50_000_000


class StorageError(HarnessError):
    """The database could not be read or written. What was committed before is intact."""

    kind = "storage"


class _Write(Struct):
    work: Callable[[sqlite3.Connection], Any]
    sync: bool
    done: asyncio.Future[Any]
    result: Any = None
    error: Exception | None = None


class Database:
    def __init__(self, path: Path) -> None:
        self._path = path
        self._damage: str | None = None
        self._syncs: bool | None = None
        with self._as_storage_errors():
            self._check_existing_file()
            self._writer = self._connect()
            self._writer.execute("PRAGMA journal_mode = WAL")
            migrate(self._writer)
            self._reader = self._connect()
        self._loop = asyncio.get_running_loop()
        self._writes: queue.SimpleQueue[_Write | None] = queue.SimpleQueue()
        self._writing = threading.Thread(target=self._write_groups, name="store-writer", daemon=True)
        self._writing.start()
        self._reading = ThreadPoolExecutor(1, "store-reader")

    async def write(self, work: Callable[[sqlite3.Connection], T], *, sync: bool) -> T:
        """Runs `work` in a transaction. A commit survives a crash, and with `sync` a power cut too."""
        if self._damage:
            raise self._damaged(self._damage)
        done: asyncio.Future[T] = self._loop.create_future()
        self._writes.put(_Write(work, sync, done))
        return await done

    async def execute(self, sql: str, *values: object, sync: bool = True) -> None:
        """Runs one statement in a transaction, as `write` does."""
        await self.write(lambda db: db.execute(sql, values).rowcount, sync=sync)

    async def read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        with self._as_storage_errors():
            return await self._loop.run_in_executor(self._reading, work, self._reader)

    async def query(self, sql: str, *values: object) -> list[Any]:
        return await self.read(lambda db: db.execute(sql, values).fetchall())

    def read_blocking(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Runs a read and blocks for its result, for callers that are already in a thread."""
        with self._as_storage_errors():
            return self._reading.submit(work, self._reader).result()

    async def slow_read(self, work: Callable[[sqlite3.Connection], T]) -> T:
        """Runs a slow read on its own connection, so that other reads do not wait behind it."""

        def run() -> T:
            with self._as_storage_errors(), closing(self._connect_read_only()) as connection:
                return work(connection)

        return await asyncio.to_thread(run)

    def close(self) -> None:
        self._writes.put(None)
        self._writing.join()
        self._reading.shutdown()
        self._reader.close()
        self._writer.close()

    def _connect(self) -> sqlite3.Connection:
        connection = sqlite3.connect(self._path, isolation_level=None, check_same_thread=False)
        connection.execute("PRAGMA foreign_keys = ON")
        # 512 KiB in place of 2 MB, since the system caches the same pages.
        connection.execute("PRAGMA cache_size = -512")
        return connection

    def _connect_read_only(self) -> sqlite3.Connection:
        return sqlite3.connect(f"{self._path.as_uri()}?mode=ro", uri=True)

    def _check_existing_file(self) -> None:
        if not self._path.exists():
            return
        # Open it read-only, so that a rejected file is left unchanged.
        with closing(self._connect_read_only()) as connection:
            version = format_version(connection)
            tables = connection.execute("SELECT count(*) FROM sqlite_schema").fetchone()[0]
            # Checking a larger file would slow every start. Its damage is found on a read, and stops writes.
            if self._path.stat().st_size <= MAX_CHECKED_BYTES and version <= len(MIGRATIONS):
                (verdict,) = connection.execute("PRAGMA quick_check(1)").fetchone()
                if verdict != "ok":
                    raise self._damaged(" ".join(verdict.split()))
        if tables and version < 1:
            raise self._damaged("it is some other program's database")
        if version > len(MIGRATIONS):
            raise StorageError(
                f"{self._path} was written by a newer Harness (format {version}; this one reads up to "
                f"{len(MIGRATIONS)}). Upgrade Harness. The file has not been changed."
            )

    def _write_groups(self) -> None:
        while (first := self._writes.get()) is not None:
            group = [first]
            while not self._writes.empty():
                if (write := self._writes.get()) is None:
                    self._writes.put(None)
                    break
                group.append(write)
            if not self._commit(group) and len(group) > 1:
                # One session's failure must not fail the others that shared its transaction.
                for write in group:
                    self._commit([write])
            self._loop.call_soon_threadsafe(_resolve_futures, group)

    def _commit(self, group: list[_Write]) -> bool:
        try:
            if (sync := any(write.sync for write in group)) != self._syncs:
                self._writer.execute(f"PRAGMA synchronous = {'FULL' if sync else 'NORMAL'}")
                self._syncs = sync
            self._writer.execute("BEGIN IMMEDIATE")
            with self._writer:
                for write in group:
                    write.result, write.error = write.work(self._writer), None
        except Exception as error:
            unavailable = type(error) in (sqlite3.OperationalError, sqlite3.DatabaseError)
            for write in group:
                write.error = self._storage_error(error) if unavailable else error
            return False
        return True

    @contextmanager
    def _as_storage_errors(self) -> Iterator[None]:
        try:
            yield
        except sqlite3.Error as error:
            raise self._storage_error(error) from error

    def _damaged(self, detail: str) -> StorageError:
        self._damage = detail
        return StorageError(
            f"{self._path} is damaged ({detail}). Restore it from a backup, or move it away to start afresh. "
            "Harness will not write to it."
        )

    def _storage_error(self, error: Exception) -> StorageError:
        name = getattr(error, "sqlite_errorname", "")
        if name.startswith(("SQLITE_CORRUPT", "SQLITE_NOTADB")):
            return self._damaged(str(error))
        if name.startswith(("SQLITE_FULL", "SQLITE_IOERR")):
            return StorageError(
                f"Cannot write to {self._path}: the disk is full or failing ({error}). Free some space and "
                "try again. Nothing already saved is lost."
            )
        return StorageError(f"Cannot use {self._path}: {error}. Check its permissions and what has it open.")


def _resolve_futures(group: list[_Write]) -> None:
    for write in group:
        if write.done.cancelled():
            continue
        if write.error:
            write.done.set_exception(write.error)
        else:
            write.done.set_result(write.result)
