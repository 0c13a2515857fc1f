"""Points a worktree's commands at its own code, where the environment leads to the original checkout's."""

import ast
import os
import re
from collections.abc import Collection, Iterator, Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.common.regex import lazy_regex

# Variables never redirected: they name the user's own folders, even if the project is a dotfiles repository.
_KEPT = lazy_regex(r"HOME|TMPDIR|(XDG|HARNESS|GIT)_\w+")
# Matches the map from package to source folder in setuptools' import hook for an editable install.
_MAPPING = lazy_regex(r"^MAPPING\b[^=]*= (\{.*\})$", re.MULTILINE)


def env_overrides(
    env: Mapping[str, str], origin: Path, worktree: Path, local: Collection[str]
) -> dict[str, str]:
    """Returns the variables, such as PYTHONPATH, to redirect from the checkout to the worktree.

    The folders `local` are redirected even if they are missing, or an install would change the checkout's.
    """

    def counterpart(path: str) -> str | None:
        if not os.path.isabs(path):
            return None
        # A virtual environment's `python` is itself a link that leads outside.
        folder, name = os.path.split(path)
        for real in (
            Path(os.path.realpath(path)),
            Path(os.path.normpath(Path(os.path.realpath(folder), name))),
        ):
            if real.is_relative_to(origin) and not real.is_relative_to(worktree):
                own = worktree / real.relative_to(origin)
                # Whatever else git ignores is not in the worktree, and so stays as it is.
                is_local = any(own.is_relative_to(worktree / each) for each in local)
                return str(own) if is_local or os.path.exists(own) else None
        return None

    changed = {}
    for name, value in env.items():
        entries = [counterpart(each) or each for each in value.split(os.pathsep)]
        if not _KEPT.fullmatch(name) and os.pathsep.join(entries) != value:
            changed[name] = os.pathsep.join(entries)
    # Python searches PYTHONPATH before an editable install.
    if editable := list(filter(None, map(counterpart, _editable_sources(env, origin)))):
        search = [*filter(None, [changed.get("PYTHONPATH", env.get("PYTHONPATH"))]), *dict.fromkeys(editable)]
        changed["PYTHONPATH"] = os.pathsep.join(search)
    return changed


def _editable_sources(env: Mapping[str, str], origin: Path) -> Iterator[str]:
    """Yields the source folders of editable Python installs, found without running an interpreter."""
    prefixes = {Path(each).parent for each in env.get("PATH", "").split(os.pathsep) if os.path.isabs(each)}
    prefixes |= {Path(env[name]) for name in ("VIRTUAL_ENV", "CONDA_PREFIX") if env.get(name)}
    prefixes |= {each.parent for each in origin.glob("*/pyvenv.cfg")} | {Path(env.get("HOME", "/"), ".local")}
    for site in sorted(each for prefix in prefixes for each in prefix.glob("lib/python*/*-packages")):
        for path in (*site.glob("*.pth"), *site.glob("__editable__*_finder.py")):
            with suppress(OSError, ValueError, SyntaxError):
                text = path.read_text("utf-8-sig", "replace") if path.is_file() else ""
                if path.suffix == ".pth":
                    yield from (line for line in text.splitlines() if line.startswith("/"))
                elif found := _MAPPING.search(text):
                    yield from map(os.path.dirname, ast.literal_eval(found[1]).values())
