"""Resolves a command's words to real paths. The shell analysis reads the disk through this module."""

import os
import re
from collections.abc import Iterable, Iterator
from fnmatch import fnmatchcase
from pathlib import Path

from harness_server.common.regex import lazy_regex
from harness_server.permissions.shell.script import UNKNOWN_FOLDER, PathUse
from harness_server.permissions.shell.words import AnalysisError, Word

MAX_PATHS = 5_000
MAX_ENTRIES = 50_000
_MAX_PATH_LENGTH = 4096
_STREAM = lazy_regex(r"/dev/(null|zero|u?random|tty|std(in|out|err)|fd/\d+)")
# No path can contain these characters, and system calls would raise on them.
_INVALID_IN_PATH = lazy_regex("[\0\ud800-\udc7f\udd00-\udfff]")


class PathResolver:
    """Expands one command's globs and resolves its paths. Raises `AnalysisError` after too many lookups."""

    def __init__(self, user_home: Path) -> None:
        self._home = str(user_home)
        self._paths_left, self._entries_left = MAX_PATHS, MAX_ENTRIES

    def expand(self, word: Word, folder: str) -> list[Word]:
        """Expands a glob against the disk. Like bash, it keeps a glob that matches nothing."""
        if not word.pattern or not _is_valid_path(word.text):
            return [word]
        first, *names = word.pattern.split("/")
        found = [self._home] if word.home else [""] if not first else self._matches(folder, first)
        for name in names:
            found = [
                f"{at}/{match}"
                for at in found
                for match in self._matches(os.path.join(folder, f"{at}/"), name)
            ]
        existing = [text for text in found if os.path.lexists(os.path.join(folder, text))]
        return [Word(text) for text in existing] or [Word(word.text, home=word.home)]

    def uses(
        self,
        words: Iterable[Word],
        folder: str,
        *,
        writes: bool = False,
        redirect: bool = False,
        guess: bool = False,
    ) -> Iterator[PathUse]:
        for word in words:
            for match in self.expand(word, folder):
                if not _is_valid_path(match.text) or _STREAM.fullmatch(match.text) or match.text == "-":
                    continue
                written = self._join(folder, match)
                if not guess or self._looks_like_a_path(match, written):
                    real = self.real(written)
                    direct = str(real) == os.path.normpath(written) and not redirect
                    yield PathUse(real, writes, redirect, word.text if direct else None)

    def enter(self, folder: str, word: Word) -> str:
        """Returns the folder that `cd` would enter. Like `cd`, it resolves `..` textually, not by links."""
        matches = self.expand(word, folder)
        if word.known and len(matches) == 1 and _is_valid_path(word.text) and word.text != "-":
            return os.path.normpath(self._join(folder, matches[0]))
        return os.path.join(folder, UNKNOWN_FOLDER)

    def real(self, path: str) -> Path:
        # Each component of the path costs a system call.
        self._paths_left -= 1 + path.count("/") // 20
        if self._paths_left < 0:
            raise AnalysisError(f"it names over {MAX_PATHS:,} paths")
        return Path(os.path.realpath(path))

    def repository(self, folder: str) -> Path:
        start = self.real(folder)
        return next((top for top in (start, *start.parents) if os.path.lexists(top / ".git")), start)

    def _join(self, folder: str, word: Word) -> str:
        text = self._home + word.text[1:] if word.home else word.text
        if not word.known:
            # The text before the first expansion still names a folder: `/etc/$name`, `private/$name`.
            fixed = re.split(r"[$`{]|^~", text, maxsplit=1)[0].rpartition("/")
            last = text.rpartition("/")[2]
            text = fixed[0] + fixed[1] + UNKNOWN_FOLDER + ("" if re.search(r"[$`{})]", last) else f"/{last}")
        return os.path.join(folder, text)

    def _looks_like_a_path(self, word: Word, written: str) -> bool:
        text = word.text
        if os.path.lexists(written):
            # An executable in a `bin` folder is a tool for the program to run, not a file that it reads.
            return not (os.path.basename(os.path.dirname(written)) == "bin" and os.access(written, os.X_OK))
        if re.search(r"\s|://|[(;]", text) or not re.search(r"[./]", text):
            return False
        # `/api/users` is more likely a route or a pattern.
        return not text.startswith("/") or os.path.lexists("/" + text.split("/")[1])

    def _matches(self, folder: str, pattern: str) -> list[str]:
        if not re.search(r"[*?[]", pattern):
            return [pattern]
        names = []
        try:
            with os.scandir(folder) as entries:
                for entry in entries:
                    self._entries_left -= 1
                    if self._entries_left < 0:
                        raise AnalysisError(f"its globs cover over {MAX_ENTRIES:,} files")
                    names.append(entry.name)
        except OSError:
            return []
        # Before version 5.2, bash lets `.*` match the parent too.
        shown = [*names, ".."] if pattern.startswith(".") else [name for name in names if name[0] != "."]
        return sorted(name for name in shown if fnmatchcase(name, pattern))


def _is_valid_path(text: str) -> bool:
    return 0 < len(text) <= _MAX_PATH_LENGTH and not _INVALID_IN_PATH.search(text)
