"""Finding and signalling the processes that a command started.

A command leads its own session and process group. Some programs (`timeout`, a shell with job control) move
to a new group, so on Linux the whole session is looked up. Elsewhere only the group can be reached.
"""

import os
import signal
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

_HAS_PROC = os.path.exists("/proc/self/stat")


def is_alive(leader: int) -> bool:
    if _HAS_PROC:
        return any(_members(leader))
    try:
        os.killpg(leader, 0)
    except OSError:
        return False
    return True


def send(leader: int, number: signal.Signals) -> None:
    with suppress(OSError):
        os.killpg(leader, number)
    for pid in _members(leader) if _HAS_PROC else ():
        with suppress(OSError):
            # Once each: many programs take a second SIGTERM as an order to skip their clean-up.
            if os.getpgid(pid) != leader:
                os.kill(pid, number)


def _members(leader: int) -> Iterator[int]:
    for pid in map(int, filter(str.isdigit, os.listdir("/proc"))):
        with suppress(OSError):
            # Zombies do not count: in a container with no init, nobody ever collects them.
            if os.getsid(pid) == leader and _state(pid) != b"Z":
                yield pid


def _state(pid: int) -> bytes:
    return Path(f"/proc/{pid}/stat").read_bytes().rpartition(b") ")[2][:1]
