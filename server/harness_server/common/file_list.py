"""Formats a list of file names for safe use in the daemon's messages."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from harness_server.common.regex import lazy_regex

MAX_FILES_NAMED = 12
_PLAIN = lazy_regex(r"[\w./@+-]+")


def file_list(paths: Sequence[str], folder: Path | None) -> str:
    """Formats paths as a JSON list for a notice to the model, relative to `folder` where possible."""
    names, more = _names(paths, folder)
    # The names are JSON strings, so that a crafted name cannot pose as part of the notice.
    return msgspec.json.encode(names).decode().replace("<", "\\u003c") + more


def readable_list(paths: Sequence[str], folder: Path | None) -> str:
    """Formats paths as a comma-separated list for the user, quoting only names that could mislead."""
    names, more = _names(paths, folder)
    shown = (name if _PLAIN.fullmatch(name) else file_list([name], None)[1:-1] for name in names)
    return ", ".join(shown) + more


def _names(paths: Sequence[str], folder: Path | None) -> tuple[list[str], str]:
    names = [
        os.path.relpath(path, folder) if folder in Path(path).parents else path
        for path in paths[:MAX_FILES_NAMED]
    ]
    return names, f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
