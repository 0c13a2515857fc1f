"""Decides which of the project's paths a traced call is about to change, and has them saved first."""

import errno
import os
import secrets
import shutil
import stat
from collections.abc import Iterator, Sequence
from contextlib import suppress
from pathlib import Path

from harness_server.common.safe_files import open_real, real_folder
from harness_server.common.text import clean
from harness_server.processes.tracing.listener import Call, Listener
from harness_server.processes.tracing.paths import PathResolver
from harness_server.processes.tracing.recorder import Recorder
from harness_server.processes.tracing.segments import NotSaved, Refused
from harness_server.processes.tracing.syscalls import WRITE_FLAGS, Effect
from harness_server.processes.tracing.versions import status_of
from harness_server.workspace import dependencies

_RENAME_NOREPLACE, _RENAME_EXCHANGE = 1, 2
_NOT_UTF8 = "its name is not UTF-8"
# With these, the kernel fails the call too.
_BAD_CALL = (errno.ENOENT, errno.ESRCH, errno.EFAULT, errno.ELOOP)
_MAX_CACHED = 100_000

# A path that a call may change, how, and where it would be moved from.
_Affected = tuple[str, Effect, str | None]


class WriteHandler:
    def __init__(self, areas: Sequence[str], recorder: Recorder) -> None:
        """`areas` are the folders that undo covers."""
        self._areas, self._recorder = areas, recorder
        self._prefixes = tuple(f"{area.rstrip('/')}/" for area in areas)
        self._resolver = PathResolver(areas)
        self._last_calls: dict[int, Call] = {}
        # The dependency folder that each folder is or lies in, or "".
        self._dependencies: dict[str, str] = {}
        # The paths that a segment names as not saved, by its number.
        self._named: set[tuple[int, str]] = set()
        self._misnamed: set[str] = set()

    def handle(self, listener: Listener, call: Call) -> int:
        """Saves what a call would change. Returns 0, or the errno to fail it with if that is impossible."""
        if earlier := self._last_calls.pop(call.thread, None):
            earlier.returned = True
        effect, paths = call.syscall.effect, ["a file"]
        try:
            try:
                # Most of an install's calls make a folder that exists.
                if (
                    effect is Effect.MKDIR
                    and not listener.has_mounted
                    and self._resolver.names_existing(call)
                ):
                    return 0
                listener.has_mounted |= effect is Effect.MOUNT
                flags = self._resolver.flags(call)
                if effect is Effect.MOUNT or (effect is Effect.WRITE and not flags & WRITE_FLAGS):
                    return 0
                paths = self._resolver.paths(call, listener.has_mounted)
            except OSError as error:
                if error.errno in _BAD_CALL:
                    return 0
                raise
            if not paths[0].startswith(self._prefixes) and not paths[-1].startswith(self._prefixes):
                return 0
            for path, how, source in self._affected(call, paths, flags):
                self._begin(path, how, source, call, listener.command)
        except OSError as error:
            with suppress(OSError):
                self._recorder.segment.append(Refused(clean(paths[0]), error.strerror or str(error)))
            return error.errno if error.errno in (errno.ENOSPC, errno.EDQUOT) else errno.EACCES
        return 0

    def _affected(self, call: Call, paths: list[str], flags: int) -> Iterator[_Affected]:
        effect, path = call.syscall.effect, paths[0]
        if effect is Effect.RENAME:
            yield from self._moved(path, paths[1], flags)
            return
        if self._skips(path, effect is Effect.MKDIR):
            if effect is Effect.WRITE and os.access(path, os.F_OK):
                _detach_from_cache(path, call.thread)
            return
        try:
            info = status_of(path)
        except OSError:
            # The command cannot reach the path either.
            return
        creates = effect in (Effect.CREATE, Effect.MKDIR) or (effect is Effect.WRITE and flags & os.O_EXCL)
        if info and (creates or (effect is Effect.WRITE and not stat.S_ISREG(info.st_mode))):
            return
        if not info and effect in (Effect.REMOVE, Effect.CHMOD):
            return
        if info and effect is Effect.CHMOD and stat.S_ISDIR(info.st_mode):
            # The folder may be about to become unreadable.
            self._recorder.check_all()
        yield path, effect, None
        if info and info.st_nlink > 1 and stat.S_ISREG(info.st_mode) and effect is not Effect.REMOVE:
            yield from ((other, effect, None) for other in self._hard_links(info) if other != path)

    def _moved(self, source: str, target: str, flags: int) -> Iterator[_Affected]:
        if source == target or (flags & _RENAME_NOREPLACE and os.path.lexists(target)):
            return
        if not os.path.lexists(source) and source.startswith(self._prefixes):
            return
        if flags & _RENAME_EXCHANGE:
            yield from self._moved_tree(source, target, Effect.RENAME)
            yield from self._moved_tree(target, source, Effect.RENAME)
        else:
            yield from self._moved_tree(source, target, Effect.REMOVE)

    def _moved_tree(self, source: str, target: str, replaced: Effect) -> Iterator[_Affected]:
        """Yields the old and new paths of all that a move takes along. `replaced` happens to the new."""
        pending = [(source, target)]
        while pending:
            old, new = pending.pop()
            is_folder = os.path.isdir(old) and not os.path.islink(old)
            saves_old, saves_new = (not self._skips(each, is_folder) for each in (old, new))
            if saves_old:
                yield old, Effect.RENAME, None
            if saves_new:
                yield new, replaced, old
            if is_folder and (saves_old or saves_new):
                pending += ((f"{old}/{name}", f"{new}/{name}") for name in os.listdir(old))

    def _begin(self, path: str, effect: Effect, source: str | None, call: Call, command: str) -> None:
        if not path.isascii() and clean(path) != path:
            # The log cannot hold the name. So commands can make such a file, but not change the user's.
            if path not in self._misnamed and os.path.lexists(path):
                raise OSError(errno.EILSEQ, _NOT_UTF8)
            self._misnamed.add(path)
            self._name_as_not_saved(clean(path), _NOT_UTF8)
            return
        self._last_calls[call.thread] = call
        self._recorder.begin(path, effect, call, command, source)

    def _skips(self, path: str, is_folder: bool) -> bool:
        """Whether a path is outside the areas or among the dependencies. The latter is noted."""
        if not path.startswith(self._prefixes):
            return True
        parent, _, name = path.rpartition("/")
        found = self._dependency(parent)
        if not found and dependencies.may_be_dependency(name):
            is_folder = is_folder or (os.path.isdir(path) and not os.path.islink(path))
            found = self._dependency(path) if is_folder else ""
        if found:
            self._name_as_not_saved(clean(found), dependencies.NOT_SAVED)
        return bool(found)

    def _dependency(self, folder: str) -> str:
        if (found := self._dependencies.get(folder)) is not None:
            return found
        if not folder.startswith(self._prefixes):
            return ""
        parent, _, name = folder.rpartition("/")
        found = self._dependency(parent)
        # A branch can have any name.
        if not found and "/.git/" not in folder and dependencies.is_dependency(folder):
            found = folder
        if len(self._dependencies) > _MAX_CACHED:
            self._dependencies.clear()
        # A folder such as `venv` becomes one when its tool marks it.
        if found or (
            not dependencies.may_be_dependency(name)
            and (parent in self._dependencies or not parent.startswith(self._prefixes))
        ):
            self._dependencies[folder] = found
        return found

    def _name_as_not_saved(self, path: str, reason: str) -> None:
        segment = self._recorder.segment
        if (segment.number, path) not in self._named:
            # Removing dependencies is a way to make room on a full disk.
            with suppress(OSError):
                segment.append(NotSaved(path, reason))
                self._named.add((segment.number, path))

    def _hard_links(self, info: os.stat_result) -> Iterator[str]:
        """Finds a file's names in the project, all of which a write changes."""
        folders, missing = [self._areas[0]], info.st_nlink
        while folders and missing:
            with suppress(OSError), os.scandir(folders.pop()) as entries:
                for entry in entries:
                    if entry.is_dir(follow_symlinks=False):
                        if not self._dependency(entry.path):
                            folders.append(entry.path)
                    elif entry.inode() == info.st_ino and os.path.samestat(os.lstat(entry), info):
                        missing -= 1
                        yield entry.path


def _detach_from_cache(path: str, thread: int) -> None:
    """Gives an installed file a copy of its own, since uv and pnpm hard-link them to the user's cache."""
    try:
        info, seen = os.lstat(path), f"/proc/{thread}/root{path}"
        if info.st_nlink < 2 or not stat.S_ISREG(info.st_mode):
            return
        # Replacing a file that the sandbox covers or keeps read-only would lift that mount.
        if not os.path.samestat(info, os.lstat(seen)) or os.statvfs(seen).f_flag & os.ST_RDONLY:
            return
    except OSError:
        return
    draft = f".{secrets.token_hex(6)}.tmp"
    with real_folder(Path(path).parent) as folder, open(path, "rb", opener=open_real) as old:
        try:
            with open(
                os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o600, dir_fd=folder), "wb"
            ) as new:
                shutil.copyfileobj(old, new)
                os.fchmod(new.fileno(), info.st_mode & 0o777)
            os.replace(draft, os.path.basename(path), src_dir_fd=folder, dst_dir_fd=folder)
        finally:
            with suppress(FileNotFoundError):
                os.unlink(draft, dir_fd=folder)
