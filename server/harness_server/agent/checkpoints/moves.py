"""Recognises the files that a command moved in from where no checkpoint reaches, which undo must keep."""

import os
from collections.abc import Iterable, Mapping, Sequence
from pathlib import Path

from harness_server.agent.checkpoints.attribution import is_within
from harness_server.store.values import Change
from harness_server.workspace.watcher.change import status_of

Sources = Mapping[str, os.stat_result]


def before_move(paths: Iterable[Path]) -> Sources:
    return {str(path): status for path in paths if (status := status_of(str(path)))}


def moved_in(sources: Sources, changes: Sequence[Change]) -> set[str]:
    """Returns the new paths that are one of `sources`, or inside one, unless its removal is a change too."""
    changed = {path for path, _, _ in changes}
    gone = [status for path, status in sources.items() if path not in changed and not os.path.lexists(path)]
    new = [path for path, before, _ in changes if before is None] if gone else []
    moved = {path for path in new if any(_is_same(source, status_of(path)) for source in gone)}
    return {path for path in new if is_within(path, moved)}


def _is_same(source: os.stat_result, found: os.stat_result | None) -> bool:
    # A move from another file system makes a new inode, and keeps the time.
    return found is not None and (os.path.samestat(source, found) or source.st_mtime_ns == found.st_mtime_ns)
