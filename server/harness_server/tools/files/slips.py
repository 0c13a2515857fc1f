"""Refuses the writes that a tiny model makes by mistake, each of which would lose work or do nothing."""

import os
import re
from collections import Counter
from pathlib import Path

from harness_server.common.text import decode
from harness_server.redaction import Redactor
from harness_server.tools.files import syntax
from harness_server.tools.files.change import Target
from harness_server.tools.tool import Context, ToolError

# The share of a file's words that a new version must keep.
MIN_KEPT = 2 / 3


def check_path(path: Path, ctx: Context) -> None:
    """Refuses a new file outside the project, which is nearly always an invented absolute path."""
    is_ours = path.is_relative_to(ctx.root) or (ctx.policy and ctx.policy.in_private_tmp(path))
    if not is_ours and not os.path.lexists(path):
        raise ToolError("Not written: that path is outside the project. Give one relative to its folder.")


def check_content(target: Target, data: bytes, redactor: Redactor) -> None:
    if target.exists and target.data is None:
        raise ToolError(f"Not written: {target.name} is binary or very large. Write another file.")
    old, new = decode(target.data or b""), decode(data)
    if target.data and _lines(old) == _lines(new):
        raise ToolError(f"Not written: {target.name} already has this content.")
    before, after = (Counter(re.findall(r"\w+", text)) for text in (old, new))
    # Any change to a single line, such as a version, may replace most of its words.
    if len(_lines(old)) > 1 and (before & after).total() < before.total() * MIN_KEPT:
        raise ToolError(
            f"Not written: this would delete much of {target.name}. Keep what the task does not change."
        )
    if problem := syntax.new_error(target.path, target.data, data, redactor):
        raise ToolError(f"Not written: the text {problem}. Call again with correct text.")


def _lines(text: str) -> list[str]:
    return [line.rstrip() for line in text.splitlines() if line.strip()]
