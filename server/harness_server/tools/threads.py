"""Runs a tool's blocking work in a thread, off the event loop."""

import asyncio
import threading
import time
from collections.abc import Callable
from typing import TypeVar

T = TypeVar("T")


class Deadline:
    """Signals work in a thread to stop, because its call was cancelled or has timed out."""

    def __init__(self, seconds: float) -> None:
        self.cancelled = threading.Event()
        self._deadline = time.monotonic() + seconds

    @property
    def expired(self) -> bool:
        return self.cancelled.is_set() or time.monotonic() > self._deadline


async def run_cancellable(work: Callable[[Deadline], T], seconds: float) -> T:
    """Runs read-only work in a thread. Cancelling returns at once, and expires the work's deadline."""
    deadline = Deadline(seconds)
    try:
        return await asyncio.to_thread(work, deadline)
    finally:
        deadline.cancelled.set()


async def run_shielded(work: Callable[[], T]) -> T:
    """Runs a write in a thread. Cancelling waits for it, so that no file changes after its call has ended."""
    future = asyncio.get_running_loop().run_in_executor(None, work)
    try:
        return await asyncio.shield(future)
    except asyncio.CancelledError:
        await asyncio.gather(future, return_exceptions=True)
        raise
