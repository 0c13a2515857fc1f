"""Parses and matches the `paths` of a rule or skill: gitignore patterns, with `{a,b}` for alternatives."""

import os
import re
from collections.abc import Iterator, Sequence
from functools import lru_cache
from itertools import islice
from pathlib import Path
from typing import TYPE_CHECKING

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip

if TYPE_CHECKING:
    from pathspec import GitIgnoreSpec

_MAX_PATTERNS = 1000
_MAX_LENGTH = 1000
# Each wildcard multiplies the time that a failing match takes.
_MAX_WILDCARDS = 8
_BRACES = lazy_regex(r"\{([^{},]*+,[^{}]*+)\}")
# One pattern of a list. A comma between braces does not end it.
_PATTERN = lazy_regex(r"(?:\{(?:[^{}\n]|\{[^{}\n]*+\})*+\}|[^,\n])++")
_LIST_MARK = lazy_regex(r"^[ \t]*-(?=[\s\"']|$)|(?<!\S)#.*", re.MULTILINE)
_QUOTES = "\"'`\u2018\u2019\u201c\u201d"


def parse(value: str) -> tuple[str, ...]:
    """Splits the source of a `paths` field. Empty means every file. Raises `ValueError`.

    No YAML parser will do: to it `*.py` is an alias and `{a,b}/*` a mapping, yet real files have both.
    """
    value = _LIST_MARK.sub("", value.replace("\xa0", " ")).strip()
    value = re.sub(r"\A[|>][+-]?\s", "", value)
    if value.startswith("[") and value.endswith("]"):
        value = value[1:-1]
    found = (each.strip().strip(_QUOTES).strip() for each in _PATTERN.findall(value))
    patterns = tuple(dict.fromkeys(filter(None, found)))
    if set(patterns) <= {"**", "null", "~"}:
        return ()
    _compile(patterns)
    return patterns


def matches(patterns: tuple[str, ...], base: Path, path: Path) -> bool:
    """Whether `path` is a file, perhaps a future one, that the patterns select from `base`. Blocking I/O."""
    name, prefix = str(path), os.path.join(base, "")
    if not name.startswith(prefix):
        return False
    return _compile(patterns).match_file(name[len(prefix) :].casefold()) and not os.path.isdir(path)


def describe(patterns: Sequence[str]) -> str:
    return clip(", ".join(patterns), 300)


@lru_cache(maxsize=1024)
def _compile(patterns: tuple[str, ...]) -> "GitIgnoreSpec":
    from pathspec import GitIgnoreSpec

    lines = list(islice((line for each in patterns for line in _expand(each)), _MAX_PATTERNS + 1))
    if len(lines) > _MAX_PATTERNS:
        raise ValueError(f"its `paths` make over {_MAX_PATTERNS:,} patterns. Use fewer braces")
    try:
        return GitIgnoreSpec.from_lines(re.sub(r"^(!?)\./", r"\1/", line).casefold() for line in lines)
    except (ValueError, re.error) as error:
        raise ValueError(f"its `paths` have a faulty pattern ({clip(str(error), 100)})") from error


def _expand(pattern: str) -> Iterator[str]:
    if len(pattern) > _MAX_LENGTH:
        raise ValueError(f"a pattern in its `paths` is over {_MAX_LENGTH:,} characters. Split it")
    if re.search(r"\\[\w*]{2}", pattern):
        raise ValueError(f"its `paths` have {clip(pattern, 80)}. Separate folders with /")
    pending = [pattern]
    while pending:
        if found := _BRACES.search(text := pending.pop()):
            pending += (
                text[: found.start()] + each.strip() + text[found.end() :] for each in found[1].split(",")
            )
        elif len(re.findall(r"\*\*?", text)) > _MAX_WILDCARDS:
            raise ValueError(f"a pattern in its `paths` has over {_MAX_WILDCARDS} wildcards. Use fewer")
        else:
            yield text
