"""Turns a worktree's changes into a diff, or into the writes of a transaction. Does blocking I/O."""

import io
import os
import stat
from collections.abc import Callable, Sequence
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from harness_server.workspace.checkpoints import FileChange, patches
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.restoring import Write, others_in
from harness_server.workspace.checkpoints.transaction import with_parents
from harness_server.workspace.checkpoints.values import folder_version, is_folder, make_version, split_version
from harness_server.workspace.worktrees.shadow import Difference, ShadowRepo


class Patch(Struct, frozen=True):
    """A set of file changes from a worktree merge, with their contents, ready to show or write."""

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
        return patches.render(lambda key: io.BytesIO(self.contents[key]), self.top, self.changes, limit, hide)

    def add(self, data: bytes, mode: int) -> str:
        """Adds a content for `open`, and returns its version."""
        self.contents[key := content_id(data)] = data
        return make_version(mode, key)

    def open(self, version: str) -> BinaryIO:
        return io.BytesIO(self.contents[split_version(version)[1]])

    def writes(self) -> list[Write]:
        """Returns the changes as writes, with the folders that they need or, as git has it, leave empty."""
        found = {each.path: Write(each.path, each.before, each.after) for each in self.changes}
        needed = {str(parent) for each in self.changes if each.after for parent in Path(each.path).parents}
        for path in needed & found.keys():
            found[path] = Write(path, found[path].old, folder_version(0o755))
        emptied = {str(p) for each in self.changes for p in Path(each.path).parents if self.top in p.parents}
        for write in found.values():
            # A file replaces a folder that holds only empty ones.
            if not write.old and not os.path.islink(write.path):
                emptied.update(folder for folder, _, _ in os.walk(write.path))
        for path in sorted(emptied - needed, reverse=True):
            with suppress(OSError):
                if is_folder(now := version_on_disk(path)) and all(
                    each in found and not found[each].new for each in others_in(path)
                ):
                    found[path] = Write(path, now, found[path].new if path in found else None)
        return with_parents(list(found.values()))


def _mode(wanted: int, path: Path) -> int:
    """Returns the mode to write a file with: git's executable bit, and the file's current permissions."""
    with suppress(OSError):
        if stat.S_ISREG(wanted) and stat.S_ISREG(mode := os.lstat(path).st_mode):
            mode &= ~0o7000
            if (mode ^ wanted) & stat.S_IXUSR:
                mode = mode | (mode & 0o444) >> 2 if wanted & stat.S_IXUSR else mode & ~0o111
            return mode
    return wanted
