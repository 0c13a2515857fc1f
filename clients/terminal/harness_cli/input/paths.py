"""Finds file paths in text, in the forms that dragging, pasting and typing leave them."""

import os
import re
import shlex
from collections.abc import Iterator
from contextlib import suppress
from itertools import islice
from pathlib import Path
from urllib.parse import unquote, urlsplit

from harness_protocol.limits import MAX_ATTACHED

# A word as a shell reads it. Only ASCII spaces end one: a macOS screenshot's name has U+202F before "PM".
_WORD = r"""(?:'[^'\n]*'|"[^"\n]*"|\\.|[^ \t\n])+"""
_MENTION = re.compile(r"""(?<!\S)@("[^"\n]+"|'[^'\n]+'|(?:\\.|[^ \t\n])+)""")
_IMAGE_END = re.compile(r"""\.(?:png|jpe?g|gif|webp)(?![\w/-]|\.\w)['"]?""", re.IGNORECASE)
_PATH_START = re.compile(r"""(?<![^ \t(\[<`'"=])[^ \t]|(?<=\w:)[/~]|(?<=[^\x00-\x7f])[/~]""")
_MAX_PATH = 1000


def _spellings(written: str) -> Iterator[str]:
    """Yields the paths that some text may mean, the most literal first."""
    names = [written]
    with suppress(ValueError):
        if len(words := shlex.split(written)) == 1:
            names += words
    for name in (*names, written.strip("'\"")):
        if name.startswith("file://"):
            with suppress(ValueError):
                name = unquote(urlsplit(name).path, errors="surrogateescape")
        elif drive := re.match(r"([A-Za-z]):\\", name):
            # Windows Terminal drops Windows paths into WSL.
            name = f"/mnt/{drive[1].lower()}/" + name[3:].replace("\\", "/")
        with suppress(ValueError):
            yield (name := os.path.expanduser(name))
            # Nobody types that U+202F.
            yield re.sub(r" (?=[AP]M\b)", "\u202f", name)


def existing_path(written: str) -> str | None:
    return next(filter(os.path.exists, _spellings(written)), None)


def path_argument(written: str) -> str:
    """Reads a slash command's argument as one path, which need not exist."""
    written = written.strip(" \t\n").removeprefix("@")
    if found := existing_path(written):
        return found
    spellings = list(_spellings(written))
    return next((each for each in spellings if not re.search(r"""^['"]|\\""", each)), written)


def find_mentions(typed: str) -> list[str]:
    """Finds @mentions, each with and without closing punctuation. The daemon skips any that is no path."""
    names = []
    for written in _MENTION.findall(typed):
        for each in (written, written.rstrip(".,;:!?)")):
            # The daemon expands `~`, since it may be on another machine.
            names.append(each if re.fullmatch(r"~[^\\]*", each) else path_argument(each))
    return [name for name in dict.fromkeys(names) if 0 < len(name) < _MAX_PATH][:MAX_ATTACHED]


def find_images(typed: str) -> list[Path]:
    """Finds the image files that the text names. A name may have spaces, so the longest that exists wins."""
    found = []
    for end in islice(_IMAGE_END.finditer(typed), 5 * MAX_ATTACHED):
        line = typed[max(0, end.start() - _MAX_PATH) : end.end()].rpartition("\n")[2]
        starts = [start.start() for start in _PATH_START.finditer(line)][-30:]
        for written in (line[start:] for start in starts):
            # The daemon attaches an @mention.
            if written.startswith("@") and existing_path(written[1:]):
                break
            if (path := existing_path(written)) and os.path.isfile(path):
                found.append(Path(path))
                break
    return list(dict.fromkeys(found))[:MAX_ATTACHED]


def rewrite_dropped(pasted: str) -> str | None:
    """Rewrites a paste of nothing but absolute paths, as dropping files makes. Gives None for other text.

    The model gets no shell escapes or URLs, and a text file in the current folder becomes an @mention.
    """
    if not (pasted := pasted.strip(" \t\n")) or len(pasted) > MAX_ATTACHED * _MAX_PATH:
        return None
    if not re.match(r"""['"]?(/.|~/|file://|[A-Za-z]:\\)""", pasted):
        return None
    for words in (pasted.split("\n"), re.findall(_WORD, pasted)):
        paths = [path for word in words[:MAX_ATTACHED] if (path := existing_path(word.strip(" ")))]
        if len(paths) == len(words) and all(map(os.path.isabs, paths)):
            return "".join(f"{_as_typed(Path(path))} " for path in paths)
    return None


def _as_typed(path: Path) -> str:
    mention = ""
    with suppress(OSError, ValueError):
        relative = path.relative_to(Path.cwd())
        if path.is_file() and not _IMAGE_END.fullmatch(path.suffix):
            with path.open("rb") as file:
                if b"\0" not in file.read(8192):
                    mention, path = "@", relative
    # A path such as /tmp is quoted too, or it would read as a slash command.
    plain = re.fullmatch(r"[\w./+-]+", str(path)) and (mention or len(path.parts) > 2)
    return f"{mention}{path}" if plain else f'{mention}"{path}"'
