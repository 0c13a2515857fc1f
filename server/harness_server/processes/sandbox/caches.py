"""Each root's cache folder. A record beside it, which no command sees, names the root and dates its use."""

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


def mark_used(cache: Path, root: Path) -> None:
    record = cache.with_suffix(_RECORD)
    try:
        os.utime(record)
    except FileNotFoundError:
        write_private(record, os.fsencode(root))
    cache.mkdir(0o700, exist_ok=True)


def prune_caches(home: Path, in_use: Collection[Path]) -> None:
    """Removes those of roots that are gone, as every worktree soon is, or long unused. Blocks."""
    cutoff = time.time() - UNUSED_DAYS * 86400
    for record in home.glob(f"cache/*{_RECORD}"):
        # The record goes last, so what fails now is tried again.
        with suppress(OSError):
            root = Path(os.fsdecode(record.read_bytes()))
            if root not in in_use and (record.stat().st_mtime < cutoff or not root.is_dir()):
                remove_folder(record.with_suffix(""))
                record.unlink()
