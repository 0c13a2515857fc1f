"""Builds unified diffs, in bounded time even for large files."""

import difflib
import io
import itertools

from harness_server.common.diff import Opcode, format_hunks, quote_path, trimmed_opcodes
from harness_server.redaction import Redactor

# difflib can be quadratic, so a changed stretch with more lines than this is compared crudely.
_MAX_DIFFLIB_LINES = 5000


def split_lines(text: str) -> list[str]:
    """Splits text into lines with their endings. Unlike in `str.splitlines`, only a newline ends a line."""
    return io.StringIO(text, newline="\n").readlines()


def opcodes(old: list[str], new: list[str]) -> list[Opcode]:
    return trimmed_opcodes(old, new, _compare)


def unified(
    name: str,
    old_text: str | None,
    new_text: str | None,
    redactor: Redactor | None = None,
    new_name: str | None = None,
    *,
    by_user: bool = False,
) -> str:
    """Builds a file's unified diff, with secrets redacted. A text is None where the file is absent.

    A patch gives `new_name`, which differs from `name` if it moves the file. A secret that only the new text
    has is the model's own and stays visible, unless that text is `by_user`.
    """
    old, new = split_lines(old_text or ""), split_lines(new_text or "")
    steps = opcodes(old, new)
    if redactor and by_user:
        old, new = (split_lines(redactor.redact(text or "")) for text in (old_text, new_text))
    elif redactor and old_text:
        # Redact after comparing, so a changed secret shows, but before making hunks, which can split a key.
        old, new = map(split_lines, redactor.redact_change(old_text, new_text or ""))
    source = "/dev/null" if old_text is None else _header_name("a", name, new_name is not None)
    target = "/dev/null" if new_text is None else _header_name("b", new_name or name, new_name is not None)
    return "".join([f"--- {source}\n", f"+++ {target}\n", *format_hunks(steps, old, new)])


def _header_name(side: str, name: str, in_patch: bool) -> str:
    # Only its header names a file of a patch, so a path outside the folder must not look like one inside.
    return quote_path(name if in_patch and name.startswith("/") else f"{side}/{name.lstrip('/')}")


def _compare(old: list[str], new: list[str]) -> list[Opcode]:
    if max(len(old), len(new)) <= _MAX_DIFFLIB_LINES:
        return difflib.SequenceMatcher(None, old, new).get_opcodes()
    if len(old) != len(new):
        return [("replace", 0, len(old), 0, len(new))]
    steps: list[Opcode] = []
    start = 0
    for same, run in itertools.groupby(map(str.__eq__, old, new)):
        end = start + len(list(run))
        steps.append(("equal" if same else "replace", start, end, start, end))
        start = end
    return steps
