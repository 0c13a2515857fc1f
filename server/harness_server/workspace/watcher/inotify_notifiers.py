"""Gives the watcher its events on Linux, with the interface of `notifiers.Notifiers`."""

import os
import socket
import threading
from collections.abc import Callable
from collections.abc import Set as AbstractSet
from contextlib import suppress
from itertools import islice

from harness_server.workspace.watcher.inotify import Inotify, Subscriber
from harness_server.workspace.watcher.notifiers import WatchRefused

_STEP = 500
# Events are collected this long, so that a burst is handled at once.
_GATHER_SECONDS = 0.02


class InotifyNotifiers:
    recursive = False

    def __init__(self, inotify: Inotify, wake: Callable[[], None]) -> None:
        self._inotify = inotify
        self._subscriber = Subscriber(wake=wake)
        self._registered: set[str] = set()
        self._stale: set[str] = set()
        # Directories that were gone when they were to be watched.
        self._missing: set[str] = set()
        self._stop = threading.Event()
        self._interrupter, self._interrupts = socket.socketpair()
        self._interrupter.setblocking(False)
        self._interrupts.setblocking(False)
        self._thread = threading.Thread(target=self._listen, name="watcher-events", daemon=True)
        self._thread.start()

    def take(self) -> tuple[set[str], list[set[str]]]:
        """Removes and returns the changed paths, and the directories that may have changed besides."""
        events = self._inotify.take(self._subscriber)
        events.changed |= self._missing
        self._missing = set()
        if events.lost:
            self.renew(self._registered)
        return events.changed, [{os.path.dirname(path) for path in events.closed - events.changed}]

    def unreported(self, directories: AbstractSet[str]) -> AbstractSet[str]:
        """Returns the directories whose changes may not all have come through `take`."""
        return directories - (self._registered - self._stale)

    def renew(self, paths: AbstractSet[str]) -> None:
        self._stale |= paths & self._registered

    def has_stale_groups(self) -> bool:
        return bool(self._stale)

    def advance(self, wanted: set[str]) -> set[str] | None:
        self._inotify.remove(self._subscriber, self._registered - wanted)
        self._registered &= wanted
        self._stale &= wanted
        due = set(islice(self.unreported(wanted), _STEP))
        self._registered |= due
        self._stale -= due
        for path in due:
            try:
                self._inotify.add(self._subscriber, path)
            except FileNotFoundError:
                # A root has no watched parent to report that it is back.
                self._missing.add(path)
            except (NotADirectoryError, PermissionError):
                # Its parent's events say when it can be watched.
                continue
            except OSError as error:
                self.renew(due)
                self._interrupt()
                raise WatchRefused(due, error) from error
        if due:
            # The first watch opens the inotify instance, which the listener must then wait on.
            self._interrupt()
        return due or None

    def close(self) -> None:
        self._stop.set()
        self._inotify.remove(self._subscriber)
        self._interrupt()
        self._thread.join()
        self._interrupter.close()
        self._interrupts.close()

    def _interrupt(self) -> None:
        with suppress(BlockingIOError):
            self._interrupter.send(b".")

    def _listen(self) -> None:
        while not self._stop.wait(_GATHER_SECONDS):
            self._inotify.wait(self._interrupts.fileno())
            with suppress(BlockingIOError):
                self._interrupts.recv(4096)
