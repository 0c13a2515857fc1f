"""Finding and signalling the processes that a command started.

A command leads its own session and process group. Some programs (`timeout`, a shell with job control) move
to a new group, so on Linux the whole session is looked up, with its descendants.
Elsewhere only the group can be reached.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

PROC = Path("/proc")
_HAS_PROC = os.path.exists("/proc/self/stat")


def is_alive(leader: int) -> bool:
    """Whether any of a command's processes still runs."""
    if _HAS_PROC:
        return any(map(_is_running, _session(leader)))
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True


def members(leader: int) -> set[int]:
    """A command's processes, or none if the system has no /proc."""
    return with_descendants(list(_session(leader)), PROC) if _HAS_PROC else set()


def send(leader: int, number: signal.Signals) -> None:
    # Descendants are listed before any signal, since a dead parent no longer leads to its children.
    pids = members(leader)
    with suppress(OSError):
        os.killpg(leader, number)
    for pid in pids:
        with suppress(OSError):
            # Each process gets the signal once: many take a second SIGTERM as an order to skip clean-up.
            if os.getpgid(pid) != leader:
                os.kill(pid, number)


def _session(leader: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) == leader:
                yield pid


def with_descendants(waiting: list[int], proc: Path) -> set[int]:
    found = set()
    while waiting:
        if (pid := waiting.pop()) not in found:
            found.add(pid)
            with suppress(OSError):
                for thread in os.listdir(f"{proc}/{pid}/task"):
                    waiting += map(int, Path(f"{proc}/{pid}/task/{thread}/children").read_bytes().split())
    return found


def _is_running(pid: int) -> bool:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return False
    # Zombies do not count: in a container with no init, nobody ever collects them.
    return fields[0] != b"Z"
