"""Styles and measures the chat's lines, in the terminal's own sixteen colours to suit any background."""

import os
import shutil

from prompt_toolkit.utils import get_cwidth

from harness.formatting import escape_controls

_STYLES = {"bold": 1, "dim": 2, "italic": 3, "reverse": 7}
_COLOURS = {"red": 31, "green": 32, "yellow": 33, "blue": 34, "magenta": 35, "cyan": 36}


def colour_enabled() -> bool:
    return not os.environ.get("NO_COLOR")


def paint(text: str, *styles: str) -> str:
    """Styles untrusted text as one line, with its control characters escaped."""
    text = escape_controls(text).replace("\n", "\\n").expandtabs(4)
    table = _STYLES | (_COLOURS if colour_enabled() else {})
    codes = ";".join(str(table[style]) for style in styles if style in table)
    return f"\x1b[{codes}m{text}\x1b[0m" if codes and text else text


def paint_lines(text: str, *styles: str, indent: str = "") -> list[str]:
    return [indent + paint(line, *styles) for line in text.replace("\r\n", "\n").split("\n")]


def width() -> int:
    # The last column is left free, where terminals differ on when a line wraps.
    return max(20, shutil.get_terminal_size().columns - 1)


def truncate(text: str, columns: int) -> str:
    """Cuts text to one line of at most `columns` columns."""
    text = escape_controls(text[: columns * 4].replace("\n", " ").expandtabs(4))
    if get_cwidth(text) <= columns:
        return text
    used = 0
    for end, character in enumerate(text):
        if (used := used + get_cwidth(character)) >= columns:
            return text[:end] + "…"
    return text


def format_duration(seconds: float) -> str:
    if seconds < 0.1:
        return f"{seconds * 1000:.0f}ms"
    if seconds < 60:
        return f"{seconds:.1f}s" if seconds < 10 else f"{seconds:.0f}s"
    return f"{seconds // 60:.0f}m{int(seconds % 60):02}s"
