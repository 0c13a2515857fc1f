"""Reads which files git tracks straight from its index, so that no repository config can run code."""

import bisect
import functools
import os
from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.common.safe_files import read_or_empty
from harness_server.workspace.git_index_format import read_paths

_MAX_PATH = 4096
_EXCLUDES_FILE = lazy_regex(r'(?im)^[ \t]*excludesfile[ \t]*=[ \t]*"?([^"\r\n\0]*)')


class Tracked:
    """The paths that a repository tracks. A folder's are picked out only when they are asked for."""

    def __init__(self, top: str, paths: list[bytes]) -> None:
        self._top = os.path.join(top, "")
        self._paths = sorted(os.fsdecode(b"\0".join(paths)).split("\0"))
        self._folders: dict[str, dict[str, bool]] = {}

    def names_in(self, folder: str) -> Mapping[str, bool]:
        """Returns the names in a folder that are tracked or hold something tracked. True marks the latter."""
        if not (folder := os.path.join(folder, "")).startswith(self._top) or len(folder) > _MAX_PATH:
            return {}
        if (names := self._folders.get(prefix := folder.removeprefix(self._top))) is not None:
            return names
        names, paths, at = {}, self._paths, bisect.bisect_left(self._paths, prefix)
        while at < len(paths) and paths[at].startswith(prefix):
            name, slash, _ = paths[at][len(prefix) :].partition("/")
            names[name] = bool(slash)
            # "0" comes just after "/", so this skips all that is below the subfolder.
            at = bisect.bisect_left(paths, f"{prefix}{name}0", at) if slash else at + 1
        # A command can write the index, and so put any name in it.
        for name in ("", ".", ".."):
            names.pop(name, None)
        if names:
            self._folders[prefix] = names
        return names


def find_top(folder: Path) -> Path | None:
    """Returns the top of the git working tree that is, or contains, `folder`."""
    while not os.path.lexists(f"{folder}/.git"):
        if folder == folder.parent:
            return None
        folder = folder.parent
    return folder


def exclude_file(top: str) -> str:
    folder = git_folder(top)
    # A linked worktree shares the main repository's exclude file.
    return os.path.join(folder, _line(f"{folder}/commondir"), "info/exclude")


def personal_rules() -> str:
    """Returns the usual path of the user's own ignore file."""
    config = os.environ.get("XDG_CONFIG_HOME") or os.path.expanduser("~/.config")
    return f"{config}/git/ignore"


def personal_rule_sources() -> list[str]:
    """Returns the files that decide what the user ignores everywhere: git's configs, and those they name."""
    rules = personal_rules()
    configs = [
        f"{os.path.dirname(rules)}/config",
        os.path.expanduser("~/.gitconfig"),
        "/etc/gitconfig",
        *filter(None, map(os.environ.get, ("GIT_CONFIG_GLOBAL", "GIT_CONFIG_SYSTEM"))),
    ]
    texts = (os.fsdecode(read_or_empty(os.path.realpath(config))) for config in configs)
    named = (os.path.expanduser(name.strip()) for text in texts for name in _EXCLUDES_FILE.findall(text))
    return [rules, *configs, *named]


def forget_tracked() -> None:
    """Frees the cached names, which take megabytes in a large repository."""
    _read_tracked.cache_clear()


def tracked(top: str) -> Tracked:
    """Returns the names that a repository tracks. Empty if its index cannot be read."""
    folder = git_folder(top)
    try:
        info = os.stat(f"{folder}/index")
    except OSError:
        return Tracked(top, [])
    return _read_tracked(top, folder, (info.st_ino, info.st_ctime_ns, info.st_size))


def git_folder(top: str) -> str:
    # In a submodule or a linked worktree, `.git` is a file that says where the folder is.
    return os.path.join(top, _line(f"{top}/.git").removeprefix("gitdir: ") or ".git")


def _line(path: str) -> str:
    return os.fsdecode(read_or_empty(path)).partition("\0")[0].strip()


@functools.lru_cache(maxsize=16)
def _read_tracked(top: str, folder: str, _stamp: object) -> Tracked:
    paths: list[bytes] = []
    with suppress(ValueError):
        paths = read_paths(read_or_empty(f"{folder}/index"), lambda name: read_or_empty(f"{folder}/{name}"))
    return Tracked(top, paths)
