"""Renders a unified diff as coloured, numbered lines for the chat."""

import re

from harness.formatting import escape_invisible
from harness_cli.chat.paint import paint
from harness_cli.output.preview import diff_lines

_HUNK = re.compile(r"@@ -(\d+)(?:,(\d+))? \+(\d+)(?:,(\d+))? @@")
_COLOURS = {"+": "green", "-": "red"}


def render(diff: str, *, names: bool = False) -> list[str]:
    """Renders a diff with line numbers. With `names`, each file's part is headed by its name."""
    rows: list[str] = []
    # `has_heading` says that a `diff --git` line has named the file already.
    old_name, has_heading = "", False
    old = new = old_left = new_left = 0
    for line in map(escape_invisible, diff_lines(diff)):
        sign = line[:1]
        if (old_left > 0 or new_left > 0) and sign in "+- ":
            number = old if sign == "-" else new
            rows.append(paint(f"{number:5} ", "dim") + paint(line, _COLOURS.get(sign, "")))
            old, old_left = (old, old_left) if sign == "+" else (old + 1, old_left - 1)
            new, new_left = (new, new_left) if sign == "-" else (new + 1, new_left - 1)
        elif hunk := _HUNK.match(line):
            if rows and new:
                rows.append(paint("    ⋮", "dim"))
            old, old_left, new, new_left = (int(group or 1) for group in hunk.groups())
        elif line.startswith(("diff --git ", "--- ", "+++ ")):
            # An empty file or a change of mode has only the `diff --git` header.
            name = line[11:][len(line[11:]) // 2 + 1 :] if sign == "d" else line[4:]
            name, new = re.sub(r'^("?)[ab]/', r"\1", name.removesuffix("\t")), 0
            if sign == "-":
                old_name = name
            elif names and (sign == "d" or not has_heading):
                heading = paint(_heading(old_name if sign == "+" else name, name), "bold")
                rows += ["", heading] if rows else [heading]
            if sign != "-":
                old_name, has_heading = "", sign == "d"
        elif not line.startswith("index "):
            rows.append(paint(f"      {line}", "dim"))
    return rows


def _heading(old: str, new: str) -> str:
    if new == "/dev/null":
        return f"{old} (deleted)"
    return new if old in (new, "/dev/null", "") else f"{old} → {new}"
