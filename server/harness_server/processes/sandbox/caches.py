"""Manages the folder that sandboxed commands use for tool caches, one for each project root.

A record beside it, which no command sees, holds the root's path and the time of last use.
"""

import hashlib
import os
import time
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path

from harness_server.common.removal import remove_folder
from harness_server.common.safe_files import write_private

UNUSED_DAYS = 30
_RECORD = ".root"


def folder_for(home: Path, root: Path) -> Path:
    return Path(os.path.realpath(home / "cache"), hashlib.sha256(os.fsencode(root)).hexdigest()[:16])


def layers_of(cache: Path) -> Path:
    """Returns the folder that holds what the root's commands have written over the user's caches."""
    return cache.with_suffix(".layers")


def mark_used(cache: Path, root: Path) -> None:
    record = cache.with_suffix(_RECORD)
    try:
        os.utime(record)
    except FileNotFoundError:
        write_private(record, os.fsencode(root))
    cache.mkdir(0o700, exist_ok=True)


def prune_caches(home: Path, in_use: Collection[Path]) -> None:
    """Deletes the cache folders of project roots that are gone or long unused. Does blocking I/O."""
    cutoff = time.time() - UNUSED_DAYS * 86400
    for record in home.glob(f"cache/*{_RECORD}"):
        # The record is deleted last, so that a failed removal is retried next time.
        with suppress(OSError):
            root = Path(os.fsdecode(record.read_bytes()))
            if root not in in_use and (record.stat().st_mtime < cutoff or not root.is_dir()):
                remove_folder(record.with_suffix(""))
                remove_folder(layers_of(record))
                record.unlink()
