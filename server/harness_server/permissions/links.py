"""Extends deny and ask rules that name symlinks to the links' targets."""

import os
from collections.abc import Iterable, Iterator
from contextlib import suppress
from fnmatch import fnmatchcase
from pathlib import Path

from msgspec.structs import replace

from harness_server.permissions import globs
from harness_server.permissions.rules import Rule


def with_real_paths(rules: Iterable[Rule], root: Path, user_home: Path) -> Iterator[Rule]:
    """Yields the rules, plus a copy for each symlink's target, as real paths are matched. Blocking I/O."""
    for rule in rules:
        yield rule
        if rule.action != "allow" and rule.kind in ("read", "edit") and "\0" not in rule.text:
            for glob in _target_globs(rule.pattern, root, user_home):
                yield replace(rule, text=f"{rule.kind}({glob})")


def _target_globs(pattern: str, root: Path, user_home: Path) -> Iterator[str]:
    glob = globs.parse(pattern, root, user_home, wide=False)
    base = named = Path(*glob.base)
    # `/private/**` is how .gitignore names a folder at the project's root.
    if pattern.startswith("/") and not os.path.lexists(base) and os.path.lexists(root / glob.base[1]):
        base = root.joinpath(*glob.base[1:])
    if (real := Path(os.path.realpath(base))) != named:
        yield _glob_text(real, root, glob.rest)
    # `.env*` can match a link called `.env`. Deeper links are skipped, to avoid walking the tree.
    names = glob.rest[1:] if glob.rest[:1] == ("**",) else glob.rest
    if len(names) == 1:
        with suppress(OSError), os.scandir(real) as entries:
            links = sorted(each.path for each in entries if each.is_symlink())
            for link in (each for each in links if fnmatchcase(os.path.basename(each), names[0])):
                yield _glob_text(Path(os.path.realpath(link)), root, ())


def _glob_text(base: Path, root: Path, rest: tuple[str, ...]) -> str:
    return "/".join((globs.literal(base, root), *rest))
