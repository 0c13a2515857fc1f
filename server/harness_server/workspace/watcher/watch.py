"""The file watcher's interface for the event loop. All disk access happens in the worker thread."""

import asyncio
import sys
import threading
from collections.abc import Awaitable, Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from pathlib import Path
from typing import TypeVar

from harness_server.workspace.watcher.change import Change, file_clock
from harness_server.workspace.watcher.inotify import Inotify
from harness_server.workspace.watcher.inotify_notifiers import InotifyNotifiers
from harness_server.workspace.watcher.notifiers import Notifiers, OpenNotifier, open_notifier
from harness_server.workspace.watcher.root import Limits
from harness_server.workspace.watcher.worker import Subscription, Worker

_Payload = TypeVar("_Payload")
# With this many batches not yet handled, the worker waits for the event loop.
_MAX_BATCHES = 8
# A thread stuck on a dead mount must not hold up the daemon's exit.
_CLOSE_SECONDS = 2


class Watch:
    def __init__(
        self,
        subscription: Subscription,
        unsubscribe: Callable[[], None],
        sync: Callable[[], Awaitable[None]],
        wake: Callable[[], None],
    ) -> None:
        self._subscription = subscription
        # Waits until every change made before the call has been reported.
        self.sync = sync
        self._unsubscribe = unsubscribe
        self._wake = wake

    def set_idle(self, idle: bool) -> None:
        """Polling slows down while every watch is idle. The kernel's events and `sync` do not."""
        self._subscription.idle = idle
        if not idle:
            self._wake()

    def set_extra_files(self, paths: Collection[Path]) -> None:
        """Sets the individual files to watch too, even if ignored, outside the root or not there yet."""
        known, now = self._subscription.files, file_clock()
        self._subscription.files = {path: known.get(path, now) for path in paths}

    def close(self) -> None:
        """Ends this subscription to file changes. No callback runs afterwards."""
        self._unsubscribe()


class Watcher:
    def __init__(
        self,
        *,
        limits: Limits | None = None,
        inotify: Inotify | None = None,
        # Used instead of inotify, if given.
        notifier: OpenNotifier | None = None if sys.platform == "linux" else open_notifier,
    ) -> None:
        self.inotify = inotify or Inotify()
        events = partial(Notifiers, notifier) if notifier else partial(InotifyNotifiers, self.inotify)
        self._start_worker = partial(Worker, events, limits or Limits())
        # The last worker is the active one. Any others are shutting down.
        self._workers: list[Worker] = []
        self._open: dict[object, Subscription] = {}
        self._free_slots = threading.Semaphore(_MAX_BATCHES)
        self._closed = False

    def watch(
        self,
        root: Path,
        names: Collection[str],
        on_change: Callable[[Sequence[Change]], None],
        on_warning: Callable[[str], None],
    ) -> Watch:
        """Reports changes under `root` from this moment on, although the set-up runs in the background.

        `names` are relative to any watched directory, and are reported even when git ignores them.
        `on_warning` is called at most once, if changes will come late or not at all.
        """
        key = object()
        post = partial(self._post, asyncio.get_running_loop(), key)
        subscription = Subscription(
            root, frozenset(names), file_clock(), partial(post, on_change), partial(post, on_warning)
        )
        if not self._closed:
            self._open[key] = subscription
            if not self._workers or self._workers[-1].stopped:
                self._workers = [worker for worker in self._workers if worker.thread.is_alive()]
                self._workers.append(self._start_worker())
            self._workers[-1].set_subscriptions(tuple(self._open.values()))
        return Watch(subscription, partial(self._unsubscribe, key), partial(self._sync, key), self._wake)

    async def close(self) -> None:
        self._closed = True
        self._open.clear()
        for worker in self._workers:
            worker.set_subscriptions(())
        # Polling avoids `join`, which would tie up a thread of the loop's pool.
        with suppress(TimeoutError):
            async with asyncio.timeout(_CLOSE_SECONDS):
                while any(worker.thread.is_alive() for worker in self._workers):  # noqa: ASYNC110
                    await asyncio.sleep(0.005)

    async def _sync(self, key: object) -> None:
        if not (subscription := self._open.get(key)):
            return
        worker, done = self._workers[-1], asyncio.Event()
        # It is posted as the changes are, and so arrives after them.
        worker.sync(
            subscription, partial(self._post, asyncio.get_running_loop(), key, asyncio.Event.set, done)
        )
        while key in self._open and not worker.stopped and not done.is_set():
            with suppress(TimeoutError):
                await asyncio.wait_for(done.wait(), 1)

    def _wake(self) -> None:
        if self._workers:
            self._workers[-1].wake()

    def _unsubscribe(self, key: object) -> None:
        if self._open.pop(key, None):
            self._workers[-1].set_subscriptions(tuple(self._open.values()))

    def _post(
        self,
        loop: asyncio.AbstractEventLoop,
        key: object,
        callback: Callable[[_Payload], None],
        payload: _Payload,
    ) -> None:
        """Schedules a subscriber's callback on the event loop, from the worker's thread."""

        def deliver() -> None:
            self._free_slots.release()
            if key in self._open:
                callback(payload)

        while key in self._open and not loop.is_closed():
            if self._free_slots.acquire(timeout=0.05):
                # The loop may have closed meanwhile.
                with suppress(RuntimeError):
                    loop.call_soon_threadsafe(deliver)
                return
