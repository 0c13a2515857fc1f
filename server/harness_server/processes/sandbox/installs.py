"""Finds the system's folders and the user's toolchains, which the read-only sandbox shows."""

import glob
import os
from collections.abc import Iterable, Iterator, Mapping
from functools import lru_cache
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.workspace.folder_index import FolderIndex, Stamp, stamp_of

# The top-level folders that belong to the system, on Linux and macOS.
SYSTEM = {
    "bin", "sbin", "lib", "lib32", "lib64", "libx32", "usr", "nix", "gnu", "snap", "dev",
    "proc", "sys", "System", "Library", "Applications",
}  # fmt: skip
# Folders within those that hold people's own work and settings.
NOT_SYSTEM = ("/usr/src", "/usr/home", *(f"/usr/local/{name}" for name in ("src", "etc", "var", "www")))
_MORE_SYSTEM = (
    "/var/lib/dpkg", "/var/lib/rpm", "/home/linuxbrew/.linuxbrew", "/private/etc", "/private/var/select",
    "/private/var/db/timezone", "/private/var/db/dyld", "/opt/homebrew", "/opt/local",
    "/usr/local/etc/openssl@3",
)  # fmt: skip
# What programs need from /etc. The rest is servers' settings, which may hold passwords whatever their mode.
_IN_ETC = lazy_regex(
    r"ld[.-].*|alternatives|passwd|group|nsswitch\.conf|hosts?(name|\.conf)?|localtime|timezone|locale\..*"
    r"|.*[-_](release|version)|ssl|pki|ca-certificates|crypto-policies|protocols|services|mime\.types|magic"
    r"|terminfo|fonts|gitconfig|gitattributes|dpkg|rpm|static|profiles|(python|java|php|perl|ruby|mono)[\w.-]*"
    r"|maven|R|texmf"
)
_IN_HOME = (
    ".pyenv", ".rbenv", ".rvm", ".nvm", ".volta", ".fnm", ".asdf", ".sdkman", ".jenv", ".jdks", ".goenv",
    ".bun", ".deno", ".dotnet", ".ghcup", ".opam", ".rye", ".nix-profile", "sdk", "miniconda3", "miniforge3",
    "anaconda3", ".local/lib", ".local/pipx", ".local/share/pipx", ".local/share/mise", ".local/share/fnm",
    ".local/share/virtualenvs", ".virtualenvs", ".tool-versions", ".config/mise", ".config/go/env",
    ".config/git/ignore", ".config/git/attributes", ".gitignore", ".gitignore_global",
)  # fmt: skip
VARIABLES = (
    "VIRTUAL_ENV", "CONDA_PREFIX", "PYTHONPATH", "NODE_PATH", "JAVA_HOME", "MAVEN_HOME", "GOROOT",
    "PYENV_ROOT", "NVM_DIR", "ASDF_DATA_DIR", "MISE_DATA_DIR", "ANDROID_HOME", "DOTNET_ROOT",
    "LD_LIBRARY_PATH",
)  # fmt: skip
# One of these beside a `bin` shows that the whole folder is an installation, and not somebody's project.
_MARKERS = ("pyvenv.cfg", "conda-meta", "pkg/tool", "lib/modules", "lib/node_modules", "bin/m2.conf")
_MAX_ETC_FOLDERS = 2_000


def toolchains(user_home: Path, env: Mapping[str, str]) -> Iterator[str]:
    """Yields the paths that installed programs need. Most do not exist, and some may be links."""
    yield from _MORE_SYSTEM
    yield from (f"/etc/{name}" for name in os.listdir("/etc") if _IN_ETC.fullmatch(name))
    # A virtual environment's Python may be one of these without being on `PATH`.
    for program in glob.glob("/opt/*/bin/python3*"):
        yield from _installation(os.path.dirname(program))
    yield from (f"{user_home}/{name}" for name in _IN_HOME)
    for variable in VARIABLES:
        yield from filter(os.path.isabs, env.get(variable, "").split(os.pathsep))
    for folder in filter(os.path.isabs, env.get("PATH", "").split(os.pathsep)):
        yield from _installation(folder.rstrip("/"))


def linked_programs(folder: str) -> Iterable[str]:
    """Returns the paths that the links in a folder on `PATH` need, outside the system's folders."""
    stamp = stamp_of(folder)
    return (_linked_programs if stamp else _linked_programs.__wrapped__)(folder, stamp)


def private_settings() -> list[str]:
    """Lists what this user can read in /etc and others cannot, such as a server's keys."""
    return _etc.find([os.path.realpath("/etc")])


def _installation(folder: str) -> list[str]:
    prefix, name = os.path.split(folder)
    if name == ".bin" or (name == "bin" and any(os.path.exists(f"{prefix}/{each}") for each in _MARKERS)):
        return [prefix]
    return [folder, f"{prefix}/lib", f"{prefix}/libexec"] if name == "bin" else [folder]


@lru_cache(64)
def _linked_programs(folder: str, stamp: Stamp | None) -> set[str]:
    found: set[str] = set()
    try:
        with os.scandir(folder) as entries:
            targets = {os.path.realpath(entry) for entry in entries if entry.is_symlink()}
    except OSError:
        return found
    for target in (each for each in targets if each.split("/")[1] not in SYSTEM and os.path.isfile(each)):
        parent = os.path.dirname(target)
        found.update(_installation(parent) if parent.endswith("/bin") else [target])
    return found


def _select_private(entries: Iterable[os.DirEntry[str]]) -> tuple[list[str], list[str]]:
    private, folders = [], []
    for entry in (each for each in entries if not each.is_symlink() and os.access(each, os.R_OK)):
        if not entry.stat().st_mode & 0o004:
            private.append(entry.path)
        elif entry.is_dir():
            folders.append(entry.path)
    return private, folders


_etc = FolderIndex(_select_private, _MAX_ETC_FOLDERS)
