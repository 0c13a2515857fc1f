"""Renders and applies a worktree's changes, reusing the checkpoints' diff and restore code. Blocking I/O."""

import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness_server.workspace.checkpoints import FileChange, patches, restoring
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.values import make_version
from harness_server.workspace.worktrees.shadow import MAX_BYTES, Difference, ShadowRepo


class Patch(Struct, frozen=True):
    """A set of file changes from a worktree merge, with their contents, ready to show, write or roll back."""

    top: Path
    changes: list[FileChange]
    contents: dict[str, bytes]

    @classmethod
    def load(cls, shadow: ShadowRepo, top: Path, differences: Sequence[Difference]) -> "Patch":
        blobs = shadow.contents(entry for _, *entries in differences for entry in entries)
        keys = {entry: content_id(data) for entry, data in blobs.items()}

        def version(name: str, entry: str | None) -> str | None:
            return entry and make_version(_mode(int(entry.split()[0], 8), top / name), keys[entry])

        changes = [
            FileChange(str(top / name), version(name, old), version(name, new))
            for name, old, new in differences
        ]
        return cls(top, changes, {keys[entry]: data for entry, data in blobs.items()})

    def text(self, limit: int, hide: Callable[[str], str]) -> str:
        return patches.render(self.contents.__getitem__, self.top, self.changes, limit, hide)

    def write(self) -> dict[str, str]:
        """Applies the changes, idempotently. Returns why each file that was not as expected was skipped."""
        return self._restore([FileChange(each.path, each.after, each.before) for each in self.changes])

    def roll_back(self) -> dict[str, str]:
        return self._restore(self.changes)

    def _restore(self, changes: list[FileChange]) -> dict[str, str]:
        left = restoring.restore(self.contents.__getitem__, self.top, changes, MAX_BYTES).left
        return {
            os.path.relpath(path, self.top): reason.replace("restored", "written")
            for path, reason in left.items()
        }


def _mode(wanted: int, path: Path) -> int:
    """Returns the mode to write a file with: git's executable bit, and the file's current permissions."""
    with suppress(OSError):
        if stat.S_ISREG(wanted) and stat.S_ISREG(mode := os.lstat(path).st_mode):
            mode &= ~0o7000
            if (mode ^ wanted) & stat.S_IXUSR:
                mode = mode | (mode & 0o444) >> 2 if wanted & stat.S_IXUSR else mode & ~0o111
            return mode
    return wanted
