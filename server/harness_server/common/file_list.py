"""Names of files, in a form that is safe inside the daemon's own words."""

import os
import re
from collections.abc import Sequence
from pathlib import Path

import msgspec

MAX_FILES_NAMED = 12
_PLAIN = re.compile(r"[\w./@+-]+")


def file_list(paths: Sequence[str], folder: Path | None) -> str:
    names, more = _names(paths, folder)
    # As JSON strings, so that a file's name cannot pass for more of the notice.
    return msgspec.json.encode(names).decode().replace("<", "\\u003c") + more


def readable_list(paths: Sequence[str], folder: Path | None) -> str:
    """For a person. Only a name that could pass for more of the sentence is quoted."""
    names, more = _names(paths, folder)
    return (
        ", ".join(name if _PLAIN.fullmatch(name) else file_list([name], None)[1:-1] for name in names) + more
    )


def _names(paths: Sequence[str], folder: Path | None) -> tuple[list[str], str]:
    names = [
        os.path.relpath(path, folder) if folder in Path(path).parents else path
        for path in paths[:MAX_FILES_NAMED]
    ]
    return names, f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
