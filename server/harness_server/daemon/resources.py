"""The daemon's threads and heap, which grow with the work and would not shrink by themselves."""

import asyncio
import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor
from functools import cache

from harness_server.sessions.manager import SessionManager

# Threads mostly wait on files, so there are enough that slow tools in some sessions leave room for others.
THREADS = 64
QUIET_SECONDS = 1
TRIM_SECONDS = 5
_M_ARENA_MAX = -8


def share_one_heap() -> None:
    """Before any thread starts. glibc would give threads heaps of their own, whose ends it does not trim."""
    if hasattr(library := _c_library(), "malloc_trim"):
        library.mallopt(_M_ARENA_MAX, 1)


def new_workers() -> ThreadPoolExecutor:
    """Makes them the running loop's own."""
    workers = ThreadPoolExecutor(THREADS, "worker")
    asyncio.get_running_loop().set_default_executor(workers)
    return workers


async def release_when_idle(sessions: SessionManager, workers: ThreadPoolExecutor) -> None:
    """Once sessions have been let go, and only while no other is at work, since it holds up the loop."""
    given_back = sessions.unloaded
    while True:
        unloaded = sessions.unloaded
        await asyncio.sleep(QUIET_SECONDS)
        if given_back == unloaded or sessions.unloaded != unloaded or sessions.busy:
            continue
        given_back = unloaded
        # A session's parts refer to each other, and a daemon at rest allocates too little to start this.
        gc.collect()
        await asyncio.to_thread(_trim_heap)
        # A pool never ends an idle thread. The old one finishes what it was given.
        old, workers = workers, new_workers()
        old.shutdown(wait=False)


async def trim_while_busy(sessions: SessionManager) -> None:
    """Or a daemon that is never idle would stay as large as its largest reply had made it."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        if sessions.busy:
            await asyncio.to_thread(_trim_heap)


def _trim_heap() -> None:
    """glibc keeps freed pages until it is asked. Other C libraries have no such call."""
    if trim := getattr(_c_library(), "malloc_trim", None):
        trim(0)


@cache
def _c_library() -> ctypes.CDLL:
    return ctypes.CDLL(None)
