"""Copies ignored files into a new worktree. Does blocking I/O.

They are real copies, which share blocks where the file system can: a hard link would carry writes back to the
checkout. No link is followed, since a command at work in the checkout could swap one in that leads to a key.
"""

import errno
import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from harness_server.common.removal import remove_folder
from harness_server.common.safe_files import real_folder, write_at
from harness_server.workspace.worktrees import relocation

# A copy of dependencies stops short of this much free space, which the daemon and the user need.
RESERVE_BYTES = 500_000_000
_MAX_TEXT_BYTES = 1_000_000
_CHUNK = 1 << 20
# Tools make these again, and they may hold the checkout's code, compiled.
_CACHES = tuple(f"node_modules/{name}" for name in (".cache", ".vite", ".vite-temp", ".vitest", ".tmp"))
_READ = os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK
_CREATE = os.O_WRONLY | os.O_CREAT | os.O_EXCL


class Copier:
    def __init__(self, origin: Path, worktree: Path) -> None:
        self._origin, self._worktree = origin, worktree
        self._relocation = relocation.Relocation(origin, worktree)

    def copy(self, names: Iterable[str]) -> dict[str, str]:
        """Copies each file or folder whole, or not at all. Returns the reason for each that was left out."""
        left_out = {}
        for name in names:
            path = self._worktree / name
            try:
                with (
                    real_folder((self._origin / name).parent) as source,
                    real_folder(path.parent, create=True) as target,
                ):
                    self._entry(name, source, target, is_top=True)
            except (OSError, RecursionError) as error:
                left_out[name] = getattr(error, "strerror", None) or "it is nested too deeply"
                if path.is_dir() and not path.is_symlink():
                    remove_folder(path)
                with suppress(OSError):
                    path.unlink()
        return left_out

    def _entry(self, name: str, source: int, target: int, is_top: bool = False) -> None:
        base = name.rpartition("/")[2]
        mode = os.lstat(base, dir_fd=source).st_mode
        if stat.S_ISLNK(mode):
            os.symlink(self._relocation.link(name, os.readlink(base, dir_fd=source)), base, dir_fd=target)
        elif stat.S_ISREG(mode):
            with _opened(base, _READ, source) as old, _opened(base, _CREATE, target, mode & 0o777) as new:
                self._file(name, old, new, is_top)
        elif stat.S_ISDIR(mode) and not name.endswith(_CACHES):
            os.mkdir(base, mode & 0o777 | 0o700, dir_fd=target)
            with _opened(base, _READ, source) as old, _opened(base, _READ, target) as new:
                for inner in os.listdir(old):
                    # A tool may be at work there.
                    with suppress(FileNotFoundError):
                        self._entry(f"{name}/{inner}", old, new)

    def _file(self, name: str, old: int, new: int, is_env_file: bool) -> None:
        found = os.fstat(old)
        if found.st_size <= _MAX_TEXT_BYTES and (is_env_file or relocation.holds_paths(name)):
            data = os.pread(old, found.st_size, 0)
            if (changed := self._relocation.text(data)) != data:
                # Its time stamp is new, which outdates any cached bytecode.
                write_at(new, changed, 0)
                return
        disk = os.fstatvfs(new)
        if disk.f_bavail * disk.f_frsize - found.st_size < (0 if is_env_file else RESERVE_BYTES):
            raise OSError(errno.ENOSPC, "the disk is nearly full")
        _copy_bytes(old, new, found.st_size)
        os.utime(new, ns=(found.st_atime_ns, found.st_mtime_ns))


def _copy_bytes(old: int, new: int, size: int) -> None:
    done = 0
    # This call shares blocks on Btrfs, XFS and ZFS. macOS lacks it, and Linux refuses it across file systems.
    with suppress(AttributeError, OSError):
        while done < size and (more := os.copy_file_range(old, new, size - done)):
            done += more
    while done < size and (data := os.pread(old, _CHUNK, done)):
        write_at(new, data, done)
        done += len(data)


@contextmanager
def _opened(name: str, flags: int, folder: int, mode: int = 0) -> Iterator[int]:
    descriptor = os.open(name, flags, mode, dir_fd=folder)
    try:
        yield descriptor
    finally:
        os.close(descriptor)
