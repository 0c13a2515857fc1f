"""Receives macOS's file events, through watchfiles, for a set of trees that keeps changing.

A notifier's directories are fixed when it is made, making it holds the GIL, and each takes a thread.
So all roots share groups of bounded size. New directories form a small group, which
absorbs groups no larger than itself: one `mkdir` is cheap, and the groups stay few.
"""

import os
import threading
from collections.abc import Callable
from collections.abc import Set as AbstractSet
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from watchfiles._rust_notify import RustNotify

_GROUP_SIZE = 500
_MAX_GROUPS = 64
# watchfiles delivers an event after one to two of these intervals.
_STEP_MS = 40
_MAX_EVENTS = 100_000
# A replaced notifier takes a moment to release its watches, so a refused registration is retried.
_ATTEMPTS = 5
_FULL = "the daemon already watches as many directories as it can"


OpenNotifier = Callable[[list[str]], "RustNotify"]
_OnEvents = Callable[["_Group", set[str]], None]


def open_notifier(paths: list[str]) -> "RustNotify":
    # `watchfiles.watch` does not report when its watches are in place, which is when to start catching up.
    from watchfiles._rust_notify import RustNotify

    # The last flag, which skips unreadable directories, is off as it would hide running out of watches.
    return RustNotify(paths, False, False, 0, True, False)


class WatchRefused(Exception):
    def __init__(self, paths: set[str], cause: Exception) -> None:
        super().__init__(_explain(str(cause)))
        self.paths = paths


class _Group:
    def __init__(self, paths: set[str], notifier: "RustNotify | None", on_events: _OnEvents):
        self.paths = paths
        self.stale = False
        self.stop = threading.Event()
        self.thread = threading.Thread(
            target=self._listen, args=(notifier, on_events), name="watcher-events", daemon=True
        )
        self.thread.start()

    def _listen(self, notifier: "RustNotify | None", on_events: _OnEvents) -> None:
        if notifier is None:
            return
        try:
            while not isinstance(events := notifier.watch(1, _STEP_MS, 0, self.stop), str):
                on_events(self, {path for _, path in events})
        except (OSError, RuntimeError):
            # One event for a name that is not UTF-8 ends a notifier for good.
            self.stale = True
            on_events(self, set())
        finally:
            notifier.close()


class Notifiers:
    """Keeps kernel watches on a changing set of directories, and collects their events.

    Use it from one thread. Other threads call `wake` when there are events to `take`.
    """

    # FSEvents watches a whole tree at no cost for each directory, and is slow to take many paths.
    recursive = True

    def __init__(self, opener: OpenNotifier, wake: Callable[[], None]) -> None:
        self._open = opener
        self._wake = wake
        self._groups: list[_Group] = []
        self._retired: list[_Group] = []
        self._failures = 0
        self._lock = threading.Lock()
        self._events: set[str] = set()
        self._active: set[_Group] = set()

    def take(self) -> tuple[set[str], list[set[str]]]:
        """Removes and returns the pending events' paths, and the directories of each group that had any."""
        with self._lock:
            events, self._events = self._events, set()
            active, self._active = self._active, set()
        return events, [group.paths for group in active]

    def unreported(self, directories: AbstractSet[str]) -> AbstractSet[str]:
        """Returns the directories whose changes may not all have come through `take`: here, all."""
        return directories

    def renew(self, paths: AbstractSet[str]) -> None:
        """Marks directories to be watched afresh: a watch follows the inode, which may have been replaced."""
        for group in self._groups:
            group.stale |= not group.paths.isdisjoint(paths)

    def has_stale_groups(self) -> bool:
        return any(group.stale for group in self._groups)

    def advance(self, wanted: set[str]) -> set[str] | None:
        """Takes one step towards watching exactly the `wanted` directories. Returns None when done.

        Otherwise returns the directories that it registered, whose earlier events may be lost.
        """
        self._retire([group for group in self._groups if group.paths.isdisjoint(wanted)])
        replaced = [group for group in self._groups if group.stale or not group.paths <= wanted][:1]
        paths = replaced[0].paths & wanted if replaced else set()
        missing = wanted.difference(*(group.paths for group in self._groups))
        # Sorted, so that a root's directories stay in the same groups.
        paths.update(sorted(missing)[: _GROUP_SIZE - len(paths)])
        if not paths:
            return None
        for group in sorted(self._groups, key=lambda group: len(group.paths)):
            if group not in replaced and len(group.paths) <= min(len(paths), _GROUP_SIZE - len(paths)):
                replaced.append(group)
                paths |= group.paths & wanted
        try:
            return self._register(paths, len(self._groups) - len(replaced))
        finally:
            self._retire(replaced)

    def close(self) -> None:
        self._retire(list(self._groups))
        for group in self._retired:
            group.thread.join()

    def _register(self, paths: set[str], others: int) -> set[str]:
        usable = _usable(paths)
        try:
            if others >= _MAX_GROUPS:
                raise OSError(_FULL)
            notifier = self._open(usable) if usable else None
            self._groups.append(_Group(paths, notifier, self._on_events))
        except (OSError, RuntimeError) as error:
            # An error from a directory that was just deleted does not count as a failure.
            self._failures += usable == _usable(paths)
            if self._failures < _ATTEMPTS:
                return set()
            self._failures = 0
            raise WatchRefused(paths, error) from error
        self._failures = 0
        return paths

    def _retire(self, groups: list[_Group]) -> None:
        for group in groups:
            group.stop.set()
            self._groups.remove(group)
        self._retired = [group for group in self._retired + groups if group.thread.is_alive()]

    def _on_events(self, group: _Group, paths: set[str]) -> None:
        with self._lock:
            self._active.add(group)
            # Events past the limit are dropped. The sweep that follows any activity finds their changes.
            if len(self._events) < _MAX_EVENTS:
                self._events |= paths
        self._wake()


def _usable(paths: set[str]) -> list[str]:
    return [path for path in sorted(paths) if os.access(path, os.R_OK)]


def _explain(error: str) -> str:
    if error == _FULL:
        return f"{error}. Add large generated folders to .gitignore, or work in fewer folders at once"
    if "watch limit" in error or "No space left" in error:
        return "the system has no file watches left. Raise fs.inotify.max_user_watches with sysctl"
    if "Too many open files" in error:
        return (
            "the system has no inotify instances or file descriptors left. "
            "Raise fs.inotify.max_user_instances with sysctl, or the daemon's `ulimit -n`"
        )
    return f"the system refused to watch it ({error[:200]}). Once that is fixed, start a new session"
