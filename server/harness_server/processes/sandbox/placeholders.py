"""Creates placeholders for read-only paths that do not exist, since a mount needs a target.

Removing one would lift the mount in every sandbox that still runs. So each sandbox holds a shared lock on it,
and only the last to end removes it. That works across daemons, and clears what a crash left.
"""

import errno
import fcntl
import os
import secrets
import stat
import time
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path

from msgspec import Struct

from harness_server.common.safe_files import real_folder

_ATTEMPTS = 50
# The sticky bit distinguishes a placeholder from an empty folder of the user's own.
_STICKY = stat.S_ISVTX


class Guard(Struct, frozen=True):
    """A path inside a writable folder, such as `.git/hooks`, that the sandbox keeps read-only."""

    path: Path
    # The content of the placeholder file if the path is missing. None makes an empty folder.
    content: bytes | None = None
    # Whether to leave the placeholder afterwards, because git would have created it too.
    permanent: bool = False
    # The name of a neighbour whose existence makes the placeholder permanent.
    kept_by: str = ""
    # Whether this is only the folder that other guards lie in.
    writable: bool = False


@contextmanager
def hold(guard: Guard) -> Iterator[bool]:
    """Keeps a guarded path in existence, and yields whether it is an empty folder. Raises `OSError`."""
    name = guard.path.name
    with real_folder(guard.path.parent) as folder:
        descriptor = _lock(folder, name, guard.content)
        try:
            yield stat.S_ISDIR(os.fstat(descriptor).st_mode) and not os.listdir(descriptor)
        finally:
            with suppress(OSError):
                # Unlock first, or two sandboxes that end together would each leave removal to the other.
                fcntl.flock(descriptor, fcntl.LOCK_UN)
                kept = guard.permanent or (guard.kept_by and os.access(guard.kept_by, os.F_OK, dir_fd=folder))
                if not kept and _is_unused_placeholder(descriptor, guard.content):
                    fcntl.flock(descriptor, fcntl.LOCK_EX | fcntl.LOCK_NB)
                    if _is_at(descriptor, folder, name):
                        (os.rmdir if guard.content is None else os.unlink)(name, dir_fd=folder)
            os.close(descriptor)


def is_placeholder(path: Path) -> bool:
    with suppress(OSError):
        if os.lstat(path).st_mode & _STICKY:
            # One for `.git` holds a config and hooks, in readiness for `git init`.
            return "HEAD" not in os.listdir(path) if path.name == ".git" else not os.listdir(path)
    return False


def _lock(folder: int, name: str, content: bytes | None) -> int:
    for _ in range(_ATTEMPTS):
        with ExitStack() as undo:
            try:
                descriptor = os.open(name, os.O_RDONLY | os.O_NOFOLLOW | os.O_NONBLOCK, dir_fd=folder)
                undo.callback(os.close, descriptor)
                fcntl.flock(descriptor, fcntl.LOCK_SH | fcntl.LOCK_NB)
            except FileNotFoundError:
                with suppress(FileExistsError):
                    _make(folder, name, content)
            except BlockingIOError:
                time.sleep(0.005)
            else:
                if _is_at(descriptor, folder, name):
                    undo.pop_all()
                    return descriptor
    raise OSError(errno.EBUSY, "It is locked or keeps changing", name)


def _make(folder: int, name: str, content: bytes | None) -> None:
    if content is None:
        os.mkdir(name, 0o777 | _STICKY, dir_fd=folder)
        return
    # The user's git may read the file at any moment, and must not find it half written.
    with ExitStack() as stack:
        try:
            # A file with no name leaves nothing behind if the daemon is killed.
            descriptor = os.open(".", os.O_WRONLY | os.O_TMPFILE, 0o666, dir_fd=folder)
            draft = f"/proc/self/fd/{descriptor}"
        except (AttributeError, OSError):
            # macOS and NFS have no such files.
            draft = f".{secrets.token_hex(6)}.tmp"
            descriptor = os.open(draft, os.O_WRONLY | os.O_CREAT | os.O_EXCL, 0o666, dir_fd=folder)
            stack.callback(os.unlink, draft, dir_fd=folder)
        stack.callback(os.close, descriptor)
        os.write(descriptor, content)
        # Unlike a rename, a link never replaces a placeholder that another sandbox has just mounted.
        os.link(draft, name, src_dir_fd=folder, dst_dir_fd=folder)


def _is_at(descriptor: int, folder: int, name: str) -> bool:
    try:
        return os.path.samestat(os.fstat(descriptor), os.lstat(name, dir_fd=folder))
    except FileNotFoundError:
        return False


def _is_unused_placeholder(descriptor: int, content: bytes | None) -> bool:
    mode = os.fstat(descriptor).st_mode
    if content is None:
        return stat.S_ISDIR(mode) and bool(mode & _STICKY) and not os.listdir(descriptor)
    return stat.S_ISREG(mode) and os.pread(descriptor, len(content) + 1, 0) == content
