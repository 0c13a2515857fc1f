"""Waits to retry a model request, unless the user makes the request out of date first."""

import asyncio
from collections.abc import Awaitable, Callable

from harness_server.state.journal import Journal
from harness_server.state.session import SessionState


class OutdatedError(Exception):
    """The user sent a message or changed the model while a request waited, so it is built again."""


async def wait_unless(
    outdated: Callable[[SessionState], bool], journal: Journal, sleep: Callable[[], Awaitable[None]]
) -> None:
    """Sleeps, but raises `OutdatedError` as soon as the session's state is `outdated`."""
    tasks = [asyncio.ensure_future(each) for each in (sleep(), journal.until(outdated))]
    try:
        await asyncio.wait(tasks, return_when=asyncio.FIRST_COMPLETED)
    finally:
        for task in tasks:
            task.cancel()
    if outdated(journal.state):
        raise OutdatedError
