"""How much memory and how many processes the machine, or the daemon's container, has. Does blocking I/O."""

import os
import re
import resource
import sys
from collections.abc import Iterator
from contextlib import suppress
from functools import cache
from pathlib import Path

from msgspec import Struct

CAN_MEASURE = os.path.exists("/proc/self/status")

_PROC = Path("/proc")
_CGROUPS = Path("/sys/fs/cgroup")
# The files with a cgroup's limit and usage, and the prefix of its counters in memory.stat, for v2 and v1.
_MEMORY_FILES = (
    ("memory.max", "memory.current", ""),
    ("memory.limit_in_bytes", "memory.usage_in_bytes", "total_"),
)
_OOM_SCORE = b"500"


class Memory(Struct, frozen=True):
    """The machine's memory at one moment, in bytes."""

    # What programs can still get, swap included.
    available: int
    # Files in memory-backed mounts, and shared memory.
    shared: int


def counters(path: Path | str, *names: str) -> list[int]:
    """Reads named numbers from a file such as /proc/meminfo. Sizes are in bytes, and a missing one is 0."""
    with open(path, "rb", buffering=0) as file:
        text = b"\n" + file.readall()
    found = (re.search(rb"\n%b:?\s+(\d+)( kB)?" % name.encode(), text) for name in names)
    return [int(each[1]) << (10 if each[2] else 0) if each else 0 for each in found]


def memory() -> Memory:
    available, swap, shared = counters(_PROC / "meminfo", "MemAvailable", "SwapFree", "Shmem")
    for folder, limit, usage, prefix in _memory_cgroups():
        with suppress(OSError):
            cached = counters(folder / "memory.stat", f"{prefix}active_file", f"{prefix}inactive_file")
            available = min(available, limit - int((folder / usage).read_bytes()) + sum(cached))
    return Memory(available + swap, shared)


def shared_memory() -> int:
    with suppress(OSError):
        return counters("/proc/meminfo", "Shmem")[0]
    return 0


@cache
def total_memory() -> int:
    return min([_physical_memory(), *(limit for _, limit, _, _ in _memory_cgroups())])


@cache
def max_tasks() -> int:
    """The number of processes and threads at which the daemon could start no more of its own."""
    files = [_PROC / "sys/kernel/pid_max", _PROC / "sys/kernel/threads-max"]
    files += (folder / "pids.max" for folder in _cgroups("pids"))
    limits = [*map(_number, files), resource.getrlimit(resource.RLIMIT_NPROC)[0]]
    return min((each for each in limits if each > 0), default=sys.maxsize)


def spare_daemon(pid: int) -> None:
    """Has the kernel act on a process and its descendants before the daemon, should they outrun sampling."""
    if sys.platform != "linux":
        return
    with suppress(OSError):
        (_PROC / f"{pid}/oom_score_adj").write_bytes(_OOM_SCORE)
    with suppress(OSError):
        hard = resource.getrlimit(resource.RLIMIT_NPROC)[1]
        resource.prlimit(pid, resource.RLIMIT_NPROC, (max_tasks() * 3 // 4, hard))


def _physical_memory() -> int:
    return os.sysconf("SC_PHYS_PAGES") * os.sysconf("SC_PAGE_SIZE")


@cache
def _memory_cgroups() -> list[tuple[Path, int, str, str]]:
    """The daemon's cgroups that allow less than the machine has, each with its limit."""
    return [
        (folder, limit, usage, prefix)
        for folder in _cgroups("memory")
        for name, usage, prefix in _MEMORY_FILES
        if 0 < (limit := _number(folder / name)) < _physical_memory()
    ]


def _cgroups(controller: str) -> Iterator[Path]:
    """Yields the folders of the daemon's cgroup and its ancestors. In a container only the top may exist."""
    with suppress(OSError):
        for line in (_PROC / "self/cgroup").read_text("utf-8", "replace").splitlines():
            _, controllers, name = line.split(":", 2)
            if controllers in ("", controller):
                own = Path(name.lstrip("/"))
                yield from (_CGROUPS / controllers / each for each in (own, *own.parents))


def _number(path: Path) -> int:
    try:
        return int(path.read_bytes())
    except (OSError, ValueError):
        return 0
