"""Notices when a check in a worktree reads the original checkout's version of a changed file."""

import filecmp
import glob
import sys
from collections.abc import Collection
from contextlib import suppress
from pathlib import Path


class ReadWatch:
    """Records which outdated files in the original checkout are opened while a worktree's check runs.

    Code can reach the checkout in too many ways to list, so this watches the files themselves, and cannot
    tell who opened one. Does blocking I/O. Raises `OSError` where inotify is missing or full.
    """

    def __init__(self, changed: Collection[str], origin: Path, worktree: Path) -> None:
        if sys.platform != "linux":
            raise OSError("there is no inotify")
        from inotify_simple import INotify, flags

        names = [Path(each).relative_to(worktree) for each in changed if Path(each).is_relative_to(worktree)]
        outdated = [origin / name for name in names if _differs(origin / name, worktree / name)]
        self._inotify, self._watched = INotify(), dict[int, Path]()
        try:
            for path in outdated:
                # Python opens only the cached bytecode of a file that has not changed.
                for each in (path, *path.parent.glob(f"__pycache__/{glob.escape(path.stem)}.*.pyc")):
                    with suppress(FileNotFoundError):
                        self._watched[self._inotify.add_watch(each, flags.OPEN)] = path
        except OSError:
            self._inotify.close()
            raise
        self._opened = flags.OPEN

    def finish(self) -> list[Path]:
        """Stops watching, and returns the original checkout's files that were opened meanwhile."""
        with self._inotify:
            events = self._inotify.read(timeout=0)
        return sorted({self._watched[each.wd] for each in events if each.mask & self._opened})


def _differs(original: Path, copy: Path) -> bool:
    return original.is_file() and not (copy.is_file() and filecmp.cmp(original, copy, shallow=False))
