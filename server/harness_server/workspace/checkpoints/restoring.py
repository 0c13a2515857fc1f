"""Writes one path of a transaction: stages its new version, swaps it in, and swaps it back. Blocking I/O.

The old version is moved into the staging folder, so going back needs no room on the disk. What that folder
holds shows how far a killed process came. Every method can be run again.
"""

import os
import shutil
import stat
from contextlib import suppress
from pathlib import Path
from typing import BinaryIO

from msgspec import Struct

from harness_server.common.safe_files import copy_attributes, open_real, real_folder
from harness_server.workspace.checkpoints.disk import set_permissions, version_on_disk
from harness_server.workspace.checkpoints.values import Open, is_folder, split_version

NOT_EMPTY = "it is a folder with other files in it"
# Running the code makes these again, so they do not keep a folder from being removed.
_CACHES = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_CHUNK = 1 << 20


class Changed(Exception):
    """Raised with the reason why a path is not as the write expects."""


class Write(Struct, frozen=True):
    path: str
    # The version on disk, and the one to put there.
    old: str | None
    new: str | None
    # Overwrites the file, so that its other hard links change too.
    in_place: bool = False
    # Where its versions wait, less a suffix. The transaction sets it.
    staged: str = ""

    @property
    def only_mode(self) -> bool:
        return bool(self.old and self.new and same_content(self.old, self.new))

    def stage(self, open_version: Open) -> None:
        if self.only_mode:
            return
        with real_folder(Path(self.staged).parent, create=True) as folder:
            if not self.new:
                return
            name, mode = f"{os.path.basename(self.staged)}.new", split_version(self.new)[0]
            if stat.S_ISDIR(mode):
                os.mkdir(name, dir_fd=folder)
                return
            with open_version(self.new) as source:
                if stat.S_ISLNK(mode):
                    os.symlink(source.read(), name, dir_fd=folder)
                    return
                self._copy(source, self._draft, mode)
        if self.in_place:
            with open(self.path, "rb", opener=open_real) as source:
                self._copy(source, self._backup, 0o600)

    def apply(self) -> None:
        if self._is_done():
            return
        now = version_on_disk(self.path)
        if now == self.new or (is_folder(now) and is_folder(self.new)):
            return
        cut_off = self._is_torn() if self.in_place else now is None and os.path.lexists(self._backup)
        if not (cut_off or now == self.old or (is_folder(now) and is_folder(self.old))):
            raise Changed("it has changed since" if now else "it has been deleted since")
        if self.only_mode:
            set_mode(self.path, self.new)
        elif self.in_place:
            self._overwrite(self._draft, self.new)
            _rename(self._draft, f"{self.staged}.done")
        else:
            if now:
                self._set_aside(now)
            if self.new:
                _rename(self._draft, self.path)

    def roll_back(self) -> None:
        if not (self.only_mode or self._is_done() or os.path.lexists(self._backup)):
            return
        now = version_on_disk(self.path)
        if now == self.old or (is_folder(now) and is_folder(self.old)):
            return
        is_new = now == self.new or (is_folder(now) and is_folder(self.new))
        if self.in_place and self._is_done() and is_new:
            _rename(f"{self.staged}.done", self._draft)
        if not (is_new or (self._is_torn() if self.in_place else not now and not self._is_done())):
            if self._is_done():
                raise Changed("it has changed since")
        elif self.only_mode:
            set_mode(self.path, self.old)
        elif self.in_place:
            self._overwrite(self._backup, self.old)
        else:
            if is_folder(now) and os.listdir(self.path):
                raise Changed(NOT_EMPTY)
            if now:
                _rename(self.path, self._draft)
            if self.old:
                _rename(self._backup, self.path)

    @property
    def _draft(self) -> str:
        return f"{self.staged}.new"

    @property
    def _backup(self) -> str:
        return f"{self.staged}.old"

    def _is_done(self) -> bool:
        if self.only_mode or not self.new:
            return os.path.lexists(self._backup)
        return os.path.isdir(os.path.dirname(self.staged)) and not os.path.lexists(self._draft)

    def _copy(self, source: BinaryIO, target: str, mode: int) -> None:
        with real_folder(Path(target).parent) as folder:
            flags = os.O_WRONLY | os.O_CREAT | os.O_EXCL
            descriptor = os.open(os.path.basename(target), flags, 0o600, dir_fd=folder)
        with open(descriptor, "wb") as file:
            shutil.copyfileobj(source, file, _CHUNK)
            file.flush()
            with suppress(OSError):
                old = os.lstat(self.path)
                os.fchown(descriptor, old.st_uid, old.st_gid)
                if stat.S_ISREG(old.st_mode):
                    with real_folder(Path(self.path).parent) as parent:
                        copy_attributes(parent, os.path.basename(self.path), descriptor)
            os.fchmod(descriptor, 0o600 if self.in_place else stat.S_IMODE(mode))
            os.fsync(descriptor)

    def _set_aside(self, now: str) -> None:
        if is_folder(now):
            if others_in(self.path):
                raise Changed(NOT_EMPTY)
        elif self.new and not is_folder(self.new):
            # With a link, the path is never missing. Not every file system has them.
            with suppress(OSError):
                os.link(self.path, self._backup, follow_symlinks=False)
                return
        _rename(self.path, self._backup)

    def _overwrite(self, source: str, version: str | None) -> None:
        with open(source, "rb", opener=open_real) as data, open(self.path, "r+b", opener=open_real) as file:
            shutil.copyfileobj(data, file, _CHUNK)
            file.truncate()
            os.fsync(file.fileno())
        if version and os.lstat(self.path).st_mode != split_version(version)[0]:
            set_mode(self.path, version)

    def _is_torn(self) -> bool:
        """Whether an overwrite was cut off: each of the file's bytes is then one of its two versions'."""
        with (
            suppress(FileNotFoundError),
            open(self.path, "rb", opener=open_real) as file,
            open(self._draft, "rb") as new,
            open(self._backup, "rb") as old,
        ):
            while chunk := file.read(_CHUNK):
                one, other = new.read(_CHUNK), old.read(_CHUNK)
                if chunk not in (one, other) and any(
                    chunk[at : at + 1] not in (one[at : at + 1], other[at : at + 1])
                    for at in range(len(chunk))
                ):
                    return False
            return file.tell() >= min(os.fstat(each.fileno()).st_size for each in (new, old))
        return False


def same_content(one: str, other: str) -> bool:
    """Whether two versions are equal, apart from their permissions."""
    (mode, key), (other_mode, other_key) = split_version(one), split_version(other)
    return (stat.S_IFMT(mode), key) == (stat.S_IFMT(other_mode), other_key)


def others_in(folder: str) -> list[str]:
    """Returns the paths in a folder that keep it from being removed."""
    with os.scandir(folder) as entries:
        return [each.path for each in entries if not (each.name in _CACHES and each.is_dir())]


def set_mode(path: str, version: str | None, more: int = 0) -> None:
    """Gives `path` the permissions of `version`, and keeps the bits that versions do not record."""
    assert version
    set_permissions(path, split_version(version)[0] | more)


def _rename(source: str, target: str) -> None:
    with real_folder(Path(source).parent) as old, real_folder(Path(target).parent) as new:
        os.rename(os.path.basename(source), os.path.basename(target), src_dir_fd=old, dst_dir_fd=new)
