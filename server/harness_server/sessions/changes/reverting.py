"""Plans to take a file or a hunk out of a worktree's changes, and to put it back. Does blocking I/O."""

import io
import os
import secrets
import stat
from collections.abc import Callable

from harness_protocol.changes import RevertInWorktree
from harness_protocol.errors import Conflict, NotFound
from harness_server.common.text import clean
from harness_server.sessions.changes import hunks, listing
from harness_server.sessions.changes.by_file import WorktreeFiles
from harness_server.workspace.checkpoints import merging, patches
from harness_server.workspace.checkpoints.values import split_version
from harness_server.workspace.worktrees import Worktree
from harness_server.workspace.worktrees.reverts import Revert
from harness_server.workspace.worktrees.shadow import Difference


def revert(tree: Worktree, wanted: RevertInWorktree, hide: Callable[[str], str]) -> Revert:
    files = WorktreeFiles(tree)
    entry = listing.find(files.entries(tree.pending()), wanted.path, wanted.file_version, wanted.hunk)
    name = os.path.relpath(entry.path, tree.path)
    differences, hunk = [Difference(name, entry.after, entry.before)], None
    if entry.old_path:
        old_name = os.path.relpath(entry.old_path, tree.path)
        differences = [Difference(name, entry.after, None), Difference(old_name, None, entry.before)]
    elif wanted.hunk:
        open_version = files.load([entry])
        lines = hunks.without_hunk(open_version, entry.before, entry.after, wanted.path, wanted.hunk, hide)
        if lines is not None and entry.after:
            differences = [Difference(name, entry.after, _store(tree, lines, entry.after))]
            hunk = wanted.hunk
    now = tree.entries(tree.pending()).keys() - {each.name for each in differences}
    for each in differences:
        # A file and a folder may have swapped places.
        if each.new and (other := next((n for n in now if _nested(n, each.name)), None)):
            raise Conflict(f"{clean(other)} is in the way of {clean(each.name)}. Take that back first.")
    return Revert(secrets.token_hex(8), name, hunk, differences)


def redo(tree: Worktree, revert_id: str) -> tuple[Revert, list[Difference]]:
    """Returns a revert, and the changes that put it back into the files as they now are."""
    if not (found := next((each for each in tree.reverts() if each.id == revert_id), None)):
        raise NotFound("That change has been put back already, or is no longer kept.")
    entries, differences = tree.entries(tree.pending()), []
    for name, wanted, left in found.differences:
        if (now := entries.get(name)) not in (left, wanted):
            wanted = _merge(tree, name, left, now, wanted)
        if now != wanted:
            differences.append(Difference(name, now, wanted))
    return found, differences


def _merge(tree: Worktree, name: str, base: str | None, now: str | None, wanted: str | None) -> str:
    refusal = Conflict(
        f"{clean(name)} has changed since, in the same lines, so nothing was put back. "
        "Take back the later change first.",
        kind="stale",
    )
    if not (base and now and wanted and all(stat.S_ISREG(split_version(v)[0]) for v in (base, now, wanted))):
        raise refusal
    contents = tree.contents([base, now, wanted])
    try:
        old, ours = patches.sides(lambda version: io.BytesIO(contents[version]), base, now, str)
        _, theirs = patches.sides(lambda version: io.BytesIO(contents[version]), None, wanted, str)
        same_mode = split_version(base)[0] == split_version(wanted)[0]
        return _store(tree, merging.merge(old, ours, theirs), now if same_mode else wanted)
    except (patches.NotText, merging.Unmergeable):
        raise refusal from None


def _store(tree: Worktree, lines: list[str], like: str) -> str:
    return tree.store("".join(lines).encode(errors="surrogateescape"), split_version(like)[0])


def _nested(one: str, other: str) -> bool:
    return one.startswith(f"{other}/") or other.startswith(f"{one}/")
