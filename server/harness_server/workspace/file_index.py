"""Caches the names that `tree` walks, for searches, globs and completion. Does blocking I/O.

A lookup checks the stamp (inode and ctime) of each folder and ignore file, and lists again what changed.
"""

import bisect
import itertools
import os
import stat
import threading
import time
from contextlib import suppress
from pathlib import Path
from typing import Any, Literal

from msgspec import Struct

from harness_server.workspace import git_index, tree

# Only ripgrep reads this one, so it would hide from a search what is listed.
_RIPGREP_RULES = ".rgignore"
_RULE_FILES = (*tree.IGNORE_FILES, _RIPGREP_RULES)
_MAX_INDEXES = 4
_UNUSED_SECONDS = 600
_RETRY_CUT_SECONDS = 60
# With more changed folders than this, one walk of the whole tree is quicker.
_MAX_RELISTED = 500
# A quick lookup always checks this many folders nearest the top.
_NEAREST = 100
# It checks them all only if that takes no more than this share of the time since it last did.
_QUICK_SHARE = 0.05
_CTIME_RANGE = 1 << 64
_MISSING = 0
# Equal to no stamp, so the next lookup finds a difference.
_UNSETTLED = -1

Kind = Literal["folder", "link", "special"]


class Listing(Struct, frozen=True):
    """The entries below a folder, by relative name."""

    # Sorted.
    names: list[str]
    # The entries that are not regular files.
    kinds: dict[str, Kind] = {}
    # The number of folders that could not be opened, and of names that are not UTF-8.
    unreadable: int = 0
    # Whether the walk stopped at its limits.
    is_cut: bool = False
    # The names that ripgrep's own walk leaves out, or None if it may leave out any.
    unwalked: list[str] | None = None
    # What callers have computed from the names, kept for as long as those hold.
    derived: dict[str, Any] = {}

    def has(self, name: str) -> bool:
        at = bisect.bisect_left(self.names, name)
        return self.names[at : at + 1] == [name]


class _Folder(Struct, gc=False):
    stamp: int
    # A hash of all its entries, which stays the same when a file is only replaced.
    digest: int
    kinds: dict[str, Kind]
    is_repository: bool
    # The entries that the ignore rules let through.
    names: list[str] = []
    unreadable: int = 0


class _Index:
    def __init__(self, top: Path) -> None:
        self._top, self._base = top, str(top).rstrip("/") + "/"
        self._lock = threading.Lock()
        self._listing: Listing | None = None
        # By relative name. The ignored folders are those that hold tracked files.
        self._folders: dict[str, _Folder] = {}
        self._ignored_folders: dict[str, _Folder] = {}
        self._nearest: list[str] = []
        # The stamps of ignore files and of git's index files, by path.
        self._rules: dict[str, int] = {}
        self._git_indexes: dict[str, int] = {}
        self._repository: Path | None = None
        self._began = 0
        self._check_all_at = 0.0
        self.used = time.monotonic()
        self.is_built = False

    @property
    def size(self) -> int:
        return len(self._folders)

    def listing(self, quick: bool) -> Listing:
        with self._lock:
            self.used = time.monotonic()
            # If the update fails half way, the next lookup starts afresh.
            old, self._listing = self._listing, None
            self._began = time.time_ns()
            self._listing = (self._updated(old, quick) if old else None) or self._rebuilt()
            self.is_built = True
            return self._listing

    def _updated(self, old: Listing, quick: bool) -> Listing | None:
        """Returns the listing as it is now, or None if the whole tree must be walked."""
        is_due = self.used >= self._check_all_at
        if old.is_cut:
            return None if is_due else old
        if quick and not is_due and not self._outdated({name: self._folders[name] for name in self._nearest}):
            return old
        began = time.thread_time()
        if git_index.find_top(self._top) != self._repository or _any_changed(self._rules):
            return None
        outdated = self._outdated(self._folders)
        is_small = len(self._folders) + len(self._ignored_folders) <= _NEAREST
        pause = 0 if is_small else (time.thread_time() - began) / _QUICK_SHARE
        self._check_all_at = time.monotonic() + pause
        if len(outdated) > _MAX_RELISTED:
            return None
        changed = _any_changed(self._git_indexes) or bool(self._outdated(self._ignored_folders))
        for name in sorted(outdated):
            if not (before := self._folders.get(name)):
                continue
            rules, now = len(self._rules), self._survey(name)
            # Either changes which rules hold in all the folders below.
            if len(self._rules) != rules or now.is_repository != before.is_repository:
                return None
            # If a folder changed while it was read, its digest and its names may disagree.
            if now.digest == before.digest and before.stamp != _UNSETTLED:
                before.stamp = now.stamp
            elif self._relist(name, now):
                changed |= now.digest != before.digest or set(now.names) != set(before.names)
            else:
                return None
        return self._assembled() if changed else old

    def _outdated(self, folders: dict[str, _Folder]) -> list[str]:
        return [name for name, folder in folders.items() if _stamp(self._base + name) != folder.stamp]

    def _rebuilt(self) -> Listing:
        self._folders, self._ignored_folders, self._git_indexes = {}, {}, {}
        self._repository = git_index.find_top(self._top)
        outer = [f"{each}/{name}" for each in self._top.parents for name in _RULE_FILES]
        self._rules = {path: self._settled(path) for path in (*outer, *git_index.personal_rule_sources())}
        if self._repository:
            self._add_repository(str(self._repository))
        return self._assembled(is_cut=not self._walk("", self._survey("")))

    def _relist(self, name: str, now: _Folder) -> bool:
        """Lists one folder again, and walks its new subfolders. False if that passes the limits."""
        before = {each for each in self._folders[name].names if each in self._folders}
        if not self._walk(name, now, depth=1):
            return False
        after = {each for each in now.names if now.kinds.get(each) == "folder"}
        gone = list(before - after)
        while gone:
            gone += (each for each in self._folders.pop(gone.pop()).names if each in self._folders)
        return all(self._walk(each, self._survey(each)) for each in after - before)

    def _walk(self, top: str, folder: _Folder, depth: int | None = None) -> bool:
        """Adds the names below `top`. False if that passes the limits."""
        folders, prefix = self._folders, top and f"{top}/"
        folders[top] = folder
        try:
            for found in tree.within_limits(tree.unignored(self._top / top, depth, self._top)):
                if found is None:
                    folder.unreadable += 1
                # A folder that appeared during the walk is left to the next lookup.
                elif folder_of_entry := folders.get((name := prefix + found).rpartition("/")[0]):
                    folder = folder_of_entry
                    folder.names.append(name)
                    if not depth and folder.kinds.get(name) == "folder":
                        folder = folders[name] = self._survey(name)
        except tree.UnsafeIgnoreFile:
            raise
        except tree.TooLarge:
            return False
        return True

    def _survey(self, name: str) -> _Folder:
        """Reads the kinds of a folder's entries, and starts to track its ignore files."""
        path, prefix = self._base + name, name and f"{name}/"
        kinds: dict[str, Kind] = {}
        entries: list[os.DirEntry[str]] = []
        with suppress(OSError), os.scandir(path) as found:
            entries = list(found)
            for entry in entries:
                if not entry.is_file(follow_symlinks=False):
                    kind: Kind = "link" if entry.is_symlink() else "folder" if entry.is_dir() else "special"
                    kinds[prefix + entry.name] = kind
        names = frozenset(entry.name for entry in entries)
        for each in names.intersection(_RULE_FILES):
            self._rules.setdefault(file := os.path.join(path, each), self._settled(file))
        if ".git" in names:
            self._add_repository(path)
        return _Folder(self._settled(path), hash((names, frozenset(kinds.items()))), kinds, ".git" in names)

    def _add_repository(self, top: str) -> None:
        self._rules.setdefault(exclude := git_index.exclude_file(top), self._settled(exclude))
        self._git_indexes[f"{git_index.git_folder(top)}/index"] = _UNSETTLED

    def _assembled(self, is_cut: bool = False) -> Listing:
        folders = self._folders.values()
        names = [name for folder in folders for name in folder.names]
        self._ignored_folders, walked = {}, len(names)
        if not is_cut and self._git_indexes:
            for name in list(tree.tracked_but_ignored(self._top, set(names))):
                names.append(name)
                with suppress(OSError):
                    if stat.S_ISDIR(os.lstat(self._base + name).st_mode):
                        self._ignored_folders[name] = self._survey(name)
            self._git_indexes = {path: self._settled(path) for path in self._git_indexes}
        every = itertools.chain(folders, self._ignored_folders.values())
        kinds = {name: kind for folder in every for name, kind in folder.kinds.items()}
        self._nearest = sorted(self._folders, key=lambda name: bool(name) + name.count("/"))[:_NEAREST]
        if is_cut := is_cut or len(names) > tree.MAX_ENTRIES:
            self._check_all_at = time.monotonic() + _RETRY_CUT_SECONDS
        unwalked = names[walked:] if self._ripgrep_agrees(kinds) else None
        names.sort()
        return Listing(names, kinds, sum(folder.unreadable for folder in folders), is_cut, unwalked)

    def _ripgrep_agrees(self, kinds: dict[str, Kind]) -> bool:
        """Whether ripgrep's walk applies the same ignore rules as `tree`."""
        if any(path.endswith(_RIPGREP_RULES) and stamp != _MISSING for path, stamp in self._rules.items()):
            return False
        # They differ on Jujutsu's repositories, and in ripgrep 13 on git's below a folder that is in none.
        inner = (self._top / name.removesuffix(".jj") for name in kinds if name.endswith(".jj"))
        for folder in (*self._top.parents, *inner):
            if os.path.exists(folder / ".jj") and not os.path.exists(folder / ".git"):
                return False
        return bool(self._repository) or not self._git_indexes

    def _settled(self, path: str) -> int:
        """Returns a path's stamp, unless the path may have changed since this lookup began to read."""
        ctime = (stamp := _stamp(path)) % _CTIME_RANGE
        # Timestamps advance in ticks, which on some file systems are whole seconds.
        tick = 20_000_000 if ctime % 10**9 else 2 * 10**9
        return _UNSETTLED if self._began - tick < ctime < time.time_ns() + tick else stamp


def _stamp(path: str) -> int:
    try:
        info = os.stat(path)
    except OSError:
        return _MISSING
    # When a parent is renamed, another folder with the very same ctime can take this path.
    return info.st_ino * _CTIME_RANGE + info.st_ctime_ns


def _any_changed(stamps: dict[str, int]) -> bool:
    return any(_stamp(path) != stamp for path, stamp in stamps.items())


_indexes: dict[Path, _Index] = {}
_indexes_lock = threading.Lock()


def listing(folder: Path, quick: bool = False) -> Listing:
    """Returns the entries below a folder. Raises `tree.UnsafeIgnoreFile`.

    In a large tree, a `quick` lookup can miss a deep change of the last fraction of a second.
    """
    with _indexes_lock:
        index = _indexes.get(folder) or _indexes.setdefault(folder, _Index(folder))
        if len(_indexes) > _MAX_INDEXES:
            # The smallest is the cheapest to build again.
            del _indexes[min(_indexes.keys() - {folder}, key=lambda each: _indexes[each].size)]
    return index.listing(quick)


def is_built(folder: Path) -> bool:
    """Whether a lookup need not wait for the first walk of a folder."""
    return (index := _indexes.get(folder)) is not None and index.is_built


def forget_unused() -> bool:
    """Frees the names of the folders that nobody has searched for a while. True if there were any."""
    with _indexes_lock:
        unused = [top for top, index in _indexes.items() if time.monotonic() - index.used > _UNUSED_SECONDS]
        for top in unused:
            del _indexes[top]
        if unused and not _indexes:
            git_index.forget_tracked()
    return bool(unused)
