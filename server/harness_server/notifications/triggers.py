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
from harness_protocol.notifications import Delta, SessionChanged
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
    """Until it is cancelled. `base_url` gives the web app's address, if it has one."""
    async with asyncio.TaskGroup() as tasks:
        notifier = _Notifier(services, base_url, SendQueues(tasks))
        approvals = ApprovalWatch(notifier, None, held=None)
        services.broadcaster.list_watchers.add(notifier)
        services.broadcaster.approval_watches.add(approvals)
        try:
            await notifier.watch()
        finally:
            services.broadcaster.list_watchers.discard(notifier)
            services.broadcaster.approval_watches.discard(approvals)


class _Notifier:
    """A `Sink`: it hears what a client's lists hear, and is subscribed to no session."""

    def __init__(self, services: Services, base_url: Callable[[], str | None], lanes: SendQueues) -> None:
        self._services = services
        self._base_url = base_url
        self._lanes = lanes
        self._receipts = SentLog(services.home.state / "notified.json")
        self._approvals_changed = asyncio.Event()
        self._running: set[str] = set()
        # Approvals and URLs that are, or have been, in a lane.
        self._posted: set[tuple[str, str]] = set()

    def notify(self, method: str, params: bytes) -> None:
        if method == "session/changed":
            self._session_changed(msgspec.json.decode(params, type=SessionChanged))
        else:
            self._approvals_changed.set()

    def delta(self, delta: Delta) -> None:
        """Only a session's subscribers get these."""

    async def room(self) -> None:
        """There always is."""

    async def watch(self) -> None:
        with suppress(HarnessError):
            # The turns that the last daemon left began before there was anyone here to hear of it.
            self._running.update([info.session_id for info in await self._services.store.at_work()])
        while True:
            self._approvals_changed.clear()
            try:
                pause = await self._post_due_approvals()
            except HarnessError as error:
                log.warning("cannot look for approvals to notify of", problem=error.message)
                pause = RECHECK_SECONDS
            with suppress(TimeoutError):
                async with asyncio.timeout(pause):
                    await self._approvals_changed.wait()

    def _session_changed(self, info: SessionChanged) -> None:
        was_running = info.session_id in self._running
        if info.status == "running" and not info.deleted:
            self._running.add(info.session_id)
            return
        self._running.discard(info.session_id)
        # A child's stop is news only for its parent, which goes on or pauses too.
        no_news = info.deleted or info.stop_reason in messages.SILENT_STOP_REASONS or info.parent_id
        if not was_running or no_news or self._services.broadcaster.has_subscribers(info.session_id):
            return

        async def compose() -> messages.Notification:
            return messages.of_stop(info, self._base_url())

        settings = self._services.settings.last_good().notifications
        if settings.turn_end:
            for url, name in _labelled(settings.urls).items():
                self._lanes.post(url, name, compose)

    async def _post_due_approvals(self) -> float:
        """Returns the seconds until it should look again."""
        settings, pause = self._services.settings.last_good().notifications, RECHECK_SECONDS
        if not settings.urls:
            return pause
        pending = await self._pending()
        self._receipts.collect_garbage(pending)
        self._posted = {pair for pair in self._posted if pair[0] in pending}
        for approval_id, asked in pending.items():
            left = settings.approval_seconds - (datetime.now(UTC) - asked).total_seconds()
            if left > 0:
                pause = min(pause, left)
                continue
            for url, name in _labelled(settings.urls).items():
                if (approval_id, url) not in self._posted and not self._receipts.has(approval_id, url):
                    self._posted.add((approval_id, url))
                    self._lanes.post(url, name, partial(self._approval_note, approval_id, url))
        return pause

    async def _pending(self) -> dict[str, datetime]:
        """When each approval was asked for."""
        found, cursor = {}, None
        while True:
            bodies, cursor = await self._services.store.approvals.pending(None, cursor)
            for body in bodies:
                approval = msgspec.json.decode(body, type=ApprovalRequested)
                found[approval.approval_id] = datetime.fromisoformat(approval.time)
            if cursor is None:
                return found

    async def _approval_note(self, approval_id: str, url: str) -> messages.Notification | None:
        # First, so that no slow write comes between the check that it still waits and the sending.
        await self._receipts.add(approval_id, url)
        # Not found, if its session has been deleted.
        with suppress(NotFound):
            approval = await self._services.store.approvals.latest(approval_id)
            if isinstance(approval, ApprovalRequested):
                info = await self._services.store.info(approval.session_id)
                return messages.of_approval(approval, info, self._base_url())
        return None


def _labelled(urls: tuple[str, ...]) -> dict[str, str]:
    """A URL that is listed twice counts once."""
    return {url: label(position, url) for position, url in enumerate(urls, 1)}
