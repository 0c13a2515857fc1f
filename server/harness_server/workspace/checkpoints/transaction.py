"""Changes many files so that a kill or a full disk never leaves the job half done. Blocking I/O."""

import errno
import json
import os
import secrets
import stat
from collections.abc import Callable, Collection, Iterable, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import asdict, astuple, replace

from harness_server.common.removal import remove_folder
from harness_server.common.safe_files import real_folder, write_private
from harness_server.workspace.checkpoints.disk import why_not
from harness_server.workspace.checkpoints.restoring import Changed, Write, set_mode
from harness_server.workspace.checkpoints.values import CheckpointError, Open, folder_version, is_folder

# The group that holds every write.
ALL = ""
ROLLED_BACK = "it goes together with a file that could not be written"
_NO_ROOM = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG)
# The suffixes of the intent file. A rename needs no room, so the state can change on a full disk.
_STAGING, _WRITING, _REVERTING = ".staging", ".writing", ".reverting"


class Transaction(Struct):
    """A set of writes, with an intent file from which the next process can finish it.

    The order is `stage`, `apply`, then the caller's commit or `roll_back`, and last `close`.
    """

    file: Path
    writes: list[Write]
    # The writes at or below each of these folders are made all together or not at all.
    groups: list[str]
    # What the caller needs to finish its own part.
    note: str
    # The reason for each write that could not be staged, by path.
    refused: dict[str, str] = field(default_factory=dict)

    @classmethod
    def new(cls, folder: Path, writes: Sequence[Write], groups: Iterable[str], note: str) -> "Transaction":
        name, paths = secrets.token_hex(8), {write.path for write in writes}
        # Removals go first, from the inside out, to make way where a folder becomes a file.
        removals = sorted((each for each in writes if not each.new), key=lambda each: each.path, reverse=True)
        ordered = [*removals, *sorted((each for each in writes if each.new), key=lambda each: each.path)]
        staged = [
            replace(write, staged=f"{_lasting_parent(write.path, paths)}/.harness-{name}/{index}")
            for index, write in enumerate(ordered)
        ]
        return cls(folder / f"{name}{_STAGING}", staged, list(groups), note)

    @classmethod
    def unfinished(cls, folder: Path) -> list["Transaction"]:
        found = []
        for file in (each for state in (_STAGING, _WRITING, _REVERTING) for each in folder.glob(f"*{state}")):
            stored = json.loads(file.read_bytes())
            found.append(cls(file, **stored | {"writes": [Write(*each) for each in stored["writes"]]}))
        return found

    @property
    def id(self) -> str:
        return self.file.stem

    @property
    def is_writing(self) -> bool:
        return self.file.suffix == _WRITING

    @property
    def _folders(self) -> set[Path]:
        return {Path(write.staged).parent for write in self.writes if not write.only_mode}

    def stage(self, open_version: Open) -> None:
        """Stores the intent and every new content, changing no file. Raises `OSError` on a full disk."""
        self.file.parent.mkdir(0o700, parents=True, exist_ok=True)
        self._save()
        for folder in self._folders:
            _hide_from_git(folder)
        self.refused = _each(self.writes, lambda write: write.stage(open_version))
        if self.refused:
            self._save()
        self._enter(_WRITING)

    def apply(self) -> dict[str, str]:
        """Makes the writes, and returns the reason for each one not made. Raises `OSError` on a full disk."""
        writes = [write for write in self.writes if write.path not in self.refused]
        _unlock_folders(writes)
        left = self.refused | _each(writes, Write.apply)
        failed = tuple(f"{g}/" for g in self.groups if any(f"{path}/".startswith(f"{g}/") for path in left))
        grouped = [each for each in writes if f"{each.path}/".startswith(failed) and each.path not in left]
        stuck = _each(grouped[::-1], Write.roll_back)
        left |= {each.path: ROLLED_BACK for each in grouped if each.path not in stuck}
        _set_folder_modes((each.path, each.old if each.path in left else each.new) for each in writes)
        return left

    def roll_back(self) -> dict[str, str]:
        """Takes back the writes, and returns the reason for each that stays."""
        if self.file.suffix == _STAGING:
            return {}
        self._enter(_REVERTING)
        writes = [write for write in self.writes if write.path not in self.refused]
        _unlock_folders(writes)
        stuck = _each(writes[::-1], Write.roll_back)
        _set_folder_modes((each.path, each.old) for each in writes)
        return stuck

    def close(self) -> None:
        """Deletes what was staged or set aside, and then the intent."""
        with suppress(OSError):
            self._enter(_STAGING)
            for folder in self._folders:
                remove_folder(folder)
            self.file.unlink()

    def _save(self) -> None:
        stored = asdict(self) | {"writes": [astuple(write) for write in self.writes]}
        del stored["file"]
        # `json` is used because msgspec rejects file names that are not UTF-8.
        write_private(self.file, json.dumps(stored).encode())

    def _enter(self, state: str) -> None:
        self.file = self.file.rename(self.file.with_suffix(state))


def with_parents(writes: Sequence[Write]) -> list[Write]:
    """Adds the creation of each missing folder that the writes need."""
    found = {write.path: write for write in writes}
    for write in writes:
        path = os.path.dirname(write.path)
        while write.new and path not in found and not os.path.lexists(path):
            found[path] = Write(path, None, folder_version(0o755))
            path = os.path.dirname(path)
    return list(found.values())


def with_locked_parents(writes: Sequence[Write]) -> list[Write]:
    """Adds each read-only folder that the writes are in, for the transaction to unlock while it runs."""
    found = {write.path: write for write in writes}
    for path in {os.path.dirname(write.path) for write in writes if not write.only_mode} - found.keys():
        with suppress(OSError):
            if stat.S_ISDIR(mode := os.lstat(path).st_mode) and not mode & stat.S_IWUSR:
                found[path] = Write(path, folder_version(mode), folder_version(mode))
    return list(found.values())


def _lasting_parent(path: str, written: Collection[str]) -> str:
    """Returns the nearest writable folder above `path` that is there both before and after the writes."""
    for parent in map(str, Path(path).parents):
        with suppress(OSError):
            mode = 0 if parent in written else os.lstat(parent).st_mode
            if stat.S_ISDIR(mode) and mode & stat.S_IWUSR and os.path.realpath(parent) == parent:
                return parent
    return os.path.dirname(path)


def _hide_from_git(folder: Path) -> None:
    """Creates a staging folder that `git add` passes over, should a kill leave it there for a while."""
    # Deletions alone need no other room, and may be what frees a full disk.
    with suppress(OSError), real_folder(folder, create=True), open(folder / ".gitignore", "xb") as file:
        file.write(b"*\n")


def _each(writes: Sequence[Write], act: Callable[[Write], None]) -> dict[str, str]:
    failed = {}
    for write in writes:
        try:
            act(write)
        except (Changed, CheckpointError) as error:
            failed[write.path] = str(error.__cause__ or error)
        except OSError as error:
            if error.errno in _NO_ROOM:
                raise
            failed[write.path] = why_not(error)
    return failed


def _unlock_folders(writes: Sequence[Write]) -> None:
    """Lets the owner write in the folders that change, since a read-only one cannot be filled or emptied."""
    for write in sorted(writes, key=lambda write: write.path):
        if version := next(filter(is_folder, (write.old, write.new)), None):
            with suppress(OSError):
                set_mode(write.path, version, more=0o700)


def _set_folder_modes(versions: Iterable[tuple[str, str | None]]) -> None:
    for path, version in sorted(versions, reverse=True):
        if is_folder(version):
            with suppress(OSError):
                set_mode(path, version)
