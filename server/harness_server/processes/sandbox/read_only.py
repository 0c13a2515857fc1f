"""The layout of the read-only sandbox: nothing writable, and little shown outside the project."""

import os
from collections.abc import Iterable, Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.processes.sandbox import installs, tool_configs, user_caches
from harness_server.processes.sandbox.config import SandboxConfig
from harness_server.processes.sandbox.layout import TMP, Layout, View

# What the general cache may show, besides the caches that are known by name.
_TOOL_CACHES = {"node", "pnpm", "node-gyp", "pyright-python", "typescript", "golangci-lint", "Homebrew"}


class ReadOnlyLayout(Layout):
    """A layout with no writable view. `throwaway.py` adds the places where writes go and are discarded."""

    def __init__(self, config: SandboxConfig, env: Mapping[str, str], private_tmp: bool) -> None:
        assert config.read_only
        self._options, self._private_tmp = config.read_only, private_tmp
        self._masked: list[Path] = []
        # The folders outside the project that are shown because programs need them.
        self._tools: list[Path] = []
        super().__init__(config, env, private_tmp)
        # Nothing needs guarding, so the project gets no placeholders.
        for guard in self.guards:
            if guard.path != config.root:
                self.views.pop(guard.path, None)
        self.guards, self.opened = [], []
        self.views = {path: View.READ if view is View.WRITE else view for path, view in self.views.items()}
        self._hide([*installs.private_settings(), *self._options.find_secrets(self._tools)])
        if self._options.overlay_project:
            if os.path.isdir(git := config.root / ".git") and not os.path.islink(git):
                self.views.setdefault(git, View.READ)
            # Test suites load these at their start, and would stop at one that cannot be opened.
            self.blank |= {path.name for path in self.unreadable if path.name.startswith(".env")}

    def _show_machine(self, env: Mapping[str, str]) -> None:
        config = self.config
        tops = (f"/{name}" for name in os.listdir("/") if name not in installs.SYSTEM)
        self._mask([*map(Path, (*tops, *installs.NOT_SYSTEM)), config.user_home, config.home])
        self._unmask(Path("/etc/resolv.conf"))
        # The links that lead to the home are recreated.
        self.follow(Path(env.get("HOME") or config.user_home))
        names = list(installs.toolchains(config.user_home, env))
        for folder in filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)):
            # A command could have made the links in a folder that the ordinary sandbox lets it write.
            if (real := self.follow(Path(folder))) and not any(map(real.is_relative_to, self._writable)):
                names += installs.linked_programs(str(real))
        caches = list(user_caches.locate(config.user_home, env, not self._private_tmp))
        names += (str(folder / cache.part) for cache, folder in caches)
        # On Linux these are shown as copies without their credentials.
        names += () if self._private_tmp else tool_configs.paths(config.user_home, env)
        for name in filter(os.path.exists, sorted(set(names))):
            real = self.follow(Path(name))
            if real and not (config.root.is_relative_to(real) or config.user_home.is_relative_to(real)):
                self._unmask(real)
                is_cache = any(real.is_relative_to(folder) for _, folder in caches)
                if real in self.views and not (is_cache or name.startswith("/etc/")):
                    self._tools.append(real)
        self._hide_other_caches(caches)
        for path in self._options.readable:
            self._show(path)

    def _mask(self, paths: Iterable[Path]) -> None:
        for path in paths:
            outside = not path.is_relative_to(self.config.root) and path not in self.views
            if outside and os.path.exists(path) and not os.path.islink(path):
                self.views[path] = View.MASK if os.path.isdir(path) else View.HIDE
                self._masked.append(path)

    def _show(self, path: Path) -> None:
        """Shows a path that the user has let the command read, even a whole masked folder."""
        for masked in [each for each in self._masked if each.is_relative_to(path)]:
            self._masked.remove(masked)
            del self.views[masked]
        if not (self._private_tmp and path == TMP):
            self._unmask(path)

    def _hide_other_caches(self, caches: list[tuple[user_caches.Cache, Path]]) -> None:
        """Hides what programs such as browsers keep in `~/.cache`, beside the toolchains' caches."""
        known = _TOOL_CACHES | {folder.name for _, folder in caches}
        for general in (folder for cache, folder in caches if cache is user_caches.GENERAL):
            needed = (self.config.root, *(folder for _, folder in caches))
            with suppress(OSError):
                others = (each for each in general.iterdir() if each.name not in known)
                self._hide(
                    each
                    for each in others
                    if not each.is_symlink() and not any(path.is_relative_to(each) for path in needed)
                )
