"""Names of files, in a form that is safe inside the daemon's own words."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

MAX_FILES_NAMED = 12


def file_list(paths: Sequence[str], folder: Path | None) -> str:
    names = [
        os.path.relpath(path, folder) if folder in Path(path).parents else path
        for path in paths[:MAX_FILES_NAMED]
    ]
    more = f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
    # As JSON strings, so that a file's name cannot pass for more of the notice.
    return msgspec.json.encode(names).decode().replace("<", "\\u003c") + more
