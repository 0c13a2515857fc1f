"""The file watcher's background thread, which scans in short time slices so that no root starves another."""

import math
import os
import threading
import time
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import structlog
from msgspec import Struct, field

from harness_server.workspace.watcher.change import Change
from harness_server.workspace.watcher.file_poller import FilePoller
from harness_server.workspace.watcher.inotify_notifiers import InotifyNotifiers
from harness_server.workspace.watcher.notifiers import Notifiers, WatchRefused
from harness_server.workspace.watcher.root import Limits, Root

_SLICE_SECONDS = 0.001
# The worker sleeps between slices, as a `stat` frees the GIL too briefly for the event loop to take it.
_PAUSE_SECONDS = 0.0005
_LONG_SCAN_SLICES, _LONG_PAUSE_SECONDS, _BUSY_SECONDS = 20, 0.02, 0.05
_BATCH = 256
# While no session works, each periodic task gets this share of a core, and polls no more often than this.
_IDLE_SHARE, _IDLE_INTERVAL = 0.0005, 1


class Subscription(Struct, eq=False):
    """One subscriber's request for file changes. Its callbacks run on the worker's thread, and may block."""

    root: Path
    names: frozenset[str]
    since: int
    on_change: Callable[[Sequence[Change]], None]
    warn: Callable[[str], None]
    # The extra files, each with the time it was added. The event loop replaces this dict, and never edits it.
    files: dict[Path, int] = field(default_factory=dict)
    poller: FilePoller = field(default_factory=FilePoller)
    warned: bool = False
    # Whether its session is at rest, so that a change that only polling finds may come later.
    idle: bool = False


class _Throttle:
    """Limits a periodic task to a minimum interval, and to a share of one CPU core."""

    def __init__(self, interval: float, share: float) -> None:
        self._interval = interval
        self._share = share
        self._ended = self._cost = 0.0

    def due(self, idle: bool = False) -> float:
        if idle:
            # Rounded up, so that one wake serves all the tasks.
            return math.ceil((self._ended + self._cost / _IDLE_SHARE) / _IDLE_INTERVAL) * _IDLE_INTERVAL
        return self._ended + max(self._interval, self._cost / self._share)

    @contextmanager
    def measure(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self._ended, self._cost = time.monotonic(), time.thread_time() - began


class Worker:
    def __init__(
        self, events: Callable[[Callable[[], None]], Notifiers | InotifyNotifiers], limits: Limits
    ) -> None:
        self._limits = limits
        self._wake = threading.Event()
        self._notifiers = events(self._wake.set)
        self._syncs: deque[Iterator[bool]] = deque()
        self._requested: tuple[Subscription, ...] = ()
        self._active: tuple[Subscription, ...] = ()
        self._roots: dict[Path, Root] = {}
        self._subscribers: dict[Path, list[Subscription]] = {}
        self._registered = True
        self._file_polls = _Throttle(0.1, 0.005)
        self._root_checks = _Throttle(0.5, 0.002)
        self._sweeps = _Throttle(0, 0.05)
        self._registering = _Throttle(0.05, 0.5)
        # The CPU time of the daemon's other threads, and when it was last seen to grow.
        self._others_seconds = self._others_at = 0.0
        self.stopped = False
        self.thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self.thread.start()

    def set_subscriptions(self, subscriptions: tuple[Subscription, ...]) -> None:
        """Replaces the worker's subscriptions, from the event loop. With none left, the thread ends."""
        self._requested = subscriptions
        self.stopped |= not subscriptions
        self._wake.set()

    def wake(self) -> None:
        self._wake.set()

    def sync(self, subscription: Subscription, done: Callable[[], None]) -> None:
        """Has `done` called, on the worker's thread, once every change made until now has been reported."""
        self._syncs.append(self._catch_up(subscription, done))
        self._wake.set()

    def _catch_up(self, subscription: Subscription, done: Callable[[], None]) -> Iterator[bool]:
        self._sync_subscriptions()
        if root := self._roots.get(subscription.root):
            # A pass that is under way may have listed a folder before the change.
            yield from self._finish_pass(root)
            self._route()
            root.check_root_and_rules()
            root.catch_up(root.folders if root.warning else self._notifiers.unreported(root.folders))
            yield from self._finish_pass(root)
        done()

    def _finish_pass(self, root: Root) -> Iterator[bool]:
        passes = root.passes
        while root.is_busy() and root.passes == passes and self._roots.get(root.path) is root:
            yield True

    def _run(self) -> None:
        try:
            slices = 0
            while not self.stopped:
                self._wake.clear()
                self._tick()
                if (rest := self._idle_seconds()) < _PAUSE_SECONDS:
                    slices += 1
                    self._pause(gives_way=slices > _LONG_SCAN_SLICES)
                elif not self.stopped:
                    slices = 0
                    self._wake.wait(rest)
        except Exception:
            structlog.get_logger().exception("watcher_failed")
            self.stopped = True
            for subscription in self._requested:
                _warn(subscription, "The file watcher failed; the daemon's log says why. Restart the daemon.")
        finally:
            self._notifiers.close()
            # A stopped worker is kept until the next starts, so it drops its snapshots and sessions now.
            self._active, self._roots, self._subscribers = (), {}, {}

    def _pause(self, gives_way: bool) -> None:
        """Rests between slices. A long scan rests for longer while sessions work, unless one waits for it."""
        if (others := time.process_time() - time.thread_time()) > self._others_seconds + _SLICE_SECONDS:
            self._others_seconds, self._others_at = others, time.monotonic()
        is_contended = time.monotonic() < self._others_at + _BUSY_SECONDS
        time.sleep(_LONG_PAUSE_SECONDS if gives_way and is_contended and not self._syncs else _PAUSE_SECONDS)

    def _tick(self) -> None:
        self._sync_subscriptions()
        self._route()
        now, idle = time.monotonic(), self._is_idle()
        if now >= self._file_polls.due(idle):
            with self._file_polls.measure():
                polled = [(each, each.poller.poll(each.files)) for each in self._active if each.files]
            for subscription, changes in polled:
                _send_changes(subscription, changes)
        if now >= self._root_checks.due(idle):
            with self._root_checks.measure():
                for root in self._roots.values():
                    root.check_root_and_rules()
        if now >= self._sweeps.due(idle):
            with self._sweeps.measure():
                for root, until in self._round_robin(lambda root: root.next_sweep() <= now):
                    root.sweep(until)
        for root, until in self._round_robin(Root.is_busy):
            self._report(root, root.work(until))
        self._register()
        for _ in range(len(self._syncs)):
            if next(sync := self._syncs.popleft(), False):
                self._syncs.append(sync)

    def _round_robin(self, is_ready: Callable[[Root], bool]) -> Iterator[tuple[Root, float]]:
        until = time.monotonic() + _SLICE_SECONDS
        for root in [root for root in self._roots.values() if is_ready(root)]:
            # Move the root to the back of the queue.
            self._roots[root.path] = self._roots.pop(root.path)
            yield root, until
            if time.monotonic() > until:
                return

    def _is_idle(self) -> bool:
        return all(subscription.idle for subscription in self._active)

    def _idle_seconds(self) -> float:
        if any(root.is_busy() for root in self._roots.values()):
            return 0
        idle = self._is_idle()
        times = [self._file_polls.due(idle), self._root_checks.due(idle)]
        times += [max(self._sweeps.due(idle), root.next_sweep()) for root in self._roots.values()]
        if not self._registered:
            times.append(self._registering.due())
        return min(times) - time.monotonic()

    def _sync_subscriptions(self) -> None:
        if (asked := self._requested) is self._active:
            return
        known, self._active, self._subscribers = set(self._active), asked, {}
        for subscription in asked:
            path = subscription.root
            self._subscribers.setdefault(path, []).append(subscription)
            if path not in self._roots:
                self._roots[path] = Root(path, self._limits)
            if subscription not in known:
                self._roots[path].add_watch(subscription.names, subscription.since)
        self._roots = {path: root for path, root in self._roots.items() if path in self._subscribers}
        self._registered = False

    def _route(self) -> None:
        paths, active = self._notifiers.take()
        if not paths and not any(active):
            return
        events: dict[str, set[str]] = {}
        for path in paths:
            folder, name = os.path.split(path)
            events.setdefault(folder, set()).add(name)
        for root in self._roots.values():
            root.on_events(events)
            if not self._notifiers.recursive:
                root.catch_up(root.directories & active[0])
            # watchfiles drops events that arrive while it delivers others.
            elif any(not group.isdisjoint(root.directories) for group in active):
                root.sweep_soon()

    def _report(self, root: Root, found: list[tuple[Change, bool]]) -> None:
        # `_requested`, unlike `_subscribers`, includes watches added during this tick, which need these too.
        for subscription in self._requested if found else ():
            if subscription.root == root.path:
                names = tuple(f"/{name}" for name in subscription.names)
                wanted = [each for each, ignored in found if not ignored or str(each.path).endswith(names)]
                _send_changes(subscription, wanted)
        self._send_warning(root)

    def _send_warning(self, root: Root) -> None:
        if root.warning:
            for subscription in self._subscribers[root.path]:
                _warn(subscription, root.warning)

    def _register(self) -> None:
        recursive = self._notifiers.recursive
        for root in self._roots.values():
            if root.moved:
                moved, root.moved = root.moved, set()
                self._notifiers.renew(moved & root.directories)
                self._registered = False
                if recursive:
                    root.catch_up(moved)
        if (
            self._registered and not self._notifiers.has_stale_groups()
        ) or time.monotonic() < self._registering.due():
            return
        roots = [root for root in self._roots.values() if root.directories]
        wanted = set[str]().union(*({root.real} if recursive else root.directories for root in roots))
        with self._registering.measure():
            try:
                added = self._notifiers.advance(wanted)
            except WatchRefused as refusal:
                self._fall_back([root for root in roots if root.directories & refusal.paths], str(refusal))
                added = set()
        self._registered = added is None
        for root in roots if added else ():
            mine = root.directories.intersection(added or ())
            root.catch_up(root.directories if recursive and mine else mine)

    def _fall_back(self, roots: list[Root], reason: str) -> None:
        """Switches the largest roots to polling, which may leave enough kernel watches for the rest."""
        largest = max(len(root.directories) for root in roots)
        for root in roots:
            if len(root.directories) * 2 >= largest:
                root.poll(reason)
                self._send_warning(root)


def _send_changes(subscription: Subscription, changes: list[Change]) -> None:
    for start in range(0, len(changes), _BATCH):
        subscription.on_change(changes[start : start + _BATCH])


def _warn(subscription: Subscription, message: str) -> None:
    if not subscription.warned:
        subscription.warned = True
        subscription.warn(message)
