"""Gives the read-only sandbox places to write that are discarded: its /tmp, caches and a reviewer's project.

Each is an overlay, so commands see the real folder's files. Everything here blocks, and raises `OSError`.
"""

import os
import shlex
import tempfile
from collections.abc import Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from harness_server.common.removal import remove_folder
from harness_server.processes.sandbox import caches, overlays
from harness_server.processes.sandbox.launcher import launcher
from harness_server.processes.sandbox.layout import TMP, Layout
from harness_server.processes.sandbox.overlays import Overlay


def make_folder(cache: Path, stack: ExitStack) -> Path:
    """Makes a folder beside a project's cache, which lasts until `stack` closes."""
    parent, prefix = caches.layers_of(cache) / "throwaway", f"{os.getpid()}-"
    parent.mkdir(0o700, parents=True, exist_ok=True)
    for left_by_a_crash in (each for each in parent.iterdir() if not each.name.startswith(prefix)):
        _remove(left_by_a_crash)
    folder = Path(tempfile.mkdtemp(prefix=prefix, dir=parent))
    stack.callback(_remove, folder)
    return folder


def redirects(temp: str, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that keep common checks from writing to a project that is read-only."""
    names = ("CARGO_TARGET_DIR", "MYPY_CACHE_DIR", "RUFF_CACHE_DIR", "COVERAGE_FILE")
    pytest = f"{env.get('PYTEST_ADDOPTS', '')} -o {shlex.quote(f'cache_dir={temp}/pytest_cache')}".lstrip()
    return {name: f"{temp}/{name.lower()}" for name in names} | {"PYTEST_ADDOPTS": pytest}


class Throwaway:
    """The overlays of one set of mounts. They start empty, so no command has put a link in a mount's way."""

    def __init__(self, layout: Layout, namespaces: Sequence[int], stack: ExitStack) -> None:
        self._layout, self._namespaces = layout, namespaces
        self._folder = make_folder(layout.cache, stack)
        self._count = 0
        # The overlays whose real folders can change between one command and the next, by those folders.
        self._changing: dict[Path, Path] = {}
        self._were_empty: set[Path] = set()
        # The folder that takes the writes to /tmp, and its mount points.
        self.temp = self._folder / "tmp/upper"
        self.temp.mkdir(0o700, parents=True)
        # What to mount, writable, in place of each path.
        self.sources = {TMP: self._folder / "tmp/merged"}

    def mount_cache(self, overlay: Overlay, layers: Path) -> Path:
        """Mounts one of the user's caches, with what the project's commands have added to it."""
        self._count += 1
        return self._mount(str(self._count), overlay, overlays.last_writes(layers, overlay.lower))

    def mount_project(self) -> None:
        """Mounts the project's cache folder, and the project too if the layout asks for that."""
        layout, root = self._layout, self._layout.config.root
        try:
            self.sources[layout.cache] = self._mount("cache", Overlay(layout.cache))
        except OSError:
            self.sources[layout.cache] = Path(tempfile.mkdtemp(dir=self._folder))
        if layout.config.read_only and layout.config.read_only.overlay_project:
            with suppress(OSError):
                self.sources[root] = self._mount("project", Overlay(root))
                self._changing[root] = self.sources[root]

    def mount_tmp(self) -> None:
        """Mounts /tmp, once its mount points exist. With no overlay, it starts empty."""
        temp = self._layout.config.temp
        masked = dict.fromkeys(hidden_in_tmp(self._layout))
        try:
            self._changing[temp] = self._mount("tmp", Overlay(temp, masked))
        except OSError:
            _remove(self.sources[TMP])
            self.sources[TMP].symlink_to(self.temp)

    def refresh(self) -> None:
        """Shows what has changed in the real folders. An overlay remembers the names it has looked up."""
        # A remount costs a fork, and the session's /tmp is often unused.
        empty = {real for real in self._changing if not os.listdir(real)}
        for real in self._changing.keys() - (empty & self._were_empty):
            launcher.remount(self._namespaces, self._changing[real])
        self._were_empty = empty

    def _mount(self, name: str, overlay: Overlay, between: Path | None = None) -> Path:
        return overlays.mount_once(self._namespaces, self._folder / name, overlay, between)


def hidden_in_tmp(layout: Layout) -> tuple[Path, ...]:
    """Returns the files in the session's /tmp that commands must not read, by their real paths."""
    temp = layout.config.temp
    return tuple(path for path in map(layout.outside, layout.hidden) if temp in path.parents)


def _remove(folder: Path) -> None:
    # Removing a mount point also unmounts it, in every namespace.
    with suppress(OSError):
        remove_folder(folder)
