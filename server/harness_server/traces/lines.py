"""Reduces long text, such as a failed command's output, to one line for a trace."""

import re

from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip

LINE = 300
# The note with which the shell tool ends a failed command's output.
_ENDING = lazy_regex(r"\[(?:Failed: (.*)\.\]|(Timed out after \S+ s))")
# Error patterns, best first, each with which match to use: in chained exceptions, the last.
_ERROR_PATTERNS = (
    (lazy_regex(r"^E {2,}\S"), 0),
    (lazy_regex(r"^[\w.]*(Error|Exception)\b"), -1),
    (lazy_regex(r"\b(error|fatal|panic)(\[\w+\]| \w+)?:|panicked|^(--- )?FAIL|^not ok", re.IGNORECASE), 0),
    (lazy_regex(r"\b(error|failed|not found|no such|denied|cannot)\b|^\S+:\d+:", re.IGNORECASE), 0),
)


def line(text: str) -> str:
    return clip(" ".join(text.lstrip()[: LINE * 4].split()), LINE)


def failure_line(output: str) -> str:
    """Picks the line of a failed call's output that most likely gives the reason."""
    lines = [text[:LINE].strip() for text in output.splitlines() if text.strip()]
    endings = [(n, found) for n, text in enumerate(lines) if (found := _ENDING.match(text))]
    if not endings:
        return line(output)
    end, ending = endings[-1]
    how, printed = ending[1] or ending[2], lines[:end]
    for pattern, which in _ERROR_PATTERNS:
        if matches := [text for text in printed if pattern.search(text)]:
            return line(f"{how}: {matches[which]}")
    return line(f"{how}: {printed[-1]}" if printed else how)
