"""Translates a sandbox `Layout` into bubblewrap's mount arguments, on Linux."""

import os
import stat
from contextlib import ExitStack, suppress
from pathlib import Path

from harness_server.common.safe_files import real_folder
from harness_server.processes.sandbox import placeholders, stand_ins
from harness_server.processes.sandbox.layout import TMP, Layout, View
from harness_server.processes.sandbox.probe import ISOLATION

# Package managers fail if this file is unreadable, so it appears empty instead.
_BLANK = ".npmrc"
# Root needs no capability to write the kernel's settings, and bubblewrap does not always cover them.
_KERNEL = ("--dev", "/dev", "--proc", "/proc", "--ro-bind", "/proc/sys", "/proc/sys")


def arguments(layout: Layout, cwd: Path, scratch: Path | None, stack: ExitStack) -> list[str]:
    """Returns bubblewrap's options for a layout, and creates the mount points that they need.

    `stack` holds the mount points until the command ends. `scratch` is a private folder for stand-ins.

    --die-with-parent is left out, as it would kill what the shell leaves running, which is to become a job.
    The sandbox's init stays in the command's session, where the reaper finds it, and killing it ends the
    rest. --new-session is left out too, as that session has no terminal to protect.
    """
    empty = _hold_guards(layout, stack)
    temp = layout.config.temp
    argv = [*ISOLATION, "--share-net"] if layout.config.settings.network else [*ISOLATION]
    sealed = []
    pinned = layout.pinned()
    # A mount below a stand-in would have nothing to cover.
    unreadable = layout.unreadable - {folder for path in pinned for folder in path.parents}
    for number, (path, view) in enumerate(pinned.items()):
        name = str(path)
        if path != TMP and layout.view(path.parent) is View.TEMP:
            _make_mount_point(temp / path.relative_to(TMP), os.path.isdir(path))
        if view is View.TEMP:
            argv += ["--bind", str(temp / path.relative_to(TMP)), name]
        elif path in empty:
            argv += ["--ro-bind", str(_ignored_folder(layout)), name]
        elif view in (View.READ, View.WRITE):
            argv += ["--bind" if view is View.WRITE else "--ro-bind", name, name]
        elif scratch and path in unreadable and path.name != _BLANK:
            stand_ins.make(path, scratch / f"stand-in-{number}")
            argv += ["--ro-bind", str(scratch / f"stand-in-{number}"), name]
        elif os.path.isdir(path):
            argv += ["--tmpfs", name]
            sealed += ["--remount-ro", name]
        else:
            argv += ["--dev-bind" if path.name == _BLANK else "--ro-bind", os.devnull, name]
        if name == "/":
            argv += _KERNEL
    for link, target in layout.links.items():
        if layout.view(link) is View.MASK:
            argv += ["--symlink", target, str(link)]
        elif layout.view(link) is View.TEMP:
            with real_folder(temp / link.parent.relative_to(TMP)) as folder, suppress(FileExistsError):
                os.symlink(target, link.name, dir_fd=folder)
    return [*argv, *sealed, "--chdir", str(cwd), "--"]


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
            if is_empty and guard.path.parent == layout.config.root:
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
