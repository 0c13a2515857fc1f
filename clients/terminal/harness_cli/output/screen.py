"""Prints to the terminal, escaping control characters so that untrusted text cannot act on it."""

import json
import os
import shutil
import sys
from collections.abc import Sequence
from contextlib import suppress
from datetime import datetime
from typing import Any

import click
import msgspec

from harness.formatting import escape_controls, escape_invisible, shorten


def echo(text: str = "", *, err: bool = False, end: str = "\n", **style: Any) -> None:
    stream, text = sys.stderr if err else sys.stdout, escape_controls(text)
    if style and text and stream.isatty() and not os.environ.get("NO_COLOR"):
        text = click.style(text, **style)
    stream.write(text + end)
    stream.flush()


def echo_err(text: str = "", **style: Any) -> None:
    echo(text, err=True, **style)


def has_display() -> bool:
    """Whether a graphical browser can open. If not, `webbrowser` would start a text one in the terminal."""
    return sys.platform == "darwin" or any(map(os.environ.get, ("DISPLAY", "WAYLAND_DISPLAY", "BROWSER")))


def warn(message: str) -> None:
    echo_err(f"warning: {message}", fg="yellow")


def print_error(message: str) -> None:
    echo_err(f"error: {message}", fg="red")


def one_line(text: str, width: int | None = None) -> str:
    return shorten(text, width or max(40, shutil.get_terminal_size().columns - 4))


def escape_line(text: str) -> str:
    """Formats text for an approval as one line, in full, with newlines and invisible characters escaped."""
    return escape_invisible(text).replace("\n", "\\n")


def format_time(time: str) -> str:
    return f"{datetime.fromisoformat(time).astimezone():%b %d %H:%M}"


def print_table(header: Sequence[str], rows: Sequence[Sequence[str]]) -> None:
    widths = [max(len(row[column]) for row in (header, *rows)) for column in range(len(header))]
    for row in (header, *rows):
        line = "  ".join(cell.ljust(width) for cell, width in zip(row, widths, strict=True))
        echo(line.rstrip(), bold=row is header)


def short_id(identifier: str) -> str:
    return identifier[:8]


def display_path(path: str) -> str:
    """Shortens a path for display: relative to the current folder, or else to the user's home."""
    with suppress(OSError):
        if (relative := os.path.relpath(path)).count("../") < 3 and len(relative) < len(path):
            return relative
    home = os.path.expanduser("~/")
    return f"~/{path.removeprefix(home)}" if path.startswith(home) else path


def print_json(value: object, *, indent: int | None = 2) -> None:
    # The JSON is ASCII only, so that no character can act on a terminal or look like a line break.
    print(json.dumps(msgspec.to_builtins(value), indent=indent), flush=True)
