"""Works out which files a traced system call names, as the calling thread sees them."""

import errno
import os
import time
from collections.abc import Sequence

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.processes.tracing.listener import Call, Memory
from harness_server.processes.tracing.syscalls import WRITE_FLAGS, Effect

_AT_FDCWD = 0xFFFFFF9C
_MAX_LINKS = 40
# How long someone else could replace a folder with a link unnoticed.
_TRUST_SECONDS = 0.1
_FOLLOWING = (Effect.WRITE, Effect.CHMOD)
_NO_NAMES = ("", ".", "..")
_SELF = lazy_regex(r"/proc/(self|thread-self)(?=/|$)")
_ESCAPE = lazy_regex(r"\\([0-7]{3})")


class _Mount(Struct, frozen=True):
    device: str
    # The mounted folder's path in its file system, and the path where it appears. Neither ends in a slash.
    source: str
    target: str


class PathResolver:
    def __init__(self, areas: Sequence[str]) -> None:
        """`areas` are the folders whose files matter, which a command may have mounted elsewhere."""
        self._areas, self._prefixes = areas, tuple(f"{area}/" for area in areas)
        self._memory = Memory()
        # Folders that were found to have no link in their paths, with those above them, until `_expiry`.
        self._real_folders: set[str] = set()
        self._expiry = 0.0

    def flags(self, call: Call) -> int:
        syscall = call.syscall
        if syscall.flags is None:
            return WRITE_FLAGS if syscall.effect is Effect.WRITE else 0
        value = call.arguments[syscall.flags]
        return self._memory.number(call.thread, value) if syscall.indirect else value

    def names_existing(self, call: Call) -> bool:
        """Whether a call gives the full path of something that exists in one of the areas."""
        address = call.syscall.files[0][1]
        path = "" if address is None else self._memory.text(call.thread, call.arguments[address])
        return path.startswith(self._prefixes) and os.access(path, os.F_OK)

    def paths(self, call: Call, has_mounted: bool) -> list[str]:
        """Returns the real paths that a call names. Raises `OSError`."""
        follow = call.syscall.effect in _FOLLOWING
        proc, found = f"/proc/{call.thread}", []
        if (now := time.monotonic()) > self._expiry or has_mounted:
            self._real_folders.clear()
            self._expiry = 0 if has_mounted else now + _TRUST_SECONDS
        for start, address in call.syscall.files:
            path = "" if address is None else self._memory.text(call.thread, call.arguments[address])
            base = None
            if not path.startswith("/"):
                descriptor = _AT_FDCWD if start is None else call.arguments[start] & 0xFFFFFFFF
                base = os.readlink(f"{proc}/cwd" if descriptor == _AT_FDCWD else f"{proc}/fd/{descriptor}")
                if has_mounted:
                    base = base.removeprefix(os.readlink(f"{proc}/root").rstrip("/"))
            if base is None or path:
                path = self._resolve(proc, path if base is None else f"{base}/{path}", base, follow)
            else:
                path = base
            if path in self._real_folders and call.syscall.effect is not Effect.MKDIR:
                # The folder may be making way for a link.
                self._expiry = 0
            found.append(self._as_ours(proc, path) if has_mounted else path)
        return found

    def _resolve(self, proc: str, path: str, base: str | None, follow: bool) -> str:
        """Resolves symbolic links in a thread's view, where `base` has none. The last only if `follow`."""
        folder, _, name = path.rpartition("/")
        if name in _NO_NAMES or not (folder == base or self._is_real(proc, folder)):
            return _follow_links(proc, path, follow)
        # The project looks the same to us, and our own view is quicker to reach.
        seen = path if self._expiry and path.startswith(self._prefixes) else f"{proc}/root{path}"
        is_link = follow and os.access(seen, os.F_OK, follow_symlinks=False) and _target(seen)
        return _follow_links(proc, path, follow) if is_link else path

    def _is_real(self, proc: str, folder: str) -> bool:
        """Whether a folder's path has no link, as most have not. The kernel can show that at once."""
        if folder in self._real_folders:
            return True
        try:
            descriptor = os.open(f"{proc}/root{folder}/", os.O_PATH)
        except OSError:
            return False
        try:
            if os.readlink(f"/proc/self/fd/{descriptor}") != folder:
                return False
        finally:
            os.close(descriptor)
        while folder and folder not in self._real_folders:
            self._real_folders.add(folder)
            folder = folder.rpartition("/")[0]
        return True

    def _as_ours(self, proc: str, path: str) -> str:
        """Translates a path in a command's own mounts. Returns "" if it is in none of the areas."""
        if not (place := _place_on_disk(_mounts(proc), path)):
            # A root that `chroot` set is no mount point, so it is not listed.
            return os.readlink(f"{proc}/root").rstrip("/") + path
        ours = _mounts("/proc/self")
        for area in self._areas:
            if (top := _place_on_disk(ours, area)) and f"{place}/".startswith(f"{top}/"):
                return area + place[len(top) :]
        return ""


def _follow_links(proc: str, path: str, follow: bool) -> str:
    real, followed = "", 0
    ahead = [name for name in reversed(path.split("/")) if name not in ("", ".")]
    while ahead:
        name = ahead.pop()
        step = real.rpartition("/")[0] if name == ".." else f"{real}/{name}"
        # The thread's /proc/self means nothing to us, since we are outside its PID namespace.
        own = _SELF.match(step)
        target = _target(proc + step[own.end() :] if own else f"{proc}/root{step}")
        if target is None or not (ahead or follow):
            real = step
            continue
        if (followed := followed + 1) > _MAX_LINKS:
            raise OSError(errno.ELOOP, os.strerror(errno.ELOOP))
        real = "" if target.startswith("/") else real
        ahead += [name for name in reversed(target.split("/")) if name not in ("", ".")]
    return real


def _target(path: str) -> str | None:
    try:
        return os.readlink(path)
    except OSError:
        return None


def _mounts(proc: str) -> list[_Mount]:
    with open(f"{proc}/mountinfo", "rb") as file:
        rows = [os.fsdecode(line).split(" ")[2:5] for line in file]
    return [
        _Mount(*(_ESCAPE.sub(lambda m: chr(int(m[1], 8)), each).rstrip("/") for each in row)) for row in rows
    ]


def _place_on_disk(mounts: Sequence[_Mount], path: str) -> str | None:
    """Returns a path's device and its path on that device, which are the same through any mount."""
    above = (each for each in reversed(mounts) if f"{path}/".startswith(f"{each.target}/"))
    mount = max(above, key=lambda each: len(each.target), default=None)
    return None if mount is None else f"{mount.device}:{mount.source}{path[len(mount.target) :]}"
