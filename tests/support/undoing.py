"""Drives undo's planner, transactions and fold on real files, without a daemon."""

import os
import time
from datetime import UTC, datetime

from harness_protocol import events as ev
from harness_protocol.params import Undo
from harness_server.redaction import Redactor
from harness_server.sessions.changes import diffs, outcomes
from harness_server.sessions.changes.planning import Reversal
from harness_server.sessions.changes.undo import Planner
from harness_server.state.file_changes import FileChanges
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Saved, Step
from harness_server.workspace.checkpoints import Checkpoints, FileChange, ref_values
from harness_server.workspace.checkpoints.classify import classify
from harness_server.workspace.checkpoints.disk import version_on_disk
from harness_server.workspace.checkpoints.transaction import Transaction
from support.folding import EPOCH, Log, created, end, start, wait


def write_all(folder, writes, open_version, groups=()):
    """Makes writes in one transaction, whose intent is in `folder`. Returns those that failed."""
    transaction = Transaction.new(folder, writes, groups, "")
    transaction.stage(open_version)
    failed = transaction.apply()
    transaction.close()
    return failed


def take_back(store, root, changes):
    """Undoes `FileChange`s, and returns the reason for each path that is left."""
    steps = {change.path: (Step(change.before, change.after),) for change in changes}
    plan = Reversal(store, root, FileChanges()).plan(steps, time.time())
    writes = [write for write in plan.writes.values() if write.old != write.new]
    return plan.left | write_all(store.objects.with_name("intents"), writes, store.open)


class Project:
    """A folder, and the log of a session that works in it."""

    def __init__(self, folder):
        self.root, self.intents = folder / "project", folder / "intents"
        self.root.mkdir()
        self.store = Checkpoints(folder / "state" / "checkpoints")
        self.log = Log(created(), wait((datetime.now(UTC) - EPOCH).total_seconds() - 1))

    @property
    def planner(self):
        return Planner(self.log.state.file_changes, self.store, self.root, Redactor({}))

    def sh(self, command):
        assert os.system(f"cd {self.root} && {command}") == 0

    def tree(self):
        """Returns the version of each file, link and folder, by name."""
        paths = (os.path.join(top, name) for top, *groups in os.walk(self.root) for g in groups for name in g)
        return {os.path.relpath(path, self.root): version_on_disk(path) for path in paths}

    def read(self, name):
        return (self.root / name).read_bytes().decode()

    def turn(self, *commands, **fields):
        """Starts a turn, in which the agent runs the commands. Returns the turn's id."""
        turn_id = f"task {len(self.log.records)}"
        self.log.add([end()] if self.log.state.turn else [], start(turn_id))
        for command in commands:
            self.agent(command, **fields)
        return turn_id

    def agent(self, command, uncertain=False, **fields):
        """Runs a shell command or a function, and records what it changed."""
        before = self._save()
        command() if callable(command) else self.sh(command)
        after = self._save()
        found = (FileChange(path, before.get(path), after.get(path)) for path in sorted(before | after))
        changes = [change for change in found if change.before != change.after]
        changes += ref_values.moves_on_disk(changes, self.planner.checkpoints.content, None)
        ignored, git_folders = classify(self.root, changes)
        saved = Saved(
            str(self.root),
            changes=tuple((change.path, change.before, change.after) for change in changes),
            uncertain=tuple(change.path for change in changes if uncertain),
            ignored=ignored,
            git_folders=git_folders,
            **fields,
        )
        self.log.add(Record(ev.Checkpoint(()), md.Checkpoint(saved=saved)))

    def undo(self, **selection):
        return self._commit(self.planner.undo(Undo("session", **selection)))

    def redo(self):
        return self._commit(self.planner.redo())

    def rewind(self, number, scope="files"):
        turns = [turn for turn in self.planner.file_changes.turns if turn.number >= number]
        record = Record(ev.Rewound(turns[0].turn_id, (), {}, turn=number, restore=scope))
        return self._commit(self.planner.take_back(turns, record, "ask"))

    def diff(self, turn_id=None):
        return diffs.diff(self.planner.file_changes, self.store, self.root, turn_id, Redactor({}))

    def names(self, paths):
        return [os.path.relpath(path, self.root) for path in paths]

    def _save(self):
        paths = (self.root / name for name in self.tree())
        return {str(path): self.store.version(self.root, path, folders=True) for path in paths}

    def _commit(self, found):
        if not found:
            return None
        failed = write_all(self.intents, found.writes, self.store.open, found.groups)
        self.log.add(outcomes.settle(found.record, failed, (), found.groups, str(self.root)))
        return self.log.records[-1].event
