"""Recognises dependency and cache folders, which a tool makes again, so checkpoints need not save them."""

import os
from collections.abc import Mapping
from pathlib import Path

from harness_server.workspace import git_index

NOT_SAVED = "it holds dependencies or caches, which are not saved. Install or build them again"

# Python and its tools refill these at every run, so nobody needs to hear that they were not saved.
_SELF_RENEWING = {"__pycache__", ".pytest_cache", ".mypy_cache", ".ruff_cache"}
_NAMES = {
    *("node_modules", "bower_components", ".pnpm-store", ".next", ".nuxt", ".svelte-kit", ".turbo"),
    *(".parcel-cache", ".vite", ".angular"),
    *(".venv", ".tox", ".nox", *_SELF_RENEWING),
    *(".gradle", ".dart_tool", ".stack-work", ".zig-cache"),
}
# Names that people use for their own files too, each with the file by which the tool marks its folder.
_MARKERS = {"venv": "pyvenv.cfg", "env": "pyvenv.cfg", "target": "CACHEDIR.TAG"}
# What tools put at the top of a virtual environment. Anything else there may be the user's own.
_IN_VENV = {
    *("pyvenv.cfg", "bin", "lib", "lib64", "include", "share", "etc", "man"),
    *(".gitignore", ".lock", "CACHEDIR.TAG", ".DS_Store"),
}
# What a project has too if it is the root folder or a home folder. The kernel's folders hold no files at all.
KERNEL = {"/proc", "/sys", "/dev"}
_SYSTEM = {
    *("/usr", "/bin", "/sbin", "/lib", "/lib32", "/lib64", "/boot", "/run", "/snap", "/nix"),
    *("/var/cache", "/var/lib/apt", "/var/lib/dpkg", "/var/lib/docker", "/var/lib/containerd"),
    *("/opt/conda", "/opt/miniconda3", "/opt/homebrew", "/System", "/Library", "/Applications"),
}
_IN_HOME = {
    *(".cache", ".npm", ".nvm", ".bun/install", ".pyenv", ".rbenv", ".rustup", ".cargo/registry", ".sdkman"),
    *(".m2/repository", "go/pkg", ".local/lib", ".local/share/uv", ".local/share/pnpm", ".vscode-server"),
    *("miniconda3", "miniforge3", "anaconda3", ".ollama/models", "Library/Caches", "Library/Developer"),
}


def installed_software() -> set[str]:
    """Returns the folders in which the system and the user's tools keep their programs and caches."""
    home = os.path.realpath(Path.home())
    return _SYSTEM | {os.path.join(home, name) for name in _IN_HOME}


def worth_reporting(not_saved: Mapping[str, str]) -> dict[str, str]:
    """Drops the caches that need no install or build from a map of unsaved paths and their reasons."""
    return {
        path: reason
        for path, reason in not_saved.items()
        if reason != NOT_SAVED or os.path.basename(path) not in _SELF_RENEWING
    }


def may_be_dependency(name: str) -> bool:
    """A quick test by name alone, which every dependency folder passes."""
    return name in _NAMES or name in _MARKERS or name.startswith((".venv", "venv"))


def is_dependency(folder: str) -> bool:
    """Whether a folder, which need not exist yet, holds dependencies or caches and nothing tracked."""
    parent, name = os.path.split(folder)
    if not may_be_dependency(name):
        return False
    if name not in _NAMES and not _is_a_tools_own(folder, _MARKERS.get(name, "pyvenv.cfg")):
        return False
    top = git_index.find_top(Path(parent))
    return not (top and name in git_index.tracked(str(top)).names_in(parent))


def _is_a_tools_own(folder: str, marker: str) -> bool:
    if not os.path.lexists(f"{folder}/{marker}"):
        return False
    try:
        return marker != "pyvenv.cfg" or _IN_VENV.issuperset(os.listdir(folder))
    except OSError:
        return False
