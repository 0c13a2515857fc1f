"""Fuzzy search of a folder's file names, for path completion in clients. Does blocking I/O."""

import itertools
import os
import re
import time
from contextlib import suppress
from functools import lru_cache
from pathlib import Path

from harness_server.workspace import tree

MAX_NAMES = 100_000
FRESH_SECONDS = 5


def matching_files(folder: Path, query: str) -> list[str]:
    """Returns the file names that contain the query's letters in order, best match first."""
    query = query.lower()
    # Each gap stops at the next wanted letter, so that matching never backtracks.
    in_order = re.compile("".join(f"[^{re.escape(letter)}]*+{re.escape(letter)}" for letter in query))

    def rank(name: str) -> tuple[bool, bool, bool, int, str]:
        lower = name.lower()
        base = os.path.basename(lower)
        return not base.startswith(query), query not in base, query not in lower, len(name), name

    names = _names(folder, int(time.monotonic() / FRESH_SECONDS))
    return sorted((name for name in names if in_order.match(name.lower())), key=rank)


@lru_cache(maxsize=2)
def _names(folder: Path, _period: int) -> list[str]:
    names: list[str] = []
    with suppress(tree.TooLarge):
        names.extend(filter(None, itertools.islice(tree.walk(folder), MAX_NAMES)))
    return names
