"""Runs blocking work that may take minutes, which would hold up others in the event loop's small pool."""

import asyncio
import threading
from collections.abc import Callable
from concurrent.futures import Future
from typing import TypeVar

T = TypeVar("T")


async def in_own_thread(work: Callable[[], T]) -> T:
    """Like `asyncio.to_thread`, in a new thread that does not delay the daemon's exit."""
    future: Future[T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except Exception as error:
            future.set_exception(error)

    threading.Thread(target=run, name="long work", daemon=True).start()
    return await asyncio.wrap_future(future)
