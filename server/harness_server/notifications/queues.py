"""A queue for each service, so that one that hangs holds up only itself."""

import asyncio
from collections import deque
from collections.abc import Awaitable, Callable

import structlog

from harness_protocol.errors import HarnessError
from harness_server.notifications import sender
from harness_server.notifications.messages import Notification

log = structlog.get_logger()

MAX_WAITING = 1000

# Called at the last moment. It gives None if there is no longer anything to say.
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
                # Left to rise, it would end the other lanes and the notifier.
                log.exception("cannot notify", service=label)
        del self._waiting[url]
