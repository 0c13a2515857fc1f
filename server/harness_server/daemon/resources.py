"""Returns the daemon's idle threads and freed memory to the system, which would not happen by itself."""

import asyncio
import ctypes
import gc
from concurrent.futures import ThreadPoolExecutor

from harness_server.sessions.manager import SessionManager
from harness_server.workspace import file_index

# Threads mostly wait on files, so there are enough that slow tools in some sessions leave room for others.
THREADS = 64
QUIET_SECONDS = 1
TRIM_SECONDS = 5
_M_ARENA_MAX = -8
_LIBC = ctypes.CDLL(None)


def share_one_heap() -> None:
    """Stops glibc giving threads their own heaps, which it never trims. Call before any thread starts."""
    if hasattr(_LIBC, "malloc_trim"):
        _LIBC.mallopt(_M_ARENA_MAX, 1)


def new_workers() -> ThreadPoolExecutor:
    """Creates a thread pool, and makes it the running loop's default."""
    workers = ThreadPoolExecutor(THREADS, "worker")
    asyncio.get_running_loop().set_default_executor(workers)
    return workers


async def release_when_idle(sessions: SessionManager, workers: ThreadPoolExecutor) -> None:
    """Frees memory and threads after sessions are unloaded, once all are idle, as it blocks the loop."""
    released = sessions.unloaded
    while True:
        unloaded = sessions.unloaded
        await asyncio.sleep(QUIET_SECONDS)
        if file_index.forget_unused():
            await asyncio.to_thread(_trim_heap)
        if released == unloaded or sessions.unloaded != unloaded or sessions.busy:
            continue
        released = unloaded
        # Sessions have reference cycles, and an idle daemon allocates too little to trigger a collection.
        gc.collect()
        await asyncio.to_thread(_trim_heap)
        # A pool never ends an idle thread. The old one finishes what it was given.
        old, workers = workers, new_workers()
        old.shutdown(wait=False)


async def trim_while_busy(sessions: SessionManager) -> None:
    """Trims the heap periodically, so that a daemon that is never idle does not stay at its peak size."""
    while True:
        await asyncio.sleep(TRIM_SECONDS)
        if sessions.busy:
            await asyncio.to_thread(_trim_heap)


def _trim_heap() -> None:
    """Asks glibc to release freed pages. Other C libraries have no such call."""
    if trim := getattr(_LIBC, "malloc_trim", None):
        trim(0)
