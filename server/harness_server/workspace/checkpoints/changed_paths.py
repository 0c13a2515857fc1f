"""Says where a project's next snapshot must look, from the kernel's events and what they leave out."""

import os
from contextlib import suppress
from functools import cache

from harness_server.common.safe_files import read_or_empty
from harness_server.workspace.watcher.inotify import LOCAL_FILE_SYSTEMS, Inotify, Subscriber, max_watches

_MAX_DEPENDENCY_WATCHES = 30_000


class ChangedPaths:
    """Tracks one root from snapshot to snapshot. Where events cannot be relied on, `everything` is set."""

    def __init__(self, inotify: Inotify) -> None:
        self._inotify = inotify
        self._subscriber = Subscriber()
        # For the insides of dependency folders, which must not use up the watches that the project needs.
        self._dependencies = Subscriber()
        self._watching = True
        self._complete = False
        # A write through one name of a file raises no event for its other names, so these are always checked.
        self._hard_links: dict[str, int] = {}
        self.found_hard_link = False
        # Whether no snapshot has been finished yet.
        self.first = True
        self.everything = True
        # The paths that were written, and the names to look at in each folder, which lead to them.
        self.reported: set[str] = set()
        self.names: dict[str, set[str]] = {}

    def begin(self, written: set[str]) -> None:
        """Collects all that was written before this call. `written` adds files that raise no event."""
        events = self._inotify.take(self._subscriber)
        self.everything = events.lost or self.found_hard_link or not (self._complete and self._watching)
        self._complete = self.found_hard_link = False
        inner = self._inotify.take(self._dependencies).changed
        self.reported, self.names = events.changed | events.closed | written, {}
        if self.everything:
            self._hard_links = {}
        for path in inner | (set() if self.everything else self.reported | self._hard_links.keys()):
            folder, name = os.path.split(path)
            while name and name not in self.names.setdefault(folder, set()):
                self.names[folder].add(name)
                folder, name = os.path.split(folder)

    def finish(self) -> None:
        """Notes that the snapshot is stored. If it failed, the next one must look at everything."""
        self._complete, self.first = True, False
        self.reported, self.names = set(), {}

    def watch(self, folder: str, status: os.stat_result) -> bool:
        """Watches a folder from now on. Returns whether events may be missing for it."""
        if not self._watching:
            return True
        if _is_local(status.st_dev) and len(self._subscriber.folders) < max_watches():
            try:
                return self._inotify.add(self._subscriber, folder)
            except (FileNotFoundError, NotADirectoryError, PermissionError):
                return True
            except OSError:
                pass
        # Some of the watches are of no use, and other programs need them too.
        self.close()
        return True

    def watch_dependency(self, folder: str) -> bool:
        """Watches a folder of dependencies, if there is room. Returns whether to look for its subfolders."""
        room = min(max_watches() // 2, _MAX_DEPENDENCY_WATCHES) - len(self._dependencies.folders)
        if self._watching and (room > 0 or folder in self._dependencies.folders):
            with suppress(OSError):
                return self._inotify.add(self._dependencies, folder) or self.everything
        return False

    def add_hard_link(self, path: str, inode: int) -> None:
        if self._hard_links.get(path) != inode:
            self._hard_links[path] = inode
            self.found_hard_link = not self.everything

    def close(self) -> None:
        self._watching = False
        self._inotify.remove(self._subscriber)
        self._inotify.remove(self._dependencies)


def mapped_files(root: str) -> set[str]:
    """Lists the files that programs running in `root` can write through `mmap`, which raises no event."""
    found = set()
    with suppress(OSError):
        for pid in filter(str.isdigit, os.listdir("/proc")):
            with suppress(OSError):
                if f"{os.readlink(f'/proc/{pid}/cwd')}/".startswith(f"{root}/"):
                    lines = read_or_empty(f"/proc/{pid}/maps").splitlines()
                    found |= {os.fsdecode(line.split(None, 5)[-1]) for line in lines if b" rw-s " in line}
    return {path for path in found if path.startswith(f"{root}/")}


@cache
def _is_local(device: int) -> bool:
    number = f"{os.major(device)}:{os.minor(device)}"
    mounts = (line.split() for line in os.fsdecode(read_or_empty("/proc/self/mountinfo")).splitlines())
    kinds = (fields[fields.index("-") + 1] for fields in mounts if fields[2] == number)
    return LOCAL_FILE_SYSTEMS.issuperset(kinds)
