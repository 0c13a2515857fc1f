"""Tells which of a listing's files are text, without opening every one. Does blocking I/O."""

import codecs
import os
import stat
from collections import defaultdict
from collections.abc import Container, Iterator
from pathlib import Path
from typing import Literal

from harness_server.common.regex import lazy_regex
from harness_server.tools.files import content
from harness_server.workspace.file_index import Listing

# How much of a file is checked for bytes that are not UTF-8.
_CHECKED_BYTES = 1 << 20
# In a listing of up to this many files, each is opened.
_ALL_CHECKED = 500
_SAMPLE = 20
_MAX_KINDS = 200
_PLAIN_GLOB = lazy_regex(r"\*\.[\w-]+|\.?[\w-]+")

Gap = Literal["binary", "link", "unreadable", "not UTF-8"]


class TextFiles:
    """A listing's regular files, grouped by suffix, or by name if they have none."""

    def __init__(self, listing: Listing) -> None:
        self.names = [name for name in listing.names if name not in listing.kinds]
        self.links = [name for name in listing.names if listing.kinds.get(name) == "link"]
        self._groups: defaultdict[str, list[str]] = defaultdict(list)
        for name in self.names:
            self._groups[_group(name)].append(name)
        self._likely_binary: list[str] | None = None

    def check(self, folder: Path) -> Iterator[tuple[str, Gap | None]]:
        """Opens the files that may well be binary, and yields what it finds. The rest count as text."""
        is_large = len(self.names) > _ALL_CHECKED
        if is_large and self._likely_binary is not None:
            yield from ((name, _gap(folder, name)) for name in self._likely_binary)
            return
        binary = []
        for group in self._groups.values():
            sample = group[:: len(group) // _SAMPLE + 1]
            if is_large and not any(_gap(folder, name) for name in sample):
                continue
            for name in group:
                if gap := _gap(folder, name):
                    binary.append(name)
                yield name, gap
        self._likely_binary = binary

    def binary_kinds(self) -> tuple[list[str], list[str]]:
        """Returns a glob for each group in which `check` found a binary file, and all those groups' files."""
        globs = sorted(filter(_PLAIN_GLOB.fullmatch, set(map(_group, self._likely_binary or ()))))[
            :_MAX_KINDS
        ]
        # "*.bin" also fits ".bin", which has no suffix.
        keys = {*globs, *(glob.removeprefix("*") for glob in globs)}
        return globs, [name for key in keys for name in self._groups.get(key, ())]

    def suffixes(self, gaps: Container[str]) -> set[str]:
        """Returns the suffixes of the files that are not among `gaps`."""
        groups = self._groups.values()
        return {suffix(group[0]) for group in groups if any(name not in gaps for name in group)} - {""}


def text_files(listing: Listing) -> TextFiles:
    derived = listing.derived
    files: TextFiles = derived.get(__name__) or derived.setdefault(__name__, TextFiles(listing))
    return files


def suffix(name: str) -> str:
    stem, dot, end = name.rpartition("/")[2].rpartition(".")
    return dot + end.lower() if stem else ""


def _group(name: str) -> str:
    """Returns a glob that fits the names with this one's suffix, or if it has none, this name."""
    stem, dot, end = (base := name.rpartition("/")[2]).rpartition(".")
    return f"*{dot}{end}" if stem else base


def _gap(folder: Path, name: str) -> Gap | None:
    return sniff(f"{folder}/{name}", checks_encoding=False)[1]


def sniff(path: str, checks_encoding: bool = True) -> tuple[bytes, Gap | None]:
    """Returns a text file's first bytes (empty for anything else), and why a search may miss matches."""
    try:
        if not stat.S_ISREG(mode := os.lstat(path).st_mode):
            return b"", "link" if stat.S_ISLNK(mode) else None
        with open(path, "rb", buffering=0) as file:
            if content.is_binary(start := file.read(content.SNIFF_BYTES)):
                return b"", "binary"
            if not checks_encoding or start.startswith(content.UTF16_BOMS):
                return start, None
            rest = file.read(_CHECKED_BYTES) if len(start) == content.SNIFF_BYTES else b""
    except FileNotFoundError:
        return b"", None
    except OSError:
        return b"", "unreadable"
    try:
        codecs.getincrementaldecoder("utf-8")().decode(start + rest, final=len(rest) < _CHECKED_BYTES)
    except UnicodeDecodeError:
        return start, "not UTF-8"
    return start, None
