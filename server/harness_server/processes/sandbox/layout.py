"""Decides which paths are writable, read-only or hidden in the sandbox, for both back ends."""

import os
import stat
import tempfile
from collections import Counter
from collections.abc import Collection, Iterable, Iterator, Mapping
from contextlib import ExitStack, suppress
from enum import Enum, auto
from functools import lru_cache
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.home import Home
from harness_server.processes.sandbox import caches, git, secrets
from harness_server.processes.sandbox.config import SandboxConfig, SandboxError
from harness_server.processes.sandbox.placeholders import Guard

TMP = Path("/tmp")
_TOOL_VARIABLES = ("PATH", "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH")
_MAX_LINKS = 40
# Each denied path is a mount, and bubblewrap limits its number of arguments.
MAX_DENIED = 1_000


class View(Enum):
    WRITE = auto()
    READ = auto()
    HIDE = auto()
    # Hidden, except for the paths of the session's tools.
    MASK = auto()
    # Like MASK, but replaced by the session's temporary folder.
    TEMP = auto()


class Layout:
    """Maps paths to their access in the sandbox. A view covers all below its path, up to a deeper one."""

    def __init__(self, config: SandboxConfig, env: Mapping[str, str], private_tmp: bool) -> None:
        self.config = config
        root, home, settings = config.root, config.home, config.settings
        if _real(root) != root:
            raise SandboxError(f"{root} has become a link; start a new session in the real folder")
        self.cache = caches.folder_for(home, root)
        # The programs that commands get in place of the usual ones.
        self.programs = self.cache.with_name("bin")
        self.views = {_path("/"): View.READ}
        # Symbolic links to recreate in masked folders, because tools are reached through them.
        self.links: dict[Path, str] = {}
        # What each path that `follow` has passed links to, if anything.
        self._targets: dict[str, str | None] = {}
        self._state = _real(Home(home).state)
        # The paths that the user's settings and rules hide, whether or not they exist.
        self.hidden = [_real(path) for path in self._expanded(settings.hidden)]
        if project := config.project:
            self.hidden += [
                root / path.relative_to(project) for path in self.hidden if project in path.parents
            ]
        denied = _denied(config)
        # Denied paths in the project, whose names stay visible unless the settings hide them too.
        self.unreadable = {path for path in denied if root in path.parents} - set(self.hidden)
        self.hidden += denied
        # The names of hidden files that appear empty. Package managers fail if `.npmrc` is unreadable.
        self.blank = {".npmrc"}
        self._writable = [root, self.cache, *map(_real, self._expanded(settings.writable))]

        # Order matters below: if two steps set the same path, the later wins.
        self._mask_runtime_folders(env, private_tmp)
        self.views[_path(str(root))] = View.WRITE
        self._show_machine(env)
        readable, writable = self._allowed(settings.readable), self._allowed(settings.writable)
        self._apply_allow_lists(readable, writable)
        # The paths that `sandbox.writable` opens.
        self.opened = writable
        # The settings can hold secrets, such as a notification service's.
        private: list[Path | str] = [
            *secrets.keys(config.user_home, env),
            home / "config.toml",
            *self._sockets(),
        ]
        self._hide(private, spare=readable + writable)
        if project and self.view(project) is View.WRITE:
            self.views[project] = View.READ
        guards = [Guard(root / ".harness"), *self._allow_git(placeholders=private_tmp)]
        guards += (guard for folder in config.added for guard in git.guards_of_added(folder, root))
        if self.view(home) is View.WRITE:
            self.views[home] = View.READ
        self._hide([*self.hidden, self.cache.parent, self._state, config.socket])
        if self.hidden:
            # Other sessions' worktrees may hold copies of hidden files.
            self._hide([Home(home).worktrees])
        self.views[self.cache] = View.WRITE
        self.views[self.programs] = View.READ
        self.views[_real(config.spill)] = View.READ
        if not private_tmp:
            self.views[_real(config.temp)] = View.WRITE
        # The user's own settings and skills are often links into a project of dotfiles.
        guards += (Guard(path, permanent=True) for path in home.iterdir() if _is_live_link(path))
        guards += (Guard(path, permanent=True) for path in config.guarded if os.path.exists(path))
        opened = [path for path in writable if root in path.parents]
        self.guards = [
            guard
            for guard in (replace(each, path=_real(each.path)) for each in guards)
            if self.view(guard.path) is View.WRITE and not _within(guard.path, opened)
        ]
        self.views.update((guard.path, View.READ) for guard in self.guards if not guard.writable)

    def view_root(self, path: Path) -> Path:
        """Returns the nearest path, at or above `path`, that has a view of its own."""
        return next(filter(self.views.__contains__, _lineage(str(path))))

    def view(self, path: Path) -> View:
        return self.views[self.view_root(path)]

    def outside(self, path: Path) -> Path:
        """Returns where the file that commands see at `path` really is."""
        return self.config.temp / path.relative_to(TMP) if self.view(path) is View.TEMP else path

    def scratch(self, stack: ExitStack) -> Path:
        """Makes a folder that commands can read but not write, which lasts until `stack` closes."""
        made = tempfile.TemporaryDirectory(prefix=".", dir=self.config.spill, ignore_cleanup_errors=True)
        return Path(stack.enter_context(made))

    def pinned(self) -> dict[Path, View]:
        """Returns the views to mount, outermost first, plus the writable folders that lead to them.

        Mounting those folders stops them being renamed. Otherwise a command could move a hidden or read-only
        path out from under its rule, or put a link in its way.
        """
        views = dict(self.views)
        for path in (*self.views, *self.links):
            parents = _lineage(str(path))[1:]
            if parents and self.views[above := self.view_root(parents[0])] in (View.WRITE, View.TEMP):
                views.update((folder, self.views[above]) for folder in parents[: -len(above.parts)])
        return dict(sorted(views.items(), key=lambda item: item[0].parts))

    def _mask_runtime_folders(self, env: Mapping[str, str], private_tmp: bool) -> None:
        if private_tmp:
            self.views[TMP] = View.TEMP
        for name in ("/run", "/var/run", env.get("XDG_RUNTIME_DIR", "")):
            if os.path.isabs(name) and os.path.isdir(name) and self.view(_real(name)) is View.READ:
                self.views.setdefault(_real(name), View.MASK)

    def _show_machine(self, env: Mapping[str, str]) -> None:
        for path in (self.config.user_home, self.config.home, *_tool_folders(env), Path("/etc/resolv.conf")):
            self._unmask(path)

    def _unmask(self, path: Path) -> None:
        real = self.follow(path)
        masked = real and real not in self.views and self.view(real) in (View.MASK, View.TEMP)
        if real and masked and os.path.exists(real) and not _within(real, [self._state, *self.hidden]):
            self.views[real] = View.READ

    def _hide(self, paths: Iterable[Path | str], spare: Collection[Path] = ()) -> None:
        for path in filter(None, map(_path_to_hide, paths)):
            if self.view(path) in (View.READ, View.WRITE) and path != path.parent and path not in spare:
                self.views[path] = View.HIDE

    def _sockets(self) -> Iterator[str]:
        for name in secrets.sockets():
            # With the network shared, the list includes sockets of the session's own jobs.
            own = self.config.settings.network and _path(name).is_relative_to(self.config.root)
            if not own and self.view(_path(name)) is not View.MASK and _is_reachable_socket(name):
                yield name

    def _allow_git(self, placeholders: bool) -> Iterable[Guard]:
        root = self.config.root
        folder = git.folder_of(root)
        own_worktree = self.config.project is not None
        if folder:
            main = git.repository(folder)
            linked = (own_worktree or not _within(folder, self._writable)) and git.claims(folder, root)
            if linked and own_worktree:
                # A session's worktree can commit, but the user's index, stash and branches are not its own.
                self._open_only(main, [folder, main / "objects", main / "lfs"])
            elif (linked or self.view(main) is View.WRITE) and git.forbids_placeholder(main):
                # With no placeholder, only a read-only folder keeps a command from making `commondir`.
                with suppress(OSError):
                    (main / "logs").mkdir()
                shared = [main / name for name in ("objects", "lfs", "refs", "logs", "reftable")]
                self._open_only(main, shared if folder == main else [folder, *shared])
            elif linked:
                self._open_only(main, [main])
        return git.guards(root, folder, placeholders)

    def _open_only(self, repository: Path, folders: Iterable[Path]) -> None:
        """Makes a repository read-only, apart from `folders`."""
        if self.view(repository) is View.HIDE or _within(repository, [self._state, *self.hidden]):
            return
        self.views[repository] = View.READ
        for path in filter(os.path.isdir, folders):
            if not os.path.islink(path):
                self.views[path] = View.WRITE
                self._writable.append(path)

    def _apply_allow_lists(self, readable: list[Path], writable: list[Path]) -> None:
        for path in filter(os.path.exists, readable):
            if path != TMP and path != self.config.root:
                # The path needs a view of its own, in case a folder above it is hidden later.
                self.views[path] = View.WRITE if self.view(path) is View.WRITE else View.READ
        self.views.update((path, View.WRITE) for path in filter(os.path.exists, writable))

    def _allowed(self, names: Iterable[str]) -> list[Path]:
        paths = filter(None, map(self.follow, self._expanded(names)))
        return [path for path in paths if not _within(path, [self._state, *self.hidden])]

    def _expanded(self, names: Iterable[str]) -> list[Path]:
        return [Path(f"{self.config.user_home}{name[1:]}" if name[0] == "~" else name) for name in names]

    def follow(self, path: Path) -> Path | None:
        """Resolves a path's symbolic links. Returns None if a command could have made one of them."""
        real, ahead, followed = "/", list(reversed(path.parts)), 0
        while ahead:
            step = os.path.normpath(os.path.join(real, ahead.pop()))
            if step not in self._targets:
                self._targets[step] = _link_target(step)
            if (target := self._targets[step]) is None:
                real = step
                continue
            link, followed = Path(step), followed + 1
            if followed > _MAX_LINKS or _within(link.parent, self._writable):
                return None
            self.links[link] = target
            ahead += reversed(Path(target).parts)
        return _path("/" + real.lstrip("/"))


def mounted_in_tmp(config: SandboxConfig, env: Mapping[str, str]) -> tuple[Path, ...]:
    """Returns the paths in the machine's /tmp that commands see, in spite of having a /tmp of their own."""
    settings = config.settings
    folders = (config.root, config.project, config.home, config.user_home)
    names = [*map(str, folders), *settings.writable, *settings.readable, *_tool_names(env)]
    whole = [TMP] if config.root == TMP or TMP in map(Path, settings.writable) else []
    return (*whole, *(Path(name) for name in names if name.startswith("/tmp/") and Path(name) != TMP))


def _denied(config: SandboxConfig) -> list[Path]:
    """Returns the paths that read rules deny, parents first. Raises if there are too many to mount."""
    denials = config.denied()
    # The parent folders of a denied path are mounts too: see `pinned`.
    mounts = {path for each in denials for path in (each.path, *each.path.parents)}
    if len(mounts) > MAX_DENIED:
        rule, _ = Counter(each.rule for each in denials).most_common(1)[0]
        raise SandboxError(
            f"the sandbox can hide {MAX_DENIED:,} paths, and read rules need {len(mounts):,}; "
            f"the user can replace {rule} with a rule for the folders that hold those files"
        )
    return sorted(_real(each.path) for each in denials)


def _tool_names(env: Mapping[str, str]) -> Iterator[str]:
    return (name for variable in _TOOL_VARIABLES for name in env.get(variable, "").split(os.pathsep))


def _tool_folders(env: Mapping[str, str]) -> Iterator[Path]:
    for path in map(_path, filter(os.path.isabs, dict.fromkeys(_tool_names(env)))):
        # Programs in a `bin` need the `lib` beside it.
        if path.name in ("bin", ".bin") and str(path.parent).startswith("/tmp/"):
            yield path.parent
        yield path


def _path_to_hide(path: Path | str) -> Path | None:
    """Returns the real path to mount over in order to hide `path`, or None if it does not exist."""
    try:
        os.stat(path)
    except PermissionError:
        # A command could make a folder unreadable and reopen it later, so hide the whole folder.
        return _path_to_hide(os.path.dirname(path))
    except OSError:
        return None
    return _real(path)


def _is_reachable_socket(name: str) -> bool:
    """Whether commands could open a socket. Root's cannot enter other users' folders, nor mount in them."""
    try:
        folders = map(os.stat, _lineage(name)[1:]) if os.geteuid() == 0 else ()
        return stat.S_ISSOCK(os.stat(name).st_mode) and all(map(_is_open_to_root, folders))
    except OSError:
        return False


def _is_open_to_root(folder: os.stat_result) -> bool:
    search = stat.S_IXGRP if folder.st_gid in (os.getegid(), *os.getgroups()) else stat.S_IXOTH
    return folder.st_uid == 0 or bool(folder.st_mode & search)


def _link_target(name: str) -> str | None:
    try:
        return os.readlink(name)
    except OSError:
        return None


def _is_live_link(path: Path) -> bool:
    return os.path.islink(path) and os.path.exists(path)


def _within(path: Path, folders: Iterable[Path]) -> bool:
    return any(path.parts[: len(folder.parts)] == folder.parts for folder in folders)


def _real(path: Path | str) -> Path:
    return _path(os.path.realpath(path))


@lru_cache(4096)
def _path(name: str) -> Path:
    """Returns a shared `Path`. Making and hashing new ones would be half of a layout's cost."""
    return Path(name)


@lru_cache(4096)
def _lineage(name: str) -> tuple[Path, ...]:
    """Returns a path and its parents."""
    return _path(name), *(_path(str(each)) for each in Path(name).parents)
