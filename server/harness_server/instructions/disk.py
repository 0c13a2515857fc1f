"""Lists directories and reads instruction files, at a bounded cost whatever is on disk."""

import os
import stat
from collections.abc import Collection
from itertools import islice
from pathlib import Path

from msgspec import Struct

from harness_server.common.text import decode

MAX_FILE_BYTES = 4 << 20
_MAX_LISTED = 2000


class UnusableFile(Exception):
    """Raised for a file that cannot be used as instructions. `quiet` means that no warning is needed."""

    def __init__(self, reason: str, *, quiet: bool = False) -> None:
        super().__init__(reason)
        self.quiet = quiet


class Source(Struct, frozen=True):
    text: str
    # Whether some bytes were not text, and became U+FFFD.
    damaged: bool = False


def read(path: Path) -> Source:
    """Reads an instruction file as text. Raises `UnusableFile`."""
    try:
        mode = os.stat(path).st_mode
        if not stat.S_ISREG(mode):
            raise UnusableFile("it is a directory" if stat.S_ISDIR(mode) else "it is not a regular file")
        # The file may have become a FIFO since the stat, and opening one waits for a writer.
        with open(path, "rb", opener=lambda name, flags: os.open(name, flags | os.O_NONBLOCK)) as file:
            data = file.read(MAX_FILE_BYTES + 1) or b""
    except OSError as error:
        if os.path.islink(path) and not os.path.exists(path):
            raise UnusableFile("it is a dangling link") from error
        raise UnusableFile(f"it is unreadable ({error.strerror})") from error
    if len(data) > MAX_FILE_BYTES:
        raise UnusableFile("it is over 4 MiB")
    text = decode(data)
    if "\0" in text:
        raise UnusableFile("it is binary; if it is meant as text, save it as UTF-8")
    return Source(text.replace("\r\n", "\n"), text.count("\ufffd") > data.count("\ufffd".encode()))


def size(path: Path) -> int:
    try:
        status = os.stat(path)
    except (OSError, ValueError):
        return 0
    return status.st_size if stat.S_ISREG(status.st_mode) else 0


def spellings(directory: Path, names: Collection[str]) -> dict[str, list[str]]:
    """Maps each of `names`, which are relative paths, to the directory's entries that match it in any case.

    The entries come from a listing, because macOS and Windows open `AGENTS.md` when the file is `agents.md`.
    """
    listed = _listing(directory, {name.partition("/")[0] for name in names})
    found = {}
    for name in names:
        first, _, rest = name.partition("/")
        matches = listed.get(first.casefold(), [])
        if rest:
            matches = [f"{at}/{end}" for at in matches for end in spellings(directory / at, [rest])[rest]]
        found[name] = sorted(matches)
    return found


def _listing(directory: Path, wanted: Collection[str]) -> dict[str, list[str]]:
    try:
        with os.scandir(directory) as entries:
            names = [entry.name for entry in islice(entries, _MAX_LISTED)]
            if len(names) == _MAX_LISTED:
                # Listing a huge directory is slow, so on a case-sensitive disk probe the likely spellings.
                probed = _probe(directory, wanted)
                ignores_case = any(os.path.lexists(directory / name.swapcase()) for name in probed)
                names += [entry.name for entry in entries] if ignores_case else probed
    except (FileNotFoundError, NotADirectoryError, ValueError):
        names = []
    except OSError:
        # A directory that cannot be listed may still allow opening a file by name.
        names = [name for name in wanted if os.path.lexists(directory / name)]
    by_folded: dict[str, list[str]] = {name.casefold(): [] for name in wanted}
    for name in {name for name in names if name.casefold() in by_folded}:
        by_folded[name.casefold()].append(name)
    return by_folded


def _probe(directory: Path, wanted: Collection[str]) -> list[str]:
    likely = {form for name in wanted for form in (name, name.lower(), name.upper(), name.capitalize())}
    return [name for name in likely if os.path.lexists(directory / name)]
