"""Lays a private, writable layer over each of the user's caches, with Linux's overlayfs.

bubblewrap can do that only from version 0.10, and would mount a layer again for each set of mounts, which the
kernel does not support. So an overlay is mounted once, out of commands' sight, and bubblewrap binds it.
"""

import hashlib
import os
import stat
import threading
from collections.abc import Mapping, Sequence
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness_server.common.removal import remove_folder
from harness_server.processes.sandbox.launcher import launcher

# Without `volatile`, unmounting would wait for the whole disk to be synced.
_OPTIONS = "lowerdir=mask:lower,upperdir=upper,workdir=work,userxattr,index=off,volatile"

_lock = threading.Lock()
# The sandboxes that have each overlay, by mount point.
_users: dict[Path, list["Overlays"]] = {}


class Overlay(Struct, frozen=True):
    # The user's cache.
    lower: Path
    # Paths in it that commands must not read, each with the content to show, or None to leave it out.
    # Mounts could not cover them safely, since a command can put a link in their way.
    masked: Mapping[Path, bytes | None] = {}


class Overlays:
    """The overlays in one session's namespaces. Sessions of one project share each mount. Thread-safe."""

    def __init__(self, namespaces: Sequence[int]) -> None:
        # The descriptors of a user namespace and its mount namespace.
        self._namespaces = namespaces

    def mount(self, overlay: Overlay, layers: Path) -> Path:
        """Mounts an overlay whose writes go below `layers`, and returns where. Blocks; raises `OSError`."""
        digest = hashlib.sha256(repr((overlay.lower, sorted(overlay.masked.items()))).encode()).hexdigest()
        merged = layers / digest[:16] / "merged"
        with _lock:
            users = _users.get(merged, [])
            if self in users:
                return merged
            if users:
                launcher.copy_mount(users[0]._namespaces, self._namespaces, merged)
                self._refresh(merged)
            else:
                _prepare(merged.parent, overlay)
                launcher.mount_overlay(self._namespaces, merged, _OPTIONS)
                _tidy_work_folder(merged.parent)
            _users[merged] = [*users, self]
        return merged

    def refresh(self) -> None:
        """Shows what the user has changed in their caches since these were mounted. Blocks."""
        with _lock:
            for merged, users in _users.items():
                if self in users:
                    self._refresh(merged)

    def _refresh(self, merged: Path) -> None:
        # An overlay remembers each name that it has looked up, even a missing one.
        with suppress(OSError):
            launcher.remount(self._namespaces, merged)

    def close(self) -> None:
        """Call this before the namespaces are closed, which unmounts everything."""
        with _lock:
            for merged, users in list(_users.items()):
                with suppress(ValueError):
                    users.remove(self)
                if not users:
                    del _users[merged]


def mount_once(namespaces: Sequence[int], folder: Path, overlay: Overlay, between: Path | None) -> Path:
    """Mounts an overlay that no other session shares, with the layer `between` over its lower folder."""
    _prepare(folder, overlay)
    if between:
        (folder / "between").symlink_to(between)
    options = _OPTIONS.replace("mask:", "mask:between:") if between else _OPTIONS
    launcher.mount_overlay(namespaces, folder / "merged", options)
    return folder / "merged"


def last_writes(layers: Path, lower: Path) -> Path | None:
    """Returns the layer that a project's commands last had over one of the user's caches."""
    folders = [link.parent for link in layers.glob("*/lower") if link.readlink() == lower]
    return max(folders, key=lambda folder: (folder / "work").stat().st_mtime) / "upper" if folders else None


def _prepare(folder: Path, overlay: Overlay) -> None:
    _tidy_work_folder(folder)
    for name in ("work", "upper", "merged"):
        (folder / name).mkdir(0o700, parents=True, exist_ok=True)
    # The link comes last, so it shows that the mask is complete. It also keeps odd paths out of the options.
    if not (folder / "lower").is_symlink():
        remove_folder(folder / "mask")
        (folder / "mask").mkdir(0o700)
        for path, content in overlay.masked.items():
            if not any(parent in overlay.masked for parent in path.parents):
                _mask(folder / "mask" / path.relative_to(overlay.lower), content)
        (folder / "lower").symlink_to(overlay.lower)


def _tidy_work_folder(folder: Path) -> None:
    """Removes the mark by which a volatile mount forbids the next, and lets the user's `rm -r` in."""
    with suppress(OSError):
        (folder / "work/work").chmod(0o700)
        remove_folder(folder / "work/work/incompat")


def _mask(path: Path, content: bytes | None) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    if content is None:
        # A whiteout, which also hides a file that appears later.
        os.mknod(path, stat.S_IFCHR, 0)
    else:
        path.write_bytes(content)
