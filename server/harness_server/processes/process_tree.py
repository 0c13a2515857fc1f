"""Finding and signalling the processes that a command started.

A command leads its own session and process group. Some programs (`timeout`, a shell with job control) move
to a new group, so on Linux the whole session is looked up, with its descendants: in a sandbox, whose init
adopts orphans, that is everything. Elsewhere only the group can be reached.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_HAS_PROC = os.path.exists("/proc/self/stat")
_PF_EXITING = 0x4


def is_alive(leader: int, count_dying: bool = True) -> bool:
    """Whether any of a command's processes still runs.

    `count_dying` includes those that are exiting, as a sandbox's init is for some milliseconds at its end.
    """
    if _HAS_PROC:
        return any(_is_running(pid, count_dying) for pid in _session(leader))
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True


def send(leader: int, number: signal.Signals) -> None:
    # Descendants are listed before any signal, since a dead parent no longer leads to its children.
    members = _with_descendants(list(_session(leader))) if _HAS_PROC else set()
    with suppress(OSError):
        os.killpg(leader, number)
    for pid in members:
        with suppress(OSError):
            # Each process gets the signal once: many take a second SIGTERM as an order to skip clean-up.
            if os.getpgid(pid) != leader:
                os.kill(pid, number)


def _session(leader: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            if os.getsid(pid) == leader:
                yield pid


def _with_descendants(waiting: list[int]) -> set[int]:
    found = set()
    while waiting:
        if (pid := waiting.pop()) not in found:
            found.add(pid)
            with suppress(OSError):
                for thread in os.listdir(f"/proc/{pid}/task"):
                    waiting += map(int, Path(f"/proc/{pid}/task/{thread}/children").read_bytes().split())
    return found


def _is_running(pid: int, count_dying: bool) -> bool:
    try:
        fields = Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2].split()
    except OSError:
        return False
    # Zombies do not count: in a container with no init, nobody ever collects them.
    return fields[0] != b"Z" and (count_dying or not int(fields[6]) & _PF_EXITING)
