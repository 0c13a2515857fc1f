"""Explains a glob that found nothing, when the files that it fits are all ignored."""

import itertools
import os
import time
from collections.abc import Iterator
from pathlib import Path

import rignore

from harness_server.common.text import clean, clip
from harness_server.tools.files import paths
from harness_server.tools.tool import Context

_NAMED = 3
_SECONDS = 2


def note(folder: Path, glob: str, ctx: Context) -> str | None:
    """Names a few ignored files that fit `glob`, of those that the model may see. Does blocking I/O."""
    visible = (
        path for path in _matches(folder, paths.relative_glob(folder, glob, ctx)) if ctx.may_show(path)
    )
    names = sorted(paths.one_line(paths.show(path, ctx)) for path in itertools.islice(visible, _NAMED))
    if not names:
        return None
    return clean(
        f"The glob {clip(glob, 200)} fits only ignored files, such as {', '.join(names)}. "
        "Give an ignored file or folder as path, or use the shell."
    )


def _matches(folder: Path, glob: str) -> Iterator[Path]:
    # A folder that fits selects all that it contains.
    stem = glob.rstrip("/")
    below = f"{stem}/**" if "/" in stem else f"**/{stem}/**"
    if glob.startswith("!"):
        return
    deadline = time.monotonic() + _SECONDS
    try:
        entries = iter(
            rignore.walk(
                folder,
                ignore_hidden=False,
                read_ignore_files=False,
                read_parents_ignores=False,
                read_git_ignore=False,
                read_global_git_ignore=False,
                read_git_exclude=False,
                # An invalid glob is skipped, and with no other, every file would fit.
                overrides=["/.git", glob, below, "!.git"],
            )
        )
    except (OSError, ValueError):
        return
    while time.monotonic() < deadline:
        try:
            path = next(entries)
        except StopIteration:
            return
        except (OSError, ValueError):
            continue
        if os.path.isfile(path):
            yield path
