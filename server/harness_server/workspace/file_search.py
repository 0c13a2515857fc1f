"""Fuzzy search of a folder's file names, for path completion in clients. Does blocking I/O."""

import os
import re
from collections.abc import Callable, Iterator
from itertools import chain, islice
from pathlib import Path

from msgspec import Struct

from harness_server.workspace import early_names, file_index, tree
from harness_server.workspace.file_index import Listing

# Up to this many matches are kept, for the next keystroke to narrow.
_MAX_NARROWED = 500


class _Names:
    """A listing's names, shortest first, joined into strings so that one `find` looks through them all."""

    def __init__(self, listing: Listing) -> None:
        self._names = sorted(listing.names, key=len)
        self._paths = "\0".join(["", *self._names]).lower()
        self._bases = "\0".join(["", *(name.rpartition("/")[2] for name in self._names)]).lower()
        # The last query that few names contain, and those names.
        self._narrowed: tuple[str, list[str]] | None = None

    def starting(self, query: str) -> Iterator[str]:
        return self._find(self._bases, f"\0{query}")

    def containing(self, query: str) -> Iterator[str]:
        """Yields the names whose last part starts with `query`, then those that have it there, or at all."""
        if (few := self._few_containing(query)) is not None:
            return iter(sorted(few, key=lambda name: _rank(name.rpartition("/")[2].lower(), query)))
        places = (self._bases, f"\0{query}"), (self._bases, query), (self._paths, query)
        return chain.from_iterable(self._find(*place) for place in places)

    def with_letters(self, query: str) -> Iterator[str]:
        """Yields the names that have the query's letters in order."""
        # Each gap stops at the next wanted letter, so that matching never backtracks.
        gaps = (f"[^\0{letter}]*+{letter}" for letter in map(re.escape, query))
        row, counted = -1, 0
        for found in re.finditer("\0" + "".join(gaps), self._paths):
            row, counted = row + self._paths.count("\0", counted, found.end()), found.end()
            yield self._names[row]

    def _few_containing(self, query: str) -> list[str] | None:
        """Returns all the names that contain `query`, unless there are many."""
        if (last := self._narrowed) and last[0] in query:
            return [name for name in last[1] if query in name.lower()]
        found = list(islice(self._find(self._paths, query), _MAX_NARROWED + 1))
        if not query or len(found) > _MAX_NARROWED:
            return None
        self._narrowed = query, found
        return found

    def _find(self, text: str, wanted: str) -> Iterator[str]:
        row, start = -1, 0
        while wanted and (at := text.find(wanted, start)) >= 0:
            row, start = row + text.count("\0", start, at + 1), at + 1
            yield self._names[row]


class Matches(Struct, frozen=True):
    names: list[str] = []
    # Whether only a part of the folder was looked through.
    partial: bool = False


def matching_files(
    folder: Path,
    query: str,
    may_show: Callable[[Path], bool],
    limit: int,
    find_ripgrep: Callable[[], str | None] = lambda: None,
) -> Matches:
    """Returns the best names that contain the query, or if none does, that have its letters in order."""
    if "\0" in query:
        return Matches()

    def best(names: Iterator[str]) -> list[str]:
        shown = (n for n in _unique(names) if may_show(folder / n) and os.path.lexists(folder / n))
        return list(islice(shown, limit))

    try:
        if early := early_names.until_indexed(folder, find_ripgrep):
            # The first letters fit many names, so even a sample fills the menu.
            if len(found := best(_names(early.listing).starting(query.lower()))) == limit:
                return Matches(found)
            early.walked.wait()
            if early.is_whole and (found := best(_names(early.listing).containing(query.lower()))):
                return Matches(found)
        listing = file_index.listing(folder, quick=True)
        if listing.is_cut and (part := _typed_folder(folder, query)):
            inside = matching_files(folder / part, query[len(part) + 1 :], may_show, limit, find_ripgrep)
            return Matches([f"{part}/{name}" for name in inside.names], inside.partial)
        if found := best(_names(listing).containing(query.lower())):
            return Matches(found, listing.is_cut)
        # The quick lookup may have missed a file that was made a moment ago.
        names = _names(listing := file_index.listing(folder))
        found = best(names.containing(query.lower())) or best(names.with_letters(query.lower()))
        return Matches(found, listing.is_cut)
    except tree.UnsafeIgnoreFile:
        return Matches()


def _names(listing: Listing) -> _Names:
    names: _Names = listing.derived.get(__name__) or listing.derived.setdefault(__name__, _Names(listing))
    return names


def _rank(base: str, query: str) -> int:
    return 0 if base.startswith(query) else 1 if query in base else 2


def _unique(names: Iterator[str]) -> Iterator[str]:
    seen = set()
    for name in names:
        if name not in seen:
            seen.add(name)
            yield name


def _typed_folder(folder: Path, query: str) -> str | None:
    """Returns the subfolder that the query starts with. A tree too large to list is completed from there."""
    part, slash, _ = query.partition("/")
    is_folder = os.path.isdir(folder / part) and not os.path.islink(folder / part)
    return part if slash and is_folder and part not in ("", ".", "..", ".git") else None
