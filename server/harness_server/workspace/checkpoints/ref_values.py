"""Works out how changes to git's files move its refs, which can be loose or packed.

A ref's value is in its own file, or else in `packed-refs`. Anyone can repack at any time, so one file's
change does not show later what it meant. A move is therefore recorded when it happens, as a change to a path
that no file has, such as `refs/heads/main/@{0}`, whose versions hold the values themselves.
"""

import os
import re
from collections.abc import Callable, Iterable, Sequence
from urllib.parse import quote, unquote

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import open_real
from harness_server.common.text import clean
from harness_server.workspace.checkpoints.values import FileChange, is_folder, make_version, split_version

PACKED = "packed-refs"
PACKED_REF = lazy_regex(r"^([0-9a-f]{40,64}) (refs/.*)\n(?:\^[0-9a-f]+\n)?", re.MULTILINE)
SUFFIX = "/@{0}"
# The value of a file that git cannot read as a ref. Its content stays out of the log.
BROKEN = "broken"
_VALUE = lazy_regex(rb"\s*(?:([0-9a-f]{64}|[0-9a-f]{40})|ref:\s*(refs/\S{1,1000}))\s*")
_SEARCHES_BEFORE_PARSING = 50


def is_ref(name: str) -> bool:
    """Whether a name is that of a ref which all worktrees share."""
    is_own = name.startswith(("refs/bisect/", "refs/rewritten/", "refs/worktree/"))
    return name.startswith("refs/") and not is_own and not name.endswith((".lock", SUFFIX))


def loose_value(data: bytes) -> str:
    found = _VALUE.fullmatch(data)
    return BROKEN if not found else found[1].decode() if found[1] else f"ref: {os.fsdecode(found[2])}"


def value_in(version: str | None) -> str | None:
    return version and unquote(split_version(version)[1][:-1], errors="surrogateescape")


def _as_version(value: str | None) -> str | None:
    # The dot keeps a name that ends in "-" from looking like a folder's version.
    return value and make_version(0, f"{quote(os.fsencode(value), safe='')}.")


def locate(path: str, own: str | None) -> tuple[str, str] | None:
    """Splits the path of a ref or of `packed-refs` into git folder and name. `own` is `own_git_folder`."""
    if "/refs/" not in path and not path.endswith(PACKED):
        return None
    above, found, _ = path.partition("/.git/")
    if not (top := own if own and path.startswith(f"{own}/") else found and f"{above}/.git"):
        return None
    name = path[len(top) + 1 :]
    if name.startswith("modules/"):
        starts = [each.start() for each in re.finditer(rf"/(?=refs/|{PACKED}$)", name)]
        # A submodule's own name can have such a part.
        real = [at for at in starts if os.path.isdir(f"{top}/{name[:at]}/objects")]
        if not (starts := real or [at for at in starts[:1] if not name[:at].endswith("/logs")]):
            return None
        top, name = f"{top}/{name[: starts[0]]}", name[starts[0] + 1 :]
    return (top, name) if name == PACKED or is_ref(name) else None


class Packed:
    """One version of `packed-refs`. It can be large, so it is parsed only if that pays."""

    def __init__(self, data: bytes) -> None:
        self._data, self._searches = data, 0
        self._all: dict[str, str] | None = None

    def all(self) -> dict[str, str]:
        if self._all is None:
            self._all = {name: value for value, name in PACKED_REF.findall(os.fsdecode(self._data))}
        return self._all

    def get(self, name: str) -> str | None:
        self._searches += 1
        if self._searches > _SEARCHES_BEFORE_PARSING:
            return self.all().get(name)
        end = self._data.find(line := os.fsencode(f" {name}\n"))
        entry = self._data[self._data.rfind(b"\n", 0, end) + 1 : end + len(line)] if end > 0 else b""
        return found[1] if (found := PACKED_REF.match(os.fsdecode(entry))) else None

    def differences(self, other: "Packed") -> set[str]:
        lines = set(self._data.split(b"\n")).symmetric_difference(other._data.split(b"\n"))
        names = (os.fsdecode(line.partition(b" ")[2]) for line in lines)
        return {name for name in names if is_ref(name) and ".." not in name and "\0" not in name}


class RefFiles:
    """The refs at one moment. `read` returns a file's content then, or None if there was no file."""

    def __init__(self, read: Callable[[str], bytes | None], packed: dict[str, Packed] | None = None) -> None:
        self._read, self._packed = read, packed or {}

    def packed(self, folder: str) -> Packed:
        if folder not in self._packed:
            self._packed[folder] = Packed(self._read(f"{folder}/{PACKED}") or b"")
        return self._packed[folder]

    def version(self, folder: str, name: str) -> str | None:
        data = self._read(f"{folder}/{name}")
        return _as_version(self.packed(folder).get(name) if data is None else loose_value(data))


def moves(places: Iterable[tuple[str, str]], before: RefFiles, after: RefFiles) -> list[FileChange]:
    """Returns the moves that changes to the files at `places`, as `locate` gives them, have made."""
    refs = set(places)
    for folder, _ in (packed := {place for place in refs if place[1] == PACKED}):
        refs.update((folder, name) for name in before.packed(folder).differences(after.packed(folder)))
    found = ((place, before.version(*place), after.version(*place)) for place in sorted(refs - packed))
    return [
        FileChange(clean(f"{folder}/{name}{SUFFIX}"), old, new)
        for (folder, name), old, new in found
        if old != new
    ]


def sides(
    changes: Sequence[FileChange], content: Callable[[str], bytes], unchanged: Callable[[str], bytes | None]
) -> tuple[RefFiles, RefFiles]:
    """Returns the refs before and after changes that were made together. `unchanged` reads other files."""

    def side(versions: dict[str, str | None]) -> RefFiles:
        def read(path: str) -> bytes | None:
            if path not in versions:
                return unchanged(path)
            return content(version) if (version := versions[path]) and not is_folder(version) else None

        return RefFiles(read)

    return side({c.path: c.before for c in changes}), side({c.path: c.after for c in changes})


def moves_on_disk(
    changes: Sequence[FileChange], content: Callable[[str], bytes], own: str | None
) -> list[FileChange]:
    """Returns the moves in changes that have just been made, or are about to be."""
    places = filter(None, (locate(change.path, own) for change in changes))
    return moves(places, *sides(changes, content, read_from_disk))


def read_from_disk(path: str) -> bytes | None:
    if not os.path.lexists(path) or (os.path.isdir(path) and not os.path.islink(path)):
        return None
    try:
        with open(path, "rb", opener=open_real) as file:
            return file.read(-1 if path.endswith(PACKED) else 4096) or b""
    except FileNotFoundError:
        return None
    except OSError:
        return b""
