"""One queue for each notification service, so that a service that hangs delays no other."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import structlog

from harness_protocol.errors import HarnessError
from harness_server.notifications import sender
from harness_server.notifications.messages import Notification

log = structlog.get_logger()

MAX_WAITING = 1000

# Builds a notification just before it is sent. Returns None if it is no longer needed.
Compose = Callable[[], Awaitable[Notification | None]]


class SendQueues:
    def __init__(self, tasks: asyncio.TaskGroup) -> None:
        self._tasks = tasks
        self._waiting: dict[str, deque[Compose]] = {}

    def post(self, url: str, label: str, compose: Compose) -> None:
        if url not in self._waiting:
            self._waiting[url] = deque()
            self._tasks.create_task(self._drain(url, label))
        if len(self._waiting[url]) < MAX_WAITING:
            self._waiting[url].append(compose)
        else:
            log.warning("cannot notify", service=label, problem="too many notifications wait for it")

    async def _drain(self, url: str, label: str) -> None:
        while self._waiting[url]:
            compose = self._waiting[url].popleft()
            try:
                service = await sender.service_at(url)
                if note := await compose():
                    await sender.send(service, note)
                    log.info("notified", service=label)
            except (sender.Undelivered, HarnessError) as error:
                log.warning("cannot notify", service=label, problem=str(error))
            except Exception:
                # Uncaught, it would end the other queues and the notifier.
                log.exception("cannot notify", service=label)
        del self._waiting[url]
