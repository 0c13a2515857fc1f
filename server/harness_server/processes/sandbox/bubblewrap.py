"""Translates a sandbox `Layout` into bubblewrap's mount arguments, on Linux."""

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct

from harness_server.common.safe_files import real_folder
from harness_server.processes.sandbox import placeholders, shared_memory, stand_ins
from harness_server.processes.sandbox.layout import TMP, Layout, View
from harness_server.processes.sandbox.namespaces import KERNEL_MOUNTS
from harness_server.processes.sandbox.throwaway import Throwaway
from harness_server.processes.sandbox.toolchain import Toolchain


class MountPlan(Struct, frozen=True):
    """Everything that decides a sandbox's mounts. Commands whose plans are equal can share them."""

    views: tuple[tuple[Path, View], ...]
    links: tuple[tuple[Path, str], ...]
    hidden: tuple[Path, ...]
    # Guarded folders in the root that are empty, as a placeholder is.
    empty: frozenset[Path]
    # Denied paths, each with the names that its stand-in shows.
    stand_ins: tuple[tuple[Path, frozenset[str] | None], ...]
    shm_bytes: int


def plan(layout: Layout, stack: ExitStack) -> MountPlan:
    """Works out the mounts for a layout. `stack` holds the placeholders that they need."""
    empty = _hold_guards(layout, stack)
    pinned = layout.pinned()
    # A mount below a stand-in would have nothing to cover.
    unreadable = layout.unreadable and layout.unreadable - {each for path in pinned for each in path.parents}
    covered = (
        path for path in sorted(unreadable) if pinned.get(path) is View.HIDE and path.name not in layout.blank
    )
    names = tuple((path, stand_ins.names_in(path)) for path in covered)
    return MountPlan(
        tuple(pinned.items()),
        tuple(layout.links.items()),
        tuple(layout.hidden),
        frozenset(empty),
        names,
        shared_memory.size(layout.config),
    )


def arguments(
    mounts: MountPlan, layout: Layout, tools: Toolchain, stack: ExitStack, throwaway: Throwaway | None
) -> list[str]:
    """Returns bubblewrap's options, and creates the mount points and stand-ins, which `stack` then holds."""
    temp, names = throwaway.temp if throwaway else layout.config.temp, dict(mounts.stand_ins)
    sources = throwaway.sources if throwaway else {TMP: temp}
    scratch = layout.scratch(stack) if names or tools.copies else None
    argv, sealed = [], []
    for number, (path, view) in enumerate(mounts.views):
        name = str(path)
        if tools.covers(path) or path in tools.copies:
            continue
        if path != TMP and layout.view(path.parent) is View.TEMP:
            _make_mount_point(temp / path.relative_to(TMP), os.path.isdir(path))
        if view is View.TEMP:
            argv += ["--bind", str(sources[TMP] / path.relative_to(TMP)), name]
        elif throwaway and path in sources:
            argv += ["--bind", str(sources[path]), name]
        elif path in mounts.empty:
            argv += ["--ro-bind", str(_ignored_folder(layout)), name]
        elif view in (View.READ, View.WRITE):
            argv += ["--bind" if view is View.WRITE else "--ro-bind", name, name]
        elif scratch and path in names:
            stand_ins.make(scratch / f"stand-in-{number}", names[path])
            argv += ["--ro-bind", str(scratch / f"stand-in-{number}"), name]
        elif os.path.isdir(path):
            argv += ["--tmpfs", name]
            sealed += ["--remount-ro", name]
        else:
            argv += ["--dev-bind" if path.name in layout.blank else "--ro-bind", os.devnull, name]
        if name == "/":
            argv += [*KERNEL_MOUNTS, *shared_memory.arguments(mounts.shm_bytes)]
            # /dev is in memory too, with no cap.
            sealed += ["--remount-ro", "/dev"]
    for cache, overlay in sorted(tools.overlays.items()):
        argv += ["--bind", str(overlay), str(cache)]
    for number, (path, content) in enumerate(tools.copies.items()):
        if scratch and not tools.covers(path):
            (scratch / f"settings-{number}").write_bytes(content)
            argv += ["--ro-bind", str(scratch / f"settings-{number}"), str(path)]
    for link, target in mounts.links:
        if layout.view(link) is View.MASK:
            argv += ["--symlink", target, str(link)]
        elif layout.view(link) is View.TEMP:
            with real_folder(temp / link.parent.relative_to(TMP)) as folder, suppress(FileExistsError):
                os.symlink(target, link.name, dir_fd=folder)
    return [*argv, *sealed]


def _hold_guards(layout: Layout, stack: ExitStack) -> set[Path]:
    """Ensures that each guarded path exists. Returns those that are empty folders in the root."""
    empty = set()
    for guard in layout.guards:
        try:
            is_empty = stack.enter_context(placeholders.hold(guard))
        except OSError:
            # A command might create the path where we could not, so its parent is made read-only instead.
            layout.views.pop(guard.path, None)
            above = next(folder for folder in guard.path.parents if os.path.exists(folder))
            layout.views[above] = View.READ
        else:
            if is_empty and not guard.writable and guard.path.parent == layout.config.root:
                empty.add(guard.path)
    return empty


def _ignored_folder(layout: Layout) -> Path:
    """Returns a git-ignored folder to mount over a placeholder, so that `git clean` leaves it alone."""
    folder = layout.cache.parent / "placeholder"
    if not (folder / ".gitignore").exists():
        folder.mkdir(exist_ok=True)
        (folder / ".gitignore").write_text("*\n")
    return folder


def _make_mount_point(path: Path, is_folder: bool) -> None:
    """Creates a mount point in the session's /tmp, replacing any link that a command planted there."""
    with real_folder(path.parent) as folder:
        with suppress(FileNotFoundError):
            kind = stat.S_IFMT(os.lstat(path.name, dir_fd=folder).st_mode)
            if kind == (stat.S_IFDIR if is_folder else stat.S_IFREG):
                return
            os.unlink(path.name, dir_fd=folder)
        with suppress(FileExistsError):
            if is_folder:
                os.mkdir(path.name, 0o700, dir_fd=folder)
            else:
                os.mknod(path.name, dir_fd=folder)
