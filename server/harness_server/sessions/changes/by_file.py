"""Answers `changes/list` and `changes/file`, for a session's changes or its worktree's. Blocks on I/O."""

import io
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct

from harness_protocol.changes import ChangeList, DiffOfFile, DiffPart, ListChanges, Reverted
from harness_server.common.text import clean
from harness_server.redaction import Redactor
from harness_server.sessions.changes import diffs, listing
from harness_server.sessions.changes.listing import Entry
from harness_server.state.file_changes import FileChanges
from harness_server.workspace.checkpoints import Checkpoints, FileChange
from harness_server.workspace.checkpoints.values import Open
from harness_server.workspace.worktrees import PendingChanges, Worktree


class SessionFiles(Struct, frozen=True):
    file_changes: FileChanges
    checkpoints: Checkpoints
    root: Path

    def page(self, wanted: ListChanges) -> ChangeList:
        changes, left_out = diffs.listed(self.file_changes, self.checkpoints, self.root, wanted.turn_id)
        entries, root = listing.entries_of(changes, self._load), str(self.root)
        files, end = listing.page(entries, root, wanted.offset, wanted.limit, self._load)
        turns = diffs.changed_turns(self.file_changes)
        return ChangeList(clean(root), files, len(entries), end, listing.digest(entries), turns, left_out)

    def part(self, wanted: DiffOfFile, redactor: Redactor) -> DiffPart:
        inputs = self.file_changes, self.checkpoints, wanted.turn_id
        entries = listing.entries_of(diffs.shown(*inputs, os.path.join(self.root, wanted.path)), self._load)
        if all(entry.version != wanted.file_version for entry in entries):
            # Only the whole list shows a rename.
            entries = listing.entries_of(diffs.listed(*inputs[:2], self.root, wanted.turn_id)[0], self._load)
        entry = listing.find(entries, wanted.path, wanted.file_version)
        return listing.part(entry, wanted.offset, self._load, redactor.redact)

    def _load(self, _: Sequence[Entry]) -> Open:
        return self.checkpoints.open


class WorktreeFiles(Struct, frozen=True):
    tree: Worktree

    def page(self, wanted: ListChanges) -> ChangeList:
        root, until = str(self.tree.path), diffs.restorable_until(self.tree)
        if not self.tree.exists:
            return ChangeList(clean(root), [], 0, None, None, restorable_until=until)
        entries = self.entries(pending := self.tree.pending())
        files, end = listing.page(entries, root, wanted.offset, wanted.limit, self.load)
        return ChangeList(
            clean(root),
            files,
            len(entries),
            end,
            pending.tree,
            conflicts=diffs.cleaned(self.tree.plan(pending).conflicts),
            restorable_until=until,
            reverted=[Reverted(each.id, clean(each.name), each.hunk) for each in self.tree.reverts()],
        )

    def part(self, wanted: DiffOfFile, redactor: Redactor) -> DiffPart:
        entry = listing.find(self.entries(self.tree.pending()), wanted.path, wanted.file_version)
        return listing.part(entry, wanted.offset, self.load, redactor.redact)

    def entries(self, pending: PendingChanges) -> list[Entry]:
        changes = [FileChange(str(self.tree.path / name), old, new) for name, old, new in pending.differences]
        return listing.entries_of(changes, self.load)

    def load(self, entries: Sequence[Entry]) -> Open:
        contents = self.tree.contents([side for entry in entries for side in (entry.before, entry.after)])
        return lambda version: io.BytesIO(contents[version])
