"""Watches individual files by polling `stat`, wherever they are and whether or not they exist."""

from collections.abc import Mapping
from pathlib import Path

from harness_server.workspace.watcher.change import Change, changed_since, nearest_ctime, stamp_of, status_of


class FilePoller:
    def __init__(self) -> None:
        self._stamps: dict[tuple[Path, int], tuple[int, int]] = {}

    def poll(self, files: Mapping[Path, int]) -> list[Change]:
        """Returns the files changed since the last poll or, at first, since the time given in `files`."""
        before, self._stamps = self._stamps, {}
        changes = []
        for path, since in files.items():
            # Instruction files are often links, and either end can change.
            link, target = status_of(str(path)), status_of(str(path), follow=True)
            stamp = self._stamps[path, since] = stamp_of(link), stamp_of(target)
            old = before.get((path, since))
            if stamp != old:
                ctime = max(nearest_ctime(str(path)), target.st_ctime_ns if target else 0)
                if old is not None or changed_since(ctime, since):
                    changes.append(Change(path, ctime / 1e9))
        return changes
