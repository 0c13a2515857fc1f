"""The one thread that does the watcher's work, in turns short enough that no root holds up another."""

import os
import threading
import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import structlog
from msgspec import Struct, field

from harness_server.workspace.watcher.change import Change
from harness_server.workspace.watcher.notifiers import Notifiers, OpenNotifier, Refused
from harness_server.workspace.watcher.root import Limits, Root
from harness_server.workspace.watcher.singles import Singles

_TURN_SECONDS = 0.001
# A `stat` frees the GIL too briefly for the event loop to take it.
_PAUSE_SECONDS = 0.0005
_BATCH = 256


class Subscription(Struct, eq=False):
    """The worker's view of a watch. `tell` and `warn` are called on its thread, and may block."""

    root: Path
    names: frozenset[str]
    since: int
    tell: Callable[[Sequence[Change]], None]
    warn: Callable[[str], None]
    # Since when each single file is wanted. The event loop replaces this whole, and never edits it.
    files: dict[Path, int] = field(default_factory=dict)
    singles: Singles = field(default_factory=Singles)
    warned: bool = False


class _Pace:
    """Holds a chore to a least interval and to a share of one core."""

    def __init__(self, interval: float, share: float) -> None:
        self.due = 0.0
        self._interval = interval
        self._share = share

    @contextmanager
    def spend(self) -> Iterator[None]:
        began = time.thread_time()
        yield
        self.due = time.monotonic() + max(self._interval, (time.thread_time() - began) / self._share)


class Worker:
    def __init__(self, opener: OpenNotifier, recursive: bool, limits: Limits) -> None:
        self._limits = limits
        self._wake = threading.Event()
        self._notifiers = Notifiers(opener, recursive, self._wake.set)
        self._asked: tuple[Subscription, ...] = ()
        self._served: tuple[Subscription, ...] = ()
        self._roots: dict[Path, Root] = {}
        self._audience: dict[Path, list[Subscription]] = {}
        self._registered = True
        self._singles = _Pace(0.1, 0.005)
        self._surroundings = _Pace(0.5, 0.002)
        self._sweeps = _Pace(0, 0.05)
        self._registering = _Pace(0.05, 0.5)
        self.stopped = False
        self.thread = threading.Thread(target=self._run, name="watcher", daemon=True)
        self.thread.start()

    def serve(self, subscriptions: tuple[Subscription, ...]) -> None:
        """Called on the event loop. With none left, the thread ends."""
        self._asked = subscriptions
        self.stopped |= not subscriptions
        self._wake.set()

    def _run(self) -> None:
        try:
            while not self.stopped:
                self._wake.clear()
                self._turn()
                if (rest := self._rest()) < _PAUSE_SECONDS:
                    time.sleep(_PAUSE_SECONDS)
                elif not self.stopped:
                    self._wake.wait(rest)
        except Exception:
            structlog.get_logger().exception("watcher_failed")
            self.stopped = True
            for subscription in self._asked:
                _warn(subscription, "The file watcher failed; the daemon's log says why. Restart the daemon.")
        finally:
            self._notifiers.close()
            # A stopped worker is kept until the next starts, and would keep its trees and sessions too.
            self._served, self._roots, self._audience = (), {}, {}

    def _turn(self) -> None:
        self._adopt()
        self._route()
        now = time.monotonic()
        if now >= self._singles.due:
            with self._singles.spend():
                polled = [(each, each.singles.poll(each.files)) for each in self._served if each.files]
            for subscription, changes in polled:
                _tell(subscription, changes)
        if now >= self._surroundings.due:
            with self._surroundings.spend():
                for root in self._roots.values():
                    root.look_around()
        if now >= self._sweeps.due:
            with self._sweeps.spend():
                for root, until in self._share_turn(lambda root: root.next_sweep() <= now):
                    root.sweep(until)
        for root, until in self._share_turn(Root.is_busy):
            self._report(root, root.work(until))
        self._register()

    def _share_turn(self, is_ready: Callable[[Root], bool]) -> Iterator[tuple[Root, float]]:
        until = time.monotonic() + _TURN_SECONDS
        for root in [root for root in self._roots.values() if is_ready(root)]:
            # To the back of the queue.
            self._roots[root.path] = self._roots.pop(root.path)
            yield root, until
            if time.monotonic() > until:
                return

    def _rest(self) -> float:
        if any(root.is_busy() for root in self._roots.values()):
            return 0
        times = [self._singles.due, self._surroundings.due]
        times += [max(self._sweeps.due, root.next_sweep()) for root in self._roots.values()]
        if not self._registered:
            times.append(self._registering.due)
        return min(times) - time.monotonic()

    def _adopt(self) -> None:
        if (asked := self._asked) is self._served:
            return
        known, self._served, self._audience = set(self._served), asked, {}
        for subscription in asked:
            path = subscription.root
            self._audience.setdefault(path, []).append(subscription)
            if path not in self._roots:
                self._roots[path] = Root(path, self._limits)
            if subscription not in known:
                self._roots[path].serve(subscription.names, subscription.since)
        self._roots = {path: root for path, root in self._roots.items() if path in self._audience}
        self._registered = False

    def _route(self) -> None:
        paths, active = self._notifiers.take()
        if not active:
            return
        events: dict[str, set[str]] = {}
        for path in paths:
            folder, name = os.path.split(path)
            events.setdefault(folder, set()).add(name)
        for root in self._roots.values():
            root.hear(events)
            # watchfiles drops events that come as it hands others over, and hides a queue's overflow.
            if any(not group.isdisjoint(root.directories) for group in active):
                root.sweep_soon()

    def _report(self, root: Root, found: list[tuple[Change, bool]]) -> None:
        # Not `_audience`: a watch that began during this turn must not miss what the turn found.
        for subscription in self._asked if found else ():
            if subscription.root == root.path:
                names = tuple(f"/{name}" for name in subscription.names)
                wanted = [each for each, ignored in found if not ignored or str(each.path).endswith(names)]
                _tell(subscription, wanted)
        self._pass_on_trouble(root)

    def _pass_on_trouble(self, root: Root) -> None:
        if root.trouble:
            for subscription in self._audience[root.path]:
                _warn(subscription, root.trouble)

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
            self._registered and not self._notifiers.is_spoiled()
        ) or time.monotonic() < self._registering.due:
            return
        roots = [root for root in self._roots.values() if root.directories]
        wanted = set[str]().union(*({root.real} if recursive else root.directories for root in roots))
        with self._registering.spend():
            try:
                added = self._notifiers.advance(wanted)
            except Refused as refusal:
                self._fall_back([root for root in roots if root.directories & refusal.paths], str(refusal))
                added = set()
        self._registered = added is None
        for root in roots if added else ():
            mine = root.directories.intersection(added or ())
            root.catch_up(root.directories if recursive and mine else mine)

    def _fall_back(self, roots: list[Root], reason: str) -> None:
        """The largest roots are polled, which may leave enough for the rest."""
        largest = max(len(root.directories) for root in roots)
        for root in roots:
            if len(root.directories) * 2 >= largest:
                root.poll(reason)
                self._pass_on_trouble(root)


def _tell(subscription: Subscription, changes: list[Change]) -> None:
    for start in range(0, len(changes), _BATCH):
        subscription.tell(changes[start : start + _BATCH])


def _warn(subscription: Subscription, message: str) -> None:
    if not subscription.warned:
        subscription.warned = True
        subscription.warn(message)
