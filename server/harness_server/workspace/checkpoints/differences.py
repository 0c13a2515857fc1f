"""Lists what differs between two snapshots: the changes that can be undone, and those that cannot."""

import os
from contextlib import suppress
from pathlib import Path

from msgspec import Struct, field

from harness_server.common.safe_files import real_folder
from harness_server.common.text import clean
from harness_server.workspace import dependencies
from harness_server.workspace.checkpoints.object_files import file_id
from harness_server.workspace.checkpoints.scan import NOT_UTF8, stamp_of
from harness_server.workspace.checkpoints.snapshots import file_version, open_file
from harness_server.workspace.checkpoints.trees import LEFT_OUT, ROOT, Entry, Trees, name_of
from harness_server.workspace.checkpoints.values import FileChange, folder_version

_ABSENT = Entry()


class Differences(Struct):
    # Sorted by path.
    changes: list[FileChange] = field(default_factory=list)
    # The paths that changed and have no copy: the reason for each.
    not_saved: dict[str, str] = field(default_factory=dict)


def compare(trees: Trees, root: str, before: str, after: str) -> Differences:
    found, old_tops, new_tops = Differences(), trees.tops(before), trees.tops(after)
    # A git folder that only one snapshot knows of was not made or removed in between.
    pending = [
        (root if k == ROOT else name_of(k), old_tops[k], new_tops[k]) for k in old_tops.keys() & new_tops
    ]
    lost_file, new_unsaved = False, {}
    while pending:
        path, old, new = pending.pop()
        if old.problem == LEFT_OUT:
            continue
        if old.problem:
            if old.stamp != new.stamp:
                found.not_saved[clean(path)] = old.problem
                lost_file |= bool(old.unsaved) and new == _ABSENT
            continue
        version = _identify(path, new) if new.problem else new.version
        if new.problem and not version:
            found.not_saved[clean(path)] = new.problem
            if new.problem == dependencies.NOT_SAVED:
                # A tool has taken over a folder of the user's, and may have emptied it first.
                for key, was_inside, _ in trees.differences(old.tree, None):
                    if was_inside and not os.path.lexists(inner := os.path.join(path, name_of(key))):
                        pending.append((inner, was_inside, _ABSENT))
            continue
        if new.problem and old == _ABSENT:
            new_unsaved[path] = new.problem
        # Version 0.1 kept no modes of folders.
        was = old.version or (old.tree and (version if new.tree else folder_version(0o755)))
        if was != version and clean(path) != path:
            found.not_saved[clean(path)] = NOT_UTF8
        elif was != version:
            found.changes.append(FileChange(path, was, version))
        for key, inner_old, inner_new in trees.differences(old.tree, new.tree):
            pending.append((os.path.join(path, name_of(key)), inner_old or _ABSENT, inner_new or _ABSENT))
    if lost_file:
        # One of these may be that file under a new name, and undo would delete its only copy.
        found.changes = [change for change in found.changes if change.path not in new_unsaved]
        found.not_saved |= new_unsaved
    found.changes.sort(key=lambda change: change.path)
    return found


def _identify(path: str, entry: Entry) -> str | None:
    """Returns the version of a file that has no copy, if it is still there. Undo needs only its id."""
    if entry.problem not in (NOT_UTF8, dependencies.NOT_SAVED):
        parent, name = os.path.split(path)
        with (
            suppress(OSError),
            real_folder(Path(parent)) as folder,
            open_file(folder, name) as (file, status),
        ):
            if stamp_of(path, status) == entry.stamp:
                return file_version(status, file_id(file))
    return None
