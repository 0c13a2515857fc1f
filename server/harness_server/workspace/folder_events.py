"""Tells a `FolderIndex` which folders have changed, from inotify, so that it need not `stat` them all."""

import os
import re
from collections.abc import Sequence
from contextlib import suppress

from harness_server.common.safe_files import read_or_empty
from harness_server.workspace.watcher.inotify import LOCAL_FILE_SYSTEMS, Inotify, Subscriber, max_watches


class FolderEvents:
    """Watches the entries of folders. Use it from one thread at a time."""

    def __init__(self, inotify: Inotify) -> None:
        self._inotify = inotify
        self._subscriber = Subscriber(writes=False)
        # The folders whose every change `take` reports. Only `Inotify` changes this.
        self.watched = self._subscriber.folders.keys()
        self._place: object = None
        self._usable = False

    def take(self, tops: Sequence[str]) -> set[str] | None:
        """Returns the paths created, removed or replaced since the last call, or None if unknown."""
        events = self._inotify.take(self._subscriber)
        # No event reports a mount, or that a folder above the tops has moved.
        mounts = read_or_empty("/proc/self/mountinfo")
        if (place := (mounts, [(top, _identity(top)) for top in tops])) != self._place:
            self.close()
            self._place, self._usable = place, bool(mounts) and _are_local(tops, os.fsdecode(mounts))
            return None
        return None if events.lost else events.changed

    def watch(self, folder: str) -> None:
        """Watches the folder that is now at this path, if it can."""
        if self._usable and self._inotify.watch_count < max_watches():
            try:
                self._inotify.add(self._subscriber, folder)
                return
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                pass
            except OSError:
                # The system has no watches left, and other programs need them more.
                self._usable = False
                self._inotify.remove(self._subscriber)
        self.forget({folder})

    def forget(self, folders: set[str]) -> None:
        self._inotify.remove(self._subscriber, folders)

    def close(self) -> None:
        """Gives the watches back. The next `take` starts afresh."""
        self._place = None
        self._inotify.remove(self._subscriber)


def _identity(folder: str) -> tuple[int, int] | None:
    with suppress(OSError):
        status = os.stat(folder)
        return status.st_dev, status.st_ino
    return None


def _are_local(tops: Sequence[str], mounts: str) -> bool:
    """Whether only local file systems are mounted above and below `tops`."""
    real = [os.path.join(os.path.realpath(top), "") for top in tops]
    for fields in (line.split(" ") for line in mounts.split("\n") if line):
        if fields[fields.index("-") + 1] not in LOCAL_FILE_SYSTEMS:
            point = os.path.join(re.sub(r"\\([0-7]{3})", lambda code: chr(int(code[1], 8)), fields[4]), "")
            if any(top.startswith(point) or point.startswith(top) for top in real):
                return False
    return True
