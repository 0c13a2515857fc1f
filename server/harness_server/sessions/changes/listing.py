"""Lists changed files with their counts, and serves one file's diff in parts. Does blocking I/O."""

import hashlib
import os
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress

from msgspec import Struct

from harness_protocol.changes import ChangedFile, DiffPart
from harness_protocol.errors import Conflict, InvalidParams
from harness_server.common.diff import format_hunks
from harness_server.common.text import clean
from harness_server.workspace.checkpoints import FileChange, patches
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.values import CheckpointError, Open, split_version

MAX_FILES = 500
# In characters. With every one escaped, a page's names or a part still fit a frame.
_MAX_TEXT = 80_000
_PART_LINES = 1000
_MAX_COUNTED = 20_000
_MAX_COMPARED = 50
# A plain hash of a file would let a viewer test guesses at a secret that its diff hides.
_KEY = secrets.token_bytes(16)
# Every empty file is like every other, so none counts as renamed. The second id is git's.
_EMPTY = content_id(b""), "e69de29bb2d1d6434b8b29ae775ad8c2e48c5391"

# The lines added and removed, or else a note, by the two versions.
_counted: dict[tuple[str | None, str | None], tuple[int, int, str | None]] = {}


class Entry(Struct, frozen=True):
    """One row of the list. `path` and `old_path` are absolute."""

    path: str
    before: str | None
    after: str | None
    old_path: str | None = None

    @property
    def version(self) -> str:
        return digest(self)

    @property
    def paths(self) -> list[str]:
        return [self.path, self.old_path] if self.old_path else [self.path]


# Gives what opens these entries' versions, so that a worktree can read them all with one process.
Load = Callable[[Sequence[Entry]], Open]

# What `_find_sources` gave for these entries, since a screen asks for the same list again and again.
_sources: dict[tuple[Entry, ...], dict[Entry, Entry]] = {}


def digest(value: object) -> str:
    return hashlib.blake2b(ascii(value).encode(), key=_KEY, digest_size=12).hexdigest()


def entries_of(changes: Sequence[FileChange], load: Load) -> list[Entry]:
    """Makes an entry of each change, and one of a deleted and an added file with similar content."""
    deleted: dict[str, list[FileChange]] = {}
    for change in changes:
        if change.before and not change.after and (key := split_version(change.before)[1]) not in _EMPTY:
            deleted.setdefault(key, []).append(change)
    entries = []
    for change in changes:
        if change.after and not change.before and (same := deleted.get(split_version(change.after)[1])):
            source = same.pop(0)
            entries.append(Entry(change.path, source.before, change.after, source.path))
        else:
            entries.append(Entry(change.path, change.before, change.after))
    moved = {entry.old_path for entry in entries}
    return _join_edited_moves([entry for entry in entries if entry.path not in moved], load)


def _join_edited_moves(entries: list[Entry], load: Load) -> list[Entry]:
    lone = tuple(entry for entry in entries if not (entry.before and entry.after))
    if len(lone) > MAX_FILES or all(each.before for each in lone) or all(each.after for each in lone):
        return entries
    if (sources := _sources.get(lone)) is None:
        sources = _find_sources(lone, load(lone))
        if len(_sources) >= _MAX_COMPARED:
            _sources.clear()
        _sources[lone] = sources
    moved = set(sources.values())
    return [
        Entry(each.path, old.before, each.after, old.path) if (old := sources.get(each)) else each
        for each in entries
        if each not in moved
    ]


def _find_sources(entries: Sequence[Entry], open_version: Open) -> dict[Entry, Entry]:
    """Pairs each added file with the deleted one that it is most like, if they share most of their lines."""
    deleted: dict[Entry, set[int]] = {}
    added: dict[Entry, set[int]] = {}
    for entry in entries:
        with suppress(patches.NotText, CheckpointError):
            old, new = patches.sides(open_version, entry.before, entry.after, str)
            if lines := {hash(line) for line in old or new if line.strip()}:
                (deleted if old else added)[entry] = lines
    pairs = [
        (len(old & new) / max(len(old), len(new)), source, target)
        for source, old in deleted.items()
        for target, new in added.items()
    ]
    sources = {}
    for shared, source, target in sorted(pairs, key=lambda pair: -pair[0]):
        if shared > 0.5 and source in deleted and target not in sources:
            sources[target] = source
            del deleted[source]
    return sources


def find(entries: Sequence[Entry], path: str, version: str, hunk: str | None = None) -> Entry:
    for entry in entries:
        if entry.version == version:
            if hunk and entry.old_path:
                raise InvalidParams(
                    f"{path} was renamed, so it can only be taken back whole. Leave out `hunk`."
                )
            return entry
    raise Conflict(f"{path} has changed since its diff was shown. Look at it again.", kind="stale")


def name_of(path: str, root: str) -> str:
    return clean(path.removeprefix(os.path.join(root, "")))


def page(
    entries: Sequence[Entry], root: str, offset: int, limit: int, load: Load
) -> tuple[list[ChangedFile], int | None]:
    """Returns the files from `offset` on that fit a page, and the next page's offset."""
    chosen: list[Entry] = []
    size = 0
    for entry in entries[offset : offset + min(limit, MAX_FILES)]:
        if (size := size + sum(map(len, entry.paths))) > _MAX_TEXT and chosen:
            break
        chosen.append(entry)
    known = [_counted.get((entry.before, entry.after)) for entry in chosen]
    open_version = load([entry for entry, counts in zip(chosen, known, strict=True) if not counts])
    files = []
    for entry, counts in zip(chosen, known, strict=True):
        added, removed, note = counts or _count(entry, open_version)
        status = "added" if not entry.before else "modified" if entry.after else "deleted"
        status, old_path = ("renamed", name_of(entry.old_path, root)) if entry.old_path else (status, None)
        old_mode, new_mode = (side and side.split()[0] for side in (entry.before, entry.after))
        name = name_of(entry.path, root)
        files.append(
            ChangedFile(name, status, added, removed, entry.version, old_path, old_mode, new_mode, note)
        )
    end = offset + len(files)
    return files, end if end < len(entries) else None


def part(entry: Entry, offset: int, load: Load, hide: Callable[[str], str]) -> DiffPart:
    try:
        old, new = patches.sides(load([entry]), entry.before, entry.after, hide)
    except (patches.NotText, CheckpointError):
        return DiffPart("", None, 0)
    rest = clean("".join(format_hunks(patches.opcodes(old, new), old, new)))[offset:]
    *lines, unfinished = rest[:_MAX_TEXT].split("\n", _PART_LINES)
    text = "".join(f"{line}\n" for line in lines) or unfinished
    return DiffPart(text, offset + len(text) if len(text) < len(rest) else None, rest.count("\n", len(text)))


def _count(entry: Entry, open_version: Open) -> tuple[int, int, str | None]:
    if entry.before and entry.after and split_version(entry.before)[1] == split_version(entry.after)[1]:
        return 0, 0, None
    counts: tuple[int, int, str | None]
    try:
        found = patches.opcodes(*patches.sides(open_version, entry.before, entry.after, str))
        edits = [each for each in found if each[0] != "equal"]
        counts = sum(each[4] - each[3] for each in edits), sum(each[2] - each[1] for each in edits), None
    except patches.NotText as why:
        counts = 0, 0, str(why)
    except CheckpointError as error:
        return 0, 0, str(error)
    if len(_counted) >= _MAX_COUNTED:
        _counted.clear()
    _counted[entry.before, entry.after] = counts
    return counts
