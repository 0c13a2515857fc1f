"""Merges a subagent's worktree into its parent's project, as one transaction."""

import asyncio
from pathlib import Path

from msgspec.structs import astuple

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.common.text import clean
from harness_server.sessions.changes.actions import SessionChanges
from harness_server.sessions.changes.outcomes import causes_of
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Saved
from harness_server.workspace.checkpoints import CheckpointError, FileChange
from harness_server.workspace.checkpoints.classify import classify
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import ALL
from harness_server.workspace.checkpoints.values import is_folder
from harness_server.workspace.worktrees import Merge, Worktree
from harness_server.workspace.worktrees.writing import Patch


async def merge_worktree(
    changes: SessionChanges, tree: Worktree, merge: Merge, result: ev.ToolResult
) -> dict[str, str]:
    """Writes a subagent's changes as this turn's own. Returns the conflicts that stopped it.

    If the daemon is killed meanwhile, the next one gives the running call its `result`.
    """
    checkpoints, root = changes.services.checkpoints, changes.config.root

    def prepare() -> tuple[Patch, list[Write], Saved]:
        patch, writes = tree.writes(merge)
        made = [FileChange(clean(each.path), each.old, each.new) for each in patch.writes()]
        for change in made:
            checkpoints.version(root, Path(change.path))
            if change.after and not is_folder(change.after):
                checkpoints.save(patch.open(change.after).read(), 0)
        ignored = classify(root, made)[0]
        return patch, writes, Saved(str(root), changes=tuple(map(astuple, made)), ignored=ignored)

    async with changes.services.merge_locks[tree.origin]:
        try:
            patch, writes, saved = await asyncio.to_thread(prepare)
        except CheckpointError as error:
            raise HarnessError(f"{error} Nothing was merged.", kind="checkpoint") from error
        paths = tuple(clean(each.path) for each in patch.changes)
        record = Record(ev.Checkpoint(paths), md.Checkpoint(saved=saved if paths else None, merge=True))
        later = Record(result, md.ToolResult(saved=saved))
        _, failed = await changes.transactions.run(record, writes, patch.open, [ALL], tree.origin, later)
    return causes_of(failed, str(tree.origin))
