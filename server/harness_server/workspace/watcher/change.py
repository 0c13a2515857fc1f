"""The watcher's `Change` type, and the `stat` helpers that detect and date a change."""

import os
import stat
import sys
import time
from pathlib import Path

from msgspec import Struct

# Linux dates files by CLOCK_REALTIME_COARSE, which Python does not name. It trails by up to 10 ms.
_FILE_CLOCK = 5 if sys.platform == "linux" else time.CLOCK_REALTIME
_SECOND = 1_000_000_000


class Change(Struct, frozen=True):
    """A report that a file or folder was created, written, renamed or deleted. It may come twice."""

    path: Path
    # The path's ctime or, if it is gone, its nearest parent's. It can trail `time.time()` by 10 ms.
    time: float
    created: bool = False
    is_folder: bool = False


def file_clock() -> int:
    """Returns the current time in nanoseconds, by the coarse clock that file timestamps use."""
    return time.clock_gettime_ns(_FILE_CLOCK)


def changed_since(ctime: int, moment: int) -> bool:
    # Some file systems round down to one or two seconds.
    return ctime + (0 if ctime % _SECOND else 2 * _SECOND) >= moment


def status_of(path: str, follow: bool = False) -> os.stat_result | None:
    try:
        return os.stat(path, follow_symlinks=follow)
    except (OSError, ValueError):
        return None


def stamp_of(status: os.stat_result | None) -> int:
    """Returns a fingerprint of a `stat` result. A directory's stays the same as its entries change."""
    if status is None:
        return 0
    if stat.S_ISDIR(status.st_mode):
        return status.st_ino
    return hash((status.st_ino, status.st_ctime_ns, status.st_mtime_ns, status.st_size))


def nearest_ctime(path: str) -> int:
    while (status := status_of(path)) is None:
        if path == (path := os.path.dirname(path)):
            return file_clock()
    return status.st_ctime_ns
