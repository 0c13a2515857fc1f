"""Gives commands the user's caches and tool settings, without their credentials or a way to change them."""

import os
import shutil
from collections.abc import Callable, Mapping
from contextlib import suppress
from pathlib import Path

from msgspec import Struct

from harness_server.common.safe_files import read_or_empty, real_folder
from harness_server.processes.sandbox import caches, probe, secrets, tool_configs, user_caches
from harness_server.processes.sandbox.layout import TMP, Layout, View
from harness_server.processes.sandbox.overlays import Overlay
from harness_server.processes.sandbox.user_caches import Cache, Holds

# The variables that `prepare` depends on.
VARIABLES = (*user_caches.VARIABLES, "MAVEN_OPTS", "UV_LINK_MODE")
# The settings that a tool keeps among its cache, and so would lose when that moves.
_SETTINGS = {
    "CARGO_HOME": ("config.toml", "config", "credentials.toml"),
    "GRADLE_USER_HOME": ("gradle.properties", "init.gradle", "init.gradle.kts", "init.d"),
}

Mount = Callable[[Overlay, Path], Path]


class Toolchain(Struct):
    variables: dict[str, str] = {}
    # Each of the user's caches that has an overlay, and where that is mounted.
    overlays: dict[Path, Path] = {}
    # The content to show in place of settings that hold credentials.
    copies: dict[Path, bytes] = {}

    def covers(self, path: Path) -> bool:
        return f"{path}/".startswith(tuple(f"{each}/" for each in self.overlays))


def prepare(layout: Layout, env: Mapping[str, str], mount: Mount | None) -> Toolchain:
    """Mounts an overlay on each cache that can have one, and points tools away from the others. Blocks."""
    tools = Toolchain(_fixed_variables(layout, env), copies=tool_configs.copies(layout, env) if mount else {})
    masked = _masked(layout, env, tools.copies)
    for cache, folder in user_caches.locate(layout.config.user_home, env, probe.MACOS):
        real = layout.follow(folder / cache.part)
        if real and _is_open(layout, cache, real):
            continue
        if real and mount and not tools.covers(real) and _can_overlay(layout, real):
            inside = {Path(name): shown for name, shown in masked.items() if name.startswith(f"{real}/")}
            with suppress(OSError):
                tools.overlays[real] = mount(Overlay(real, inside), caches.layers_of(layout.cache))
        in_place = real and (tools.covers(real) or _works_read_only(layout, cache, real))
        if not in_place:
            tools.variables |= _moved(layout, cache, folder, env)
        # Once the general cache has moved, tools must be told of the parts that have not.
        elif cache.always_set or "XDG_CACHE_HOME" in tools.variables:
            tools.variables.setdefault(cache.variable, env.get(cache.variable) or str(folder))
    if "npm_config_cache" in tools.variables:
        tools.variables["NPM_CONFIG_CACHE"] = tools.variables["npm_config_cache"]
    return tools


def _fixed_variables(layout: Layout, env: Mapping[str, str]) -> dict[str, str]:
    temp = str(layout.config.temp if probe.MACOS else TMP)
    fixed = dict.fromkeys(("TMPDIR", "TMP", "TEMP", "CCACHE_TEMPDIR"), temp)
    if probe.MACOS:
        return fixed | {_devdir_variable(env): str(layout.cache / "node-gyp")}
    # Hard links cannot cross mounts, and uv would warn of that at every install.
    return fixed | {"UV_LINK_MODE": env.get("UV_LINK_MODE", "copy")}


def _devdir_variable(env: Mapping[str, str]) -> str:
    """Names the variable that moves node-gyp's cache. npm 11 warns of the one that older versions need."""
    prefix, npm = "npm_package_config_node_gyp_", shutil.which("npm", path=env.get("PATH"))
    source = npm and os.path.normpath(f"{os.path.realpath(npm)}/../../node_modules/node-gyp/lib/node-gyp.js")
    return f"{prefix}devdir" if source and prefix.encode() in read_or_empty(source) else "npm_config_devdir"


def _is_open(layout: Layout, cache: Cache, path: Path) -> bool:
    """Whether the user lets commands write the cache itself, by a setting or by having it in the project."""
    if layout.view(path) is View.WRITE:
        return not layout.config.user_home.is_relative_to(layout.config.root)
    named = (each for each in layout.opened if each.is_relative_to(path))
    return cache is not user_caches.GENERAL and any(named)


def _can_overlay(layout: Layout, path: Path) -> bool:
    if layout.view(path) is not View.READ or not os.path.isdir(path):
        return False
    # The commands of the project's other sessions could swap a folder in it for a link.
    if layout.config.project and path.is_relative_to(layout.config.project):
        return False
    # An overlay would take in the writes that are meant to last, and show what a mask covers.
    below = (view for each, view in layout.views.items() if str(each).startswith(f"{path}/"))
    return all(view in (View.READ, View.HIDE) for view in below)


def _masked(layout: Layout, env: Mapping[str, str], copies: Mapping[Path, bytes]) -> dict[str, bytes | None]:
    """Returns what overlays must mask: each real path, with the content to show, if any."""
    # A missing path counts too, since it may appear.
    names = {*map(os.path.realpath, secrets.keys(layout.config.user_home, env)), *map(str, layout.hidden)}
    for path, view in layout.views.items():
        if view is View.READ:
            names.discard(str(path))
        # A bound socket is hidden too, but comes and goes, and cannot be reached through an overlay anyway.
        elif view is View.HIDE and not path.is_socket():
            names.add(str(path))
    return dict.fromkeys(names) | {str(path): content for path, content in copies.items()}


def _works_read_only(layout: Layout, cache: Cache, path: Path) -> bool:
    offline = probe.MACOS and not layout.config.settings.network
    needed = cache.holds is Holds.INSTALLS or (cache.holds is Holds.DEPENDENCIES and offline)
    return needed and layout.view(path) is View.READ and os.path.isdir(path)


def _moved(layout: Layout, cache: Cache, folder: Path, env: Mapping[str, str]) -> dict[str, str]:
    """Returns the variables that move a cache into the project's cache folder."""
    own = layout.cache / cache.name
    for name in _SETTINGS.get(cache.variable, ()):
        if os.path.exists(folder / name) and layout.view(folder / name) is View.READ:
            with suppress(OSError), real_folder(own, create=True) as opened:
                os.symlink(folder / name, name, dir_fd=opened)
    if cache is not user_caches.MAVEN:
        return {cache.variable: str(own)}
    # Maven 3.9 also reads the `tail`, without writing to it.
    options = f"-Dmaven.repo.local={own}/repository -Dmaven.repo.local.tail={folder}/repository"
    return {cache.variable: str(own), "MAVEN_OPTS": f"{env.get('MAVEN_OPTS', '')} {options}".lstrip()}
