"""Parses and matches the path globs of `read` and `edit` rules."""

import os
import re
import sys
from fnmatch import fnmatchcase
from functools import lru_cache
from pathlib import Path

from msgspec import Struct

from harness_server.common.regex import lazy_regex
from harness_server.permissions.paths import within

_ESCAPE = lazy_regex(r"\\(.)", re.DOTALL)
# macOS file systems ignore case by default, so `PRIVATE/a` would evade a rule on `private/`.
_FOLDS_CASE = sys.platform == "darwin"


class Glob(Struct, frozen=True):
    # `base` is the absolute path's parts before the first wildcard. `rest` has a pattern per later part.
    base: tuple[str, ...]
    rest: tuple[str, ...]
    folded: bool
    # (worktree root, project root): a path in the worktree is matched as the project's path.
    alias: tuple[Path, Path] | None = None

    @property
    def matches_anywhere(self) -> bool:
        """Whether the glob starts at `/` and matches at any depth."""
        return len(self.base) == 1 and self.rest[:1] == ("**",)

    def covers(self, path: Path) -> bool:
        """Whether the glob matches the path or one of its parent folders."""
        return len(self.rest) in self._match_states(path)

    def reaches_into(self, folder: Path) -> bool:
        """Whether the glob could match something inside the folder."""
        return self._names(folder) == self.base[: len(folder.parts)] or bool(self._match_states(folder))

    def _names(self, path: Path) -> tuple[str, ...]:
        names = path.parts
        if self.alias and within(path, self.alias[0]):
            names = self.alias[1].parts + names[len(self.alias[0].parts) :]
        return tuple(name.lower() for name in names) if self.folded else names

    def _match_states(self, path: Path) -> set[int]:
        """Returns each possible count of `rest` patterns that the path's parts have consumed."""
        names, rest = self._names(path), self.rest
        if names[: len(self.base)] != self.base:
            return set()
        used = self._skip_globstars({0})
        for name in names[len(self.base) :]:
            if not used or len(rest) in used:
                break
            matched = [at for at in used if fnmatchcase(name, rest[at])]
            used = self._skip_globstars({at if rest[at] == "**" else at + 1 for at in matched})
        return used

    def _skip_globstars(self, used: set[int]) -> set[int]:
        return used | {at + 1 for at in used if self.rest[at : at + 1] == ("**",)}


@lru_cache(maxsize=1024)
def parse(text: str, root: Path, user_home: Path, *, wide: bool) -> Glob:
    """Parses a rule's path glob. `wide`, for deny and ask rules, makes a bare `*.pem` match at any depth."""
    start = root
    if text.startswith("/"):
        start = Path("/")
    elif text == "~" or text.startswith("~/"):
        start, text = user_home, text[1:]
    elif wide and "/" not in text and _has_wildcard(text):
        text = f"**/{text}"
    names = [name for name in text.split("/") if name not in ("", ".")]
    fixed = next((at for at, name in enumerate(names) if _has_wildcard(name)), len(names))
    base = Path(os.path.normpath(start.joinpath(*(_ESCAPE.sub(r"\1", name) for name in names[:fixed])))).parts
    rest = tuple(
        _ESCAPE.sub(lambda found: f"[{found[1]}]" if found[1] in "*?[" else found[1], name)
        for at, name in enumerate(names)
        if at >= fixed and names[at - 1 : at + 1] != ["**", "**"]
    )
    if wide and _FOLDS_CASE:
        return Glob(tuple(map(str.lower, base)), tuple(map(str.lower, rest)), folded=True)
    return Glob(base, rest, folded=False)


def literal(path: Path, root: Path) -> str:
    """Returns a glob that matches exactly this path."""
    text = str(path.relative_to(root) if within(path, root) else path)
    escaped = re.sub(r"[*?[\\]|^[~\s]", r"\\\g<0>", text)
    # A rule's pattern is stripped of trailing whitespace, so a final slash protects it.
    return f"{escaped}/" if text[-1].isspace() else escaped


def _has_wildcard(name: str) -> bool:
    return any(mark in _ESCAPE.sub("", name) for mark in "*?[")
