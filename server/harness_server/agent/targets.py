"""Works out which of the project's paths a call that may not be traced says that it works on."""

import os
from collections.abc import Iterable, Iterator
from itertools import islice
from pathlib import Path
from urllib.parse import unquote

from harness_server.common.text import clean
from harness_server.permissions.shell import programs
from harness_server.permissions.shell.script import Part, Script

_MAX_ARGUMENTS = 200
_MAX_PATH = 1024
_GIT_CLIENTS = ("git", "gh", "glab", "gt", "jj")


def of_script(script: Script) -> list[Path]:
    """Lists what a command writes, and the other arguments of its parts that may write."""
    return [
        use.path
        for part in script.parts
        for use in part.uses
        if use.writes or (use.argument and not part.read_only and not use.redirect)
        # After `cd`, this is another working folder.
        if use.argument not in (".", "./")
    ]


def of_arguments(arguments: object, folder: Path) -> list[Path]:
    """Lists a tool's text arguments as real paths from `folder`, whether or not they exist. Blocks."""
    texts = (unquote(text[7:]) if text.startswith("file://") else text for text in _texts(arguments))
    paths = (text for text in texts if 0 < len(text) < _MAX_PATH and text.isprintable())
    return [Path(os.path.realpath(folder / path)) for path in islice(paths, _MAX_ARGUMENTS)]


def in_project(paths: Iterable[Path], root: Path, cwd: Path) -> tuple[str, ...]:
    """Keeps the paths below `root`. To name the working folder, or one above it, is to name nothing."""
    inside = {clean(str(path)) for path in paths if root in path.parents and not cwd.is_relative_to(path)}
    return tuple(sorted(inside))


def overwritten(script: Script) -> list[Path]:
    """Lists the existing files that a command writes or removes, and the folders that it removes. Blocks."""
    written = (
        use.path
        for part in script.parts
        for use in part.uses
        if use.writes and (_program(part) == "rm" or not os.path.isdir(use.path))
    )
    return list(filter(os.path.lexists, (*written, *moved(script))))


def moved(script: Script) -> list[Path]:
    """Lists what a command moves elsewhere. The last operand of `mv` is where it goes."""
    return [
        use.path for part in script.parts if _program(part) == "mv" for use in part.uses[:-1] if use.writes
    ]


def runs_git(script: Script) -> bool:
    return any(not part.read_only and _program(part) in _GIT_CLIENTS for part in script.parts)


def runs_only_git(script: Script) -> bool:
    """Whether git is all that could write, so that the command is brief and git's changes are its own."""
    return runs_git(script) and all(part.read_only or _program(part) in _GIT_CLIENTS for part in script.parts)


def _program(part: Part) -> str:
    words = part.layers[-1]
    return programs.base_name(words[0].text) if words else ""


def _texts(value: object) -> Iterator[str]:
    pending = [value]
    while pending:
        match each := pending.pop():
            case str():
                yield each
            case dict():
                pending += each.values()
            case list():
                pending += each
