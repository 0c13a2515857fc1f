"""Long texts, as the one line that a trace has room for."""

import re

from harness_server.common.text import clip

LINE = 300
# How the shell tool says that a command ended.
_ENDING = re.compile(r"\[(?:Failed: (.*)\.\]|(Timed out after \S+ s))")
# Best first, each with the match to take: a chain of exceptions ends with the one that was raised.
_SIGNS = (
    (re.compile(r"^E {2,}\S"), 0),
    (re.compile(r"^[\w.]*(Error|Exception)\b"), -1),
    (re.compile(r"\b(error|fatal|panic)(\[\w+\]| \w+)?:|panicked|^(--- )?FAIL|^not ok", re.IGNORECASE), 0),
    (re.compile(r"\b(error|failed|not found|no such|denied|cannot)\b|^\S+:\d+:", re.IGNORECASE), 0),
)


def line(text: str) -> str:
    return clip(" ".join(text.lstrip()[: LINE * 4].split()), LINE)


def failure_line(output: str) -> str:
    """Why a call failed. A tool says so at once, but a command's reason is somewhere in its output."""
    lines = [text[:LINE].strip() for text in output.splitlines() if text.strip()]
    endings = [(n, found) for n, text in enumerate(lines) if (found := _ENDING.match(text))]
    if not endings:
        return line(output)
    end, ending = endings[-1]
    how, printed = ending[1] or ending[2], lines[:end]
    for sign, which in _SIGNS:
        if matches := [text for text in printed if sign.search(text)]:
            return line(f"{how}: {matches[which]}")
    return line(f"{how}: {printed[-1]}" if printed else how)
