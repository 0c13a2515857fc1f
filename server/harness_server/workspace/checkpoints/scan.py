"""Finds the files that a snapshot covers, and a stamp (a hash of `stat`) for each, without reading them.

Applying ignore rules costs more than all the rest. So a folder's listing is reused for as long as its stamp
and the rules above it stay the same, and an unchanged tree costs one `lstat` for each entry.
"""

import os
import stat
import time
from collections.abc import Mapping
from pathlib import Path

import msgspec
from msgspec import Struct, field
from msgspec.structs import replace

from harness_server.common.safe_files import read_or_empty
from harness_server.common.text import clean
from harness_server.workspace import git_index
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.values import Limits
from harness_server.workspace.tree import TooLarge, unignored

# The stamp of a file so new that it could change again within one clock tick, as in git's "racily clean".
RACY = 0
_SECOND = 1_000_000_000
_FINE_TICK = _SECOND // 20
_COARSE_TICK = 2 * _SECOND
_RULE_FILES = (".git", ".gitignore", ".ignore")


class Listing(msgspec.Struct, array_like=True):
    stamp: int
    rules: str
    shown: list[str]
    ignored: list[str]


class Folder(msgspec.Struct, array_like=True):
    """One scanned folder: its listing, file stamps and subfolders. Stored as a row of the stat cache."""

    listing: Listing
    # File stamps and subfolders' tree ids, by name. The ids are empty until the folder is saved.
    files: dict[str, int]
    folders: dict[str, str]
    tree: str = ""


class _Scope(Struct, frozen=True):
    """The ignore rules and tracked files that a folder inherits from its parents during a scan."""

    # A digest of the ignore rules that apply.
    rules: str
    tracked: git_index.Tracked = field(default_factory=dict)
    # Whether the folder is ignored, and entered only for the tracked files in it.
    ignored: bool = False

    def entering(self, path: str, names: list[str]) -> "_Scope":
        scope = self
        for name in filter(names.__contains__, _RULE_FILES):
            source = os.path.join(path, name)
            if name == ".git":
                scope, source = _Scope(scope.rules, git_index.tracked(path)), git_index.exclude_file(path)
            digest = content_id(os.fsencode(scope.rules + source) + read_or_empty(source))
            scope = replace(scope, rules=digest)
        return scope


class TreeScan:
    def __init__(self, cache: Mapping[str, Folder], state: str, limits: Limits) -> None:
        self._cache = cache
        self._state = state
        self._limits = limits
        self._started = time.time_ns()
        self._entries = self._bytes = 0
        # The names that are not ignored, by folder, cached from a walk that covered many folders at once.
        self._walked: dict[str, set[str]] = {}

    def run(self, root: str) -> dict[str, Folder]:
        """Scans every readable folder, parents first. Raises `TooLarge`, or `OSError` for the root."""
        found = {}
        pending = [(root, _scope_above(root))]
        while pending:
            path, scope = pending.pop()
            try:
                found[path], scope = self._visit(path, scope)
            except OSError:
                if path == root:
                    raise
                continue
            if self._entries > self._limits.tree_entries or self._bytes > self._limits.tree_bytes:
                raise TooLarge
            ignored = set(found[path].listing.ignored)
            for name in found[path].folders:
                if (inner := os.path.join(path, name)) != self._state:
                    pending.append((inner, replace(scope, ignored=True) if name in ignored else scope))
        return found

    def _visit(self, path: str, scope: _Scope) -> tuple[Folder, _Scope]:
        descriptor = os.open(path, os.O_RDONLY | os.O_DIRECTORY | os.O_NOFOLLOW)
        try:
            listing, scope = self._list(path, descriptor, scope)
            folder = Folder(listing, {}, {})
            tracked = scope.tracked.get(path, ())
            for name in listing.shown + [name for name in listing.ignored if name in tracked]:
                try:
                    info = os.lstat(name, dir_fd=descriptor)
                except OSError:
                    continue
                if stat.S_ISDIR(info.st_mode):
                    folder.folders[name] = ""
                elif info.st_size <= self._limits.file_bytes:
                    folder.files[name] = self._stamp(info)
                    self._bytes += info.st_size
        finally:
            os.close(descriptor)
        self._entries += len(folder.files) + len(folder.folders)
        return folder, scope

    def _list(self, path: str, descriptor: int, scope: _Scope) -> tuple[Listing, _Scope]:
        stamp = self._stamp(os.fstat(descriptor))
        old = self._cache[path].listing if path in self._cache else None
        if old and old.stamp == stamp != RACY:
            same, names = old, old.shown + old.ignored
        else:
            # A name that is not UTF-8 cannot be logged. Once cleaned it matches no file, so is left out.
            same, names = None, sorted(set(map(clean, os.listdir(descriptor))))
        scope = scope.entering(path, names)
        if same and same.rules == scope.rules:
            return same, scope
        # A new folder or new rules mean that everything below needs listing too.
        shown = set() if scope.ignored else self._shown(path, deep=not old or old.rules != scope.rules)
        ignored = [name for name in names if name not in shown]
        return Listing(stamp, scope.rules, [name for name in names if name in shown], ignored), scope

    def _shown(self, path: str, deep: bool) -> set[str]:
        if path in self._walked:
            return self._walked[path]
        found: dict[str, set[str]] = {path: set()}
        for count, relative in enumerate(filter(None, unignored(Path(path), depth=None if deep else 1))):
            if count > self._limits.tree_entries:
                raise TooLarge
            parent, name = os.path.split(os.path.join(path, relative))
            found.setdefault(parent, set()).add(name)
        self._walked |= found
        return found[path]

    def _stamp(self, info: os.stat_result) -> int:
        # Unlike mtime, ctime cannot be set back. A whole second indicates a file system with a coarse clock.
        changed = info.st_ctime_ns
        if self._started - changed < (_FINE_TICK if changed % _SECOND else _COARSE_TICK):
            return RACY
        return hash((changed, info.st_mtime_ns, info.st_size, info.st_ino, info.st_mode))


def _scope_above(root: str) -> _Scope:
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    personal = f"{config}/git/ignore", f"{config}/git/config", os.path.expanduser("~/.gitconfig")
    scope = _Scope(content_id(b"\0".join(map(read_or_empty, personal))))
    for parent in reversed(Path(root).parents):
        scope = scope.entering(str(parent), [name for name in _RULE_FILES if os.path.lexists(parent / name)])
    return scope
