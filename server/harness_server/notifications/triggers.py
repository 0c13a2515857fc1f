"""Decides when a notification is due."""

import asyncio
from collections.abc import Callable
from contextlib import suppress
from datetime import UTC, datetime
from functools import partial

import msgspec
import structlog

from harness_protocol.errors import HarnessError, NotFound
from harness_protocol.events import ApprovalRequested
from harness_protocol.notifications import SessionChanged
from harness_server.notifications import messages
from harness_server.notifications.queues import SendQueues
from harness_server.notifications.sender import label
from harness_server.notifications.sent import SentLog
from harness_server.sessions.broadcast import ApprovalWatch
from harness_server.sessions.services import Services

log = structlog.get_logger()

# How soon an edit of the settings reaches an approval that already waits.
RECHECK_SECONDS = 5.0


async def run(services: Services, base_url: Callable[[], str | None]) -> None:
    """Sends notifications until cancelled. `base_url` returns the web app's address, if there is one."""
    async with asyncio.TaskGroup() as tasks:
        notifier = _Notifier(services, base_url, SendQueues(tasks))
        approvals = ApprovalWatch(notifier, None, buffered=None)
        services.broadcaster.list_watchers.add(notifier)
        services.broadcaster.approval_watches.add(approvals)
        try:
            await notifier.watch()
        finally:
            services.broadcaster.list_watchers.discard(notifier)
            services.broadcaster.approval_watches.discard(approvals)


class _Notifier:
    """Listens to changes of sessions and approvals, without subscribing to any session."""

    def __init__(self, services: Services, base_url: Callable[[], str | None], queues: SendQueues) -> None:
        self._services = services
        self._base_url = base_url
        self._queues = queues
        self._sent = SentLog(services.home.state / "notified.json")
        self._approvals_changed = asyncio.Event()
        self._running: set[str] = set()
        # The pairs of approval id and URL that have been queued.
        self._posted: set[tuple[str, str]] = set()

    def notify(self, method: str, params: bytes) -> None:
        if method == "session/changed":
            self._session_changed(msgspec.json.decode(params, type=SessionChanged))
        else:
            self._approvals_changed.set()

    async def watch(self) -> None:
        with suppress(HarnessError):
            # Turns that the last daemon left running started before this listener existed.
            self._running.update([info.session_id for info in await self._services.store.busy_sessions()])
        while True:
            self._approvals_changed.clear()
            try:
                delay = await self._post_due_approvals()
            except HarnessError as error:
                log.warning("cannot look for approvals to notify of", problem=error.message)
                delay = RECHECK_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(delay):
                    await self._approvals_changed.wait()

    def _session_changed(self, info: SessionChanged) -> None:
        was_running = info.session_id in self._running
        if info.status == "running" and not info.deleted:
            self._running.add(info.session_id)
            return
        self._running.discard(info.session_id)
        # A subagent's stop matters only to its parent, which continues or pauses too.
        silent = info.deleted or info.stop_reason in messages.SILENT_STOP_REASONS or info.parent_id
        if not was_running or silent or self._services.broadcaster.has_subscribers(info.session_id):
            return

        async def compose() -> messages.Notification:
            return messages.of_stop(info, self._base_url())

        settings = self._services.settings.last_good().notifications
        if settings.turn_end:
            for url, name in _labelled(settings.urls).items():
                self._queues.post(url, name, compose)

    async def _post_due_approvals(self) -> float:
        """Queues notifications for approvals that have waited long enough. Returns the seconds to sleep."""
        settings, delay = self._services.settings.last_good().notifications, RECHECK_SECONDS
        if not settings.urls:
            return delay
        pending = await self._pending()
        self._sent.collect_garbage(pending)
        self._posted = {pair for pair in self._posted if pair[0] in pending}
        for approval_id, asked in pending.items():
            left = settings.approval_seconds - (datetime.now(UTC) - asked).total_seconds()
            if left > 0:
                delay = min(delay, left)
                continue
            for url, name in _labelled(settings.urls).items():
                if (approval_id, url) not in self._posted and not self._sent.has(approval_id, url):
                    self._posted.add((approval_id, url))
                    self._queues.post(url, name, partial(self._approval_note, approval_id, url))
        return delay

    async def _pending(self) -> dict[str, datetime]:
        """Returns the time at which each pending approval was requested, by its id."""
        found, cursor = {}, None
        while True:
            bodies, cursor = await self._services.store.approvals.pending(None, cursor)
            for body in bodies:
                approval = msgspec.json.decode(body, type=ApprovalRequested)
                found[approval.approval_id] = datetime.fromisoformat(approval.time)
            if cursor is None:
                return found

    async def _approval_note(self, approval_id: str, url: str) -> messages.Notification | None:
        # Record first, so that no slow write comes between checking that it still waits and sending.
        await self._sent.add(approval_id, url)
        # Not found, if its session has been deleted.
        with suppress(NotFound):
            approval = await self._services.store.approvals.latest(approval_id)
            if isinstance(approval, ApprovalRequested):
                info = await self._services.store.info(approval.session_id)
                return messages.of_approval(approval, info, self._base_url())
        return None


def _labelled(urls: tuple[str, ...]) -> dict[str, str]:
    """Maps each distinct URL to its label for logs."""
    return {url: label(position, url) for position, url in enumerate(urls, 1)}
