"""Asyncio helpers for the benchmarks that keep a daemon busy for minutes."""

import asyncio
import signal


async def together(*jobs):
    """Runs coroutines like a task group, but raises the first error unwrapped."""
    tasks = [asyncio.ensure_future(job) for job in jobs]
    try:
        await asyncio.gather(*tasks)
    finally:
        for task in tasks:
            task.cancel()
        await asyncio.gather(*tasks, return_exceptions=True)


async def stoppable(work):
    """Runs a job so that SIGTERM, like Ctrl-C, lets it stop its daemon first."""
    for number in (signal.SIGTERM, signal.SIGHUP):
        asyncio.get_running_loop().add_signal_handler(number, asyncio.current_task().cancel)
    await work
