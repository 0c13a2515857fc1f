"""Tells whether a file is still open for writing, and counts the writers that close it."""

import fcntl
import os
import stat
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from inotify_simple import INotify


def has_writer(descriptor: int) -> bool | None:
    """Whether any process has a file open for writing. None if the kernel will not say."""
    # The kernel refuses a read lease exactly then. The holder must ignore SIGIO.
    try:
        fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_RDLCK)
    except BlockingIOError:
        return True
    except OSError:
        return None
    fcntl.fcntl(descriptor, fcntl.F_SETLEASE, fcntl.F_UNLCK)
    return False


def written_outside() -> set[str]:
    """Returns the paths that are open for writing outside the sandboxes, which have PID namespaces."""
    ours, found = os.readlink("/proc/self/ns/pid"), set()
    for pid in filter(str.isdigit, os.listdir("/proc")):
        with suppress(OSError):
            if os.readlink(f"/proc/{pid}/ns/pid") != ours:
                continue
            for name in os.listdir(f"/proc/{pid}/fd"):
                with suppress(OSError):
                    # The link's permissions show how the file was opened.
                    if os.lstat(link := f"/proc/{pid}/fd/{name}").st_mode & stat.S_IWUSR:
                        found.add(os.readlink(link))
    return found


class CloseWatch:
    """Reports each time that a writer closes one of the watched files."""

    def __init__(self) -> None:
        self._inotify: INotify | None = None
        self._paths: dict[int, set[str]] = {}

    @property
    def descriptor(self) -> int | None:
        return self._inotify.fileno() if self._inotify else None

    def add(self, descriptor: int, path: str) -> int:
        """Watches an open file. Raises `OSError` if inotify is full."""
        from inotify_simple import INotify, flags

        self._inotify = self._inotify or INotify()
        watch: int = self._inotify.add_watch(f"/proc/self/fd/{descriptor}", flags.CLOSE_WRITE)
        self._paths.setdefault(watch, set()).add(path)
        return watch

    def remove(self, watch: int, path: str) -> None:
        self._paths[watch].discard(path)
        if self._inotify and not self._paths[watch]:
            del self._paths[watch]
            self._inotify.rm_watch(watch)

    def closed(self) -> list[str]:
        """Returns a path for each close since the last call."""
        events = self._inotify.read(timeout=0) if self._inotify else ()
        return [path for event in events for path in self._paths.get(event.wd, ())]


def is_same_file(descriptor: int, info: os.stat_result | None) -> bool:
    return info is not None and os.path.samestat(os.fstat(descriptor), info)
