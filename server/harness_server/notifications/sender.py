"""Sends notifications through apprise, which blocks, and whose URLs contain secrets."""

import asyncio
import logging
import re
import threading
from collections.abc import Callable
from typing import TYPE_CHECKING, TypeVar

from harness_server.common.threads import in_own_thread
from harness_server.notifications.messages import Notification
from harness_server.settings.schema import Settings

if TYPE_CHECKING:
    from apprise import Apprise

Result = TypeVar("Result")

# The sockets' timeouts are for each read, so a server that trickles would never meet them.
TIMEOUT_SECONDS = 30
NOT_UNDERSTOOD = "apprise does not understand it, or lacks a package that it needs"

# apprise finds its plugins on first use, and a second thread must not see half of them.
_loading = threading.Lock()


class Undelivered(Exception):
    """A notification could not be sent. The message is safe to log."""


async def problems(settings: Settings) -> list[str]:
    """Lists the notification URLs that apprise cannot use. Sends nothing."""
    found = []
    for position, url in enumerate(settings.notifications.urls, 1):
        try:
            await service_at(url)
        except Undelivered as error:
            found.append(f"{label(position, url)}: {error}. Fix or remove it.")
    return found


def label(position: int, url: str) -> str:
    """Names a URL for logs by its position and scheme. The rest may be secret, even the host."""
    scheme = re.match(r"[A-Za-z0-9]{2,16}://", url)
    return f"URL {position} of `notifications.urls`" + (f" ({scheme[0]}...)" if scheme else "")


async def service_at(url: str) -> "Apprise":
    def load() -> "Apprise":
        # These libraries' warnings quote URLs and replies.
        for name in ("apprise", "urllib3"):
            logging.getLogger(name).propagate = False
        with _loading:
            import apprise

            # With either of these on, it sends from a pool that the interpreter waits for at exit.
            service = apprise.Apprise(asset=apprise.AppriseAsset(async_mode=False, service_timeout=0))
            if not service.add(url):
                raise Undelivered(NOT_UNDERSTOOD)
        return service

    return await _attempt(load)


async def send(service: "Apprise", note: Notification) -> None:
    if not await _attempt(lambda: service.notify(note.body, note.title, body_format="text")):
        raise Undelivered("the service refused it or could not be reached")


async def _attempt(work: Callable[[], Result]) -> Result:
    """Runs `work` outside the loop's pool, which turns need and shutdown waits for."""
    try:
        return await asyncio.wait_for(in_own_thread(work), TIMEOUT_SECONDS)
    except TimeoutError:
        raise Undelivered(f"no answer in {TIMEOUT_SECONDS} s") from None
    except Undelivered:
        raise
    except Exception as error:
        # Only its type, since its text may quote the URL.
        raise Undelivered(f"apprise raised {type(error).__name__}") from None
