"""Everything that reaches the terminal goes through here, so that text stays text."""

import os
import re
import shutil
import sys
import unicodedata
from collections.abc import Sequence
from contextlib import suppress
from typing import Any

import click

# Control characters, and those that reorder the text around them.
_ACTIVE = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\u2028\u2029]")
_BLANK_LOOKING = "\u034f\u115f\u1160\u2800\u3164\uffa0"
_INVISIBLE_KINDS = ("Cc", "Cf", "Co", "Cn", "Cs", "Zl", "Zp", "Zs")


def safe(text: str) -> str:
    return _ACTIVE.sub(lambda match: _spelled(match[0]), text.replace("\r\n", "\n"))


def revealed(text: str) -> str:
    """For what a person approves: nothing in it may be invisible."""
    return re.sub(r"[^\n\t -~]", lambda match: _spelled(match[0]) if _hides(match[0]) else match[0], text)


def _hides(character: str) -> bool:
    return (
        unicodedata.category(character) in _INVISIBLE_KINDS
        or character in _BLANK_LOOKING
        or unicodedata.name(character, "").startswith("VARIATION SELECTOR")
    )


def _spelled(character: str) -> str:
    return character.encode("unicode_escape").decode()


def say(text: str = "", *, err: bool = False, end: str = "\n", **style: Any) -> None:
    stream, text = sys.stderr if err else sys.stdout, safe(text)
    if style and text and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = click.style(text, **style)
    stream.write(text + end)
    stream.flush()


def note(text: str = "", **style: Any) -> None:
    say(text, err=True, **style)


def complain(message: str) -> None:
    note(f"error: {message}", fg="red")


def one_line(text: str, width: int | None = None) -> str:
    width = width or max(40, shutil.get_terminal_size().columns - 4)
    line = " ".join(text[: width * 4].split())
    return line if len(line) <= width else line[: width - 1] + "…"


def table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    for row in (header, *rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        say(line.rstrip(), bold=row is header)


def short(identifier: str) -> str:
    return identifier[:8]


def near(path: str) -> str:
    """A path as one would type it here."""
    with suppress(OSError):
        if (relative := os.path.relpath(path)).count("../") < 3 and len(relative) < len(path):
            return relative
    home = os.path.expanduser("~/")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path
