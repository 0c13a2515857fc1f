"""Tests whether this machine lets a sandboxed command's writes be traced."""

import os
import re
import select
from collections.abc import Iterator
from contextlib import contextmanager

from harness_server.processes.tracing.listener import Listener
from harness_server.processes.tracing.paths import PathResolver
from harness_server.processes.tracing.syscalls import MACHINES

# A command with one write.
COMMAND = ": >/dev/null"
_MILLISECONDS = 10_000


def require_support() -> None:
    """Raises `OSError` on a kernel or processor that cannot trace."""
    system = os.uname()
    if system.machine not in MACHINES:
        raise OSError(f"tracing supports {' and '.join(MACHINES)}, and this is {system.machine}")
    # Only since then does a listener learn that its command has ended.
    if tuple(map(int, re.findall(r"\d+", system.release)[:2])) < (5, 9):
        raise OSError("tracing needs Linux 5.9")


@contextmanager
def serve(descriptor: int) -> Iterator[None]:
    """Serves `COMMAND`'s listener up to its write. Raises `OSError`."""
    listener, poller, paths = Listener(descriptor, ""), select.poll(), list[str]()
    poller.register(descriptor, select.POLLIN)
    while paths != [os.devnull]:
        if not any(events & select.POLLIN for _, events in poller.poll(_MILLISECONDS)):
            raise OSError("a trial command's write was not reported")
        if call := listener.receive():
            paths = PathResolver(()).paths(call, has_mounted=False)
            listener.answer(call)
    yield
