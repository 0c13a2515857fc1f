"""Finds the dependencies and `.env` files that a worktree needs, but git does not carry. Blocking I/O."""

import os
from collections.abc import Collection, Iterable, Iterator
from contextlib import suppress
from pathlib import Path

from harness_server.common.regex import lazy_regex

_ENV_FILE = lazy_regex(r"\.env(\..+|rc)?|.+\.env|\.flaskenv|\.dev\.vars(\..+)?")
_SAMPLE = lazy_regex(r"example|sample|template|schema|\.dist\b")
_DEPENDENCIES = lazy_regex(r"node_modules|.+\.egg-info")


def is_env_file(name: str) -> bool:
    name = os.path.basename(name)
    return bool(_ENV_FILE.fullmatch(name)) and not _SAMPLE.search(name)


def is_in_dependencies(top: Path, name: str) -> bool:
    return any(_holds_dependencies(top / folder) for folder in Path(name).parents[:-1])


def find(top: Path, listed: Collection[str], tracked: Collection[str]) -> tuple[list[str], list[str]]:
    """Returns a checkout's dependency folders and untracked `.env` files. Git does not ignore `listed`."""
    folders = {""}
    for name in listed:
        while (name := os.path.dirname(name)) not in folders:
            folders.add(name)
    dependencies, env_files = [], []
    for name, entry in _entries(top, folders):
        if name in folders or name in tracked or entry.name == ".git":
            continue
        if not os.path.isdir(entry):
            env_files += [name] if is_env_file(name) and os.path.isfile(entry) else []
        elif _holds_dependencies(top / name):
            dependencies += [] if name in listed else [name]
        elif not entry.is_symlink() and not entry.name.startswith("."):
            # All of this folder is ignored. It may be a build's output, so only its top is searched.
            for inner, each in _entries(top, [name]):
                if is_env_file(inner) and os.path.isfile(each):
                    env_files.append(inner)
                elif each.name.startswith("__editable__."):
                    # The tree of links that setuptools makes for a strict editable install.
                    dependencies.append(inner)
    # A link's target must qualify by itself, or a command could have the daemon copy a hidden file.
    dependencies += [
        name for name in _targets(top, dependencies) - folders if _holds_dependencies(top / name)
    ]
    env_files += filter(is_env_file, _targets(top, env_files).difference(tracked, listed))
    dependencies = [name for name in set(dependencies) if without([name], set(dependencies) - {name})]
    return sorted(dependencies), sorted(without(env_files, dependencies))


def without(names: Iterable[str], local: Collection[str]) -> set[str]:
    """Returns the `names` that are neither among `local` nor inside one of them."""
    prefixes = tuple(f"{each}/" for each in local)
    return {name for name in names if not f"{name}/".startswith(prefixes)}


def _targets(top: Path, names: Iterable[str]) -> set[str]:
    """Returns where those of `names` that are links lead, if that is in the checkout."""
    real = (Path(os.path.realpath(top / name)) for name in names if os.path.islink(top / name))
    return {str(path.relative_to(top)) for path in real if top in path.parents}


def _holds_dependencies(folder: Path) -> bool:
    markers = ["pyvenv.cfg", *(["autoload.php"] if folder.name == "vendor" else [])]
    return bool(_DEPENDENCIES.fullmatch(folder.name)) or any(
        os.path.isfile(folder / each) for each in markers
    )


def _entries(top: Path, folders: Iterable[str]) -> Iterator[tuple[str, os.DirEntry[str]]]:
    for folder in folders:
        with suppress(OSError), os.scandir(top / folder) as entries:
            yield from ((os.path.join(folder, entry.name), entry) for entry in entries)
