"""Finds the changes of calls that cannot be traced, by comparing the project with a baseline."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Awaitable, Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.processes.jobs import ShellManager
from harness_server.state.baseline import STAMP_LAG, WritingCall
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change, Saved
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.watcher.change import nearest_ctime


class RecentCall(Struct):
    """A recent call that may have written files, kept so that sessions can tell their changes apart."""

    owner: object
    call: WritingCall
    # An edit can have written only the file that it names.
    is_edit: bool


class Comparison(Struct):
    """Snapshots one session's project around its untraced calls, and works out which changes were theirs."""

    _journal: Journal
    _checkpoints: Checkpoints
    root: Path
    _shells: ShellManager
    # Shared by all sessions.
    _recent_calls: deque[RecentCall]
    # Marks this session's recent calls. `self` would keep the session in memory after it is unloaded.
    _owner: object = field(default_factory=object)
    _existed: list[str] = field(default_factory=list)

    def may_have_changed(self, path: Path) -> bool:
        """Whether an untraced job may have changed a file since the last snapshot."""
        return any(call.covers(_change_time(str(path))[0]) for call in self._pending_commands())

    async def before_command(
        self, named: Sequence[str], paths: Sequence[Path], warn: Callable[[str], Awaitable[None]]
    ) -> Saved | None:
        """Snapshots the project before a command. `paths` are all it names; `named`, those in the project."""
        non_utf8: list[str] = []

        def save() -> str:
            self._existed = [str(path) for path in paths if os.path.lexists(path)]
            return self._checkpoints.baselines.snapshot(self.root, non_utf8.append)

        try:
            snapshot = await asyncio.to_thread(save)
        except CheckpointError as error:
            await warn(f"What commands change cannot be undone. {error}")
            return None
        if non_utf8:
            await warn(f"Undo does not cover names that are not UTF-8, such as {min(non_utf8)}. Rename them.")
        return Saved(str(self.root), snapshot, named=tuple(named))

    def after_command(self) -> Saved | None:
        """Returns what a command changed. On failure, the next flush retries and warns. Does blocking I/O."""
        try:
            return self._since_snapshot()
        except CheckpointError:
            return None

    async def changed_between(self, before: str, after: str) -> list[str]:
        """Lists the files that differ between two snapshots, whoever changed them."""
        if before == after:
            return []
        try:
            changes = await asyncio.to_thread(self._checkpoints.baselines.changes, self.root, before, after)
        except CheckpointError:
            return [str(self.root)]
        return [change.path for change in changes]

    @contextmanager
    def running(self, saved: Saved | None) -> Iterator[None]:
        """Registers a call while it runs, so that other sessions do not take its writes for their own."""
        call = WritingCall(time.time(), None, ())
        if saved:
            call.named = (saved.editing[0],) if saved.editing else saved.named
            self._recent_calls.append(RecentCall(self._owner, call, saved.editing is not None))
        try:
            yield
        finally:
            call.ended = time.time()

    async def pending_changes(self) -> list[Record]:
        if not self._pending_commands():
            return []
        try:
            saved = await asyncio.to_thread(self._since_snapshot)
        except CheckpointError as error:
            return [Record(ev.Warned(clean(f"What this turn's commands changed cannot be undone. {error}")))]
        if not saved or not saved.changes:
            return []
        paths = tuple(path for path, _, _ in saved.changes)
        return [Record(ev.Checkpoint(paths), md.Checkpoint(saved=saved))]

    def _pending_commands(self) -> list[WritingCall]:
        """Lists the commands that have run since the last snapshot. A command lasts until its job ends."""
        if not (span := self._journal.state.baseline.span):
            return []
        ends = {job.call_id: job.process.ended for job in list(self._shells.jobs.values())}
        calls = (replace(call, ended=ends.get(key, call.ended)) for key, call in span.commands.items())
        return [call for call in calls if call.ended is None or call.ended > span.since]

    def _since_snapshot(self) -> Saved | None:
        span, commands = self._journal.state.baseline.span, self._pending_commands()
        if not span or not commands:
            return None
        snapshot = self._checkpoints.baselines.snapshot(self.root)
        diff = self._checkpoints.baselines.changes(self.root, span.snapshot, snapshot)
        changes = {change.path: (change.before, change.after) for change in diff}
        for path, version in span.edited.items():
            # Compare with the edit's result, since a job may have put back the snapshot's version.
            changes[path] = version, self._checkpoints.version(self.root, Path(path))
        others = [
            each
            for each in self._recent_calls.copy()
            if each.owner is not self._owner and (each.call.ended or span.since) >= span.since
        ]
        ours = [
            (path, before, after)
            for path, (before, after) in sorted(changes.items())
            if before != after and is_ours(path, *_change_time(path), commands, others)
        ]
        kept = self._moved_in(ours, span.since)
        undoable = tuple(change for change in ours if change[0] not in kept)
        return Saved(str(self.root), snapshot, changes=undoable, kept=tuple(kept))

    def _moved_in(self, changes: list[Change], since: float) -> list[str]:
        """Lists new files that may have been moved in from outside the checkpoints. Undo must keep them."""
        gone = [path for path in self._existed if not os.path.lexists(path)]
        if all(any(f"{path}/".startswith(f"{name}/") for path, _, _ in changes) for name in gone):
            return []
        removed = {before for _, before, after in changes if after is None}
        new = (path for path, before, after in changes if before is None and after not in removed)
        return [path for path in new if _mtime(path) < since - STAMP_LAG]


def is_ours(
    path: str, stamp: float, exists: bool, commands: list[WritingCall], others: Iterable[RecentCall]
) -> bool:
    """Guesses whether this session changed a file, since the file system does not record the writer.

    Of the calls that ran at the time, one that names the file wins, and otherwise the shortest.
    """

    def names(call: WritingCall) -> bool:
        return any(path == name or path.startswith(f"{name}/") for name in call.named)

    ours = [(call, True) for call in commands]
    theirs = [(each.call, False) for each in others if not each.is_edit or names(each.call)]
    candidates = [claim for claim in ours + theirs if claim[0].covers(stamp)]
    if not exists or not any(call.covers(stamp) or call.began < stamp for call in commands):
        # The file was deleted, or moved in with an older time stamp, so the time of the change is a guess.
        candidates = [claim for claim in ours + theirs if names(claim[0])] or candidates or ours
    if not candidates:
        return False
    now = time.time()
    _, mine = min(candidates, key=lambda each: (not names(each[0]), (each[0].ended or now) - each[0].began))
    return mine


def _mtime(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return time.time()


def _change_time(path: str) -> tuple[float, bool]:
    """Returns when a path last changed (or its nearest folder, if missing), and whether it exists."""
    return nearest_ctime(path) / 1e9, os.path.lexists(path)
