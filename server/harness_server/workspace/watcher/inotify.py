"""Linux's file events, read in a way that lets a caller know that it has them all.

The kernel queues an event before the write returns, and says so if the queue overflowed. So once the queue
is drained, every earlier write in a watched folder is known.
"""

import errno
import os
import select
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from typing import TYPE_CHECKING

from msgspec import Struct, field

from harness_server.common.safe_files import read_or_empty

if TYPE_CHECKING:
    from inotify_simple import INotify

# From <sys/inotify.h>: attrib, moved_from, moved_to, create, delete, and a folder's own deletion or move.
# The flags are onlydir, dont_follow, excl_unlink and mask_add, which keeps what other subscribers asked for.
_NAMES_MASK = 0xFC4 | 0x2700_0000
_MODIFY = 0x2
_CLOSE_WRITE = 0x8
_OVERFLOW = 0x4000
_WATCH_REMOVED = 0x8000
_MAX_PENDING = 100_000
# On any other, such as NFS, FUSE, 9p or virtiofs, another machine may write, and no event says so.
LOCAL_FILE_SYSTEMS = {
    "ext2", "ext3", "ext4", "xfs", "btrfs", "zfs", "f2fs", "bcachefs", "jfs", "vfat", "exfat", "ntfs3",
    "overlay", "ecryptfs", "tmpfs", "ramfs", "rootfs", "devtmpfs", "autofs", "squashfs", "erofs",
}  # fmt: skip


@cache
def max_watches() -> int:
    """Returns half of the user's watches, since other programs need some too."""
    return int(read_or_empty("/proc/sys/fs/inotify/max_user_watches") or 0) // 2


class Events(Struct):
    """The paths that the kernel has reported to one subscriber."""

    changed: set[str] = field(default_factory=set)
    # Files that were open for writing. That is the only sign of a write through `mmap`.
    closed: set[str] = field(default_factory=set)
    # Whether events were dropped, so that anything may have changed.
    lost: bool = False


class Subscriber(Struct, eq=False):
    """One set of watched folders, and its pending events. Only `Inotify` changes it."""

    # Whether it wants writes to files too, and not only changes to a folder's entries.
    writes: bool = True
    # Called when it gets events, by whichever thread read them.
    wake: Callable[[], None] | None = None
    # Each folder's watch descriptor.
    folders: dict[str, int] = field(default_factory=dict)
    events: Events = field(default_factory=Events)


class Inotify:
    """The daemon's one inotify instance, open while any folder is watched. It is thread-safe."""

    def __init__(self) -> None:
        self._lock = threading.Lock()
        self._kernel: INotify | None = None
        self._watches: dict[int, set[tuple[Subscriber, str]]] = {}

    @property
    def watch_count(self) -> int:
        return len(self._watches)

    def add(self, subscriber: Subscriber, folder: str) -> bool:
        """Watches a folder, and returns whether that is new, as it is if the folder was replaced."""
        if sys.platform != "linux":
            raise OSError(errno.ENOSYS, "there is no inotify")
        from inotify_simple import INotify

        with self._lock:
            self._kernel = self._kernel or INotify(nonblocking=True)
            mask = _NAMES_MASK | (_MODIFY | _CLOSE_WRITE if subscriber.writes else 0)
            descriptor = self._kernel.add_watch(folder, mask)
            if subscriber.folders.get(folder) == descriptor:
                return False
            self._watches.setdefault(descriptor, set()).add((subscriber, folder))
            self._remove(subscriber, folder)
            subscriber.folders[folder] = descriptor
            return True

    def remove(self, subscriber: Subscriber, folders: set[str] | None = None) -> None:
        """Stops watching some of a subscriber's folders, or all of them."""
        with self._lock:
            for folder in list(subscriber.folders) if folders is None else folders:
                self._remove(subscriber, folder)
            if self._kernel and not self._watches:
                self._kernel.close()
                self._kernel = None

    def take(self, subscriber: Subscriber) -> Events:
        """Removes and returns the events of all that was written before this call."""
        with self._lock:
            self._drain()
            events, subscriber.events = subscriber.events, Events()
            return events

    def wait(self, interrupt: int) -> None:
        """Waits for events and hands them out, or until the descriptor `interrupt` is readable."""
        poll = select.poll()
        poll.register(interrupt, select.POLLIN)
        with self._lock:
            if self._kernel:
                poll.register(self._kernel, select.POLLIN)
        poll.poll()
        with self._lock:
            self._drain()

    def _remove(self, subscriber: Subscriber, folder: str) -> None:
        if (descriptor := subscriber.folders.pop(folder, None)) is None:
            return
        self._watches[descriptor].remove((subscriber, folder))
        if self._kernel and not self._watches[descriptor]:
            del self._watches[descriptor]
            # The folder may be gone already.
            with suppress(OSError):
                self._kernel.rm_watch(descriptor)

    def _drain(self) -> None:
        # One read takes the whole queue.
        queued = self._kernel.read(timeout=0) if self._kernel else []
        reached = set()
        for descriptor, mask, _, name in queued:
            if mask & _OVERFLOW:
                for watchers in self._watches.values():
                    for subscriber, _ in watchers:
                        subscriber.events.lost = True
                        reached.add(subscriber)
            for subscriber, folder in self._watches.get(descriptor, ()):
                if mask & (_MODIFY | _CLOSE_WRITE) and not subscriber.writes:
                    continue
                reached.add(subscriber)
                events = subscriber.events
                paths = events.closed if mask & _CLOSE_WRITE else events.changed
                if len(paths) < _MAX_PENDING:
                    paths.add(os.path.join(folder, name) if name else folder)
                else:
                    events.lost = True
            if mask & _WATCH_REMOVED:
                for subscriber, folder in self._watches.pop(descriptor, ()):
                    del subscriber.folders[folder]
        for subscriber in reached:
            if subscriber.wake:
                subscriber.wake()
