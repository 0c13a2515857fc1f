"""Keeps discarded worktrees, so that they can be restored until they expire. Does blocking I/O."""

import time
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.common.removal import remove_folder

KEPT_DAYS = 7
# The folder under the home's `worktrees/`, which the sandbox hides.
FOLDER = "discarded"
_NAME = lazy_regex(r"(.+)\.(-?\d+)\.(\d+)")


class Discarded(Struct, frozen=True):
    """One discarded worktree, in a folder named WORKTREE.POSITION.EXPIRES."""

    folder: Path
    worktree: str
    # Orders one worktree's entries: the highest is restored first.
    position: int
    # The expiry time, in seconds since the epoch.
    expires: int

    @property
    def files(self) -> Path:
        return self.folder / "files"

    @property
    def git_folder(self) -> Path:
        """The worktree's git folder, with its HEAD and index, moved out of the user's repository."""
        return self.folder / "git"

    @property
    def state(self) -> Path:
        """The folder with the daemon's notes and shadow repository for the worktree."""
        return self.folder / "state"


class Trash:
    def __init__(self, path: Path) -> None:
        self._path = path

    def add(self, worktree: str, *, restore_last: bool = False) -> Discarded:
        """Creates an empty trash entry for a worktree that is about to be discarded."""
        positions = [each.position for each in self._entries() if each.worktree == worktree]
        position = min(positions, default=0) - 1 if restore_last else max(positions, default=0) + 1
        expires = int(time.time()) + KEPT_DAYS * 86400
        entry = Discarded(self._path / f"{worktree}.{position}.{expires}", worktree, position, expires)
        entry.folder.mkdir(0o700, parents=True)
        return entry

    def restorable(self, worktree: str) -> list[Discarded]:
        """Returns a worktree's unexpired trash entries, starting with the next to be restored."""
        found = (each for each in self._entries() if each.worktree == worktree and each.expires > time.time())
        return sorted((each for each in found if each.files.is_dir()), key=lambda each: -each.position)

    def prune(self) -> None:
        """Deletes the expired trash entries. One that cannot be deleted is tried again next time."""
        for entry in self._entries():
            if entry.expires <= time.time():
                with suppress(OSError):
                    remove_folder(entry.folder)

    def _entries(self) -> list[Discarded]:
        names = ((folder, _NAME.fullmatch(folder.name)) for folder in self._path.glob("*"))
        return [Discarded(folder, name[1], int(name[2]), int(name[3])) for folder, name in names if name]
