"""Saves what a turn's calls are about to change, and works out afterwards which changes were theirs."""

import asyncio
import os
import time
from collections import deque
from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.text import clean
from harness_server.processes.jobs import ShellManager
from harness_server.state.file_changes import STAMP_LAG, WritingCall
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change, Saved
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.worktrees import Worktree


class RecentCall(Struct):
    """A recent call of any session. An edit can have written only what it names."""

    owner: object
    call: WritingCall
    is_edit: bool


class Checkpointer:
    def __init__(
        self,
        journal: Journal,
        checkpoints: Checkpoints,
        root: Path,
        shells: ShellManager,
        recent_calls: deque[RecentCall],
        worktree: Worktree | None,
    ) -> None:
        self._journal = journal
        self._checkpoints = checkpoints
        self.root = root
        self._shells = shells
        self._recent_calls = recent_calls
        self._worktree = worktree
        # Not `self`, through which `recent_calls` would keep the whole session in memory after it was let go.
        self._owner = object()
        self._warned: set[str] = set()
        self._existed: list[str] = []
        self._before: dict[Path, str | None] = {}

    async def before_edit(self, path: Path) -> Saved | None:
        await self._include([path])
        if any(call.covers(_change_time(str(path))[0]) for call in self._pending_commands()):
            # A job may have changed this file, which the edit's own time stamp would hide.
            await self.flush()
        try:
            before = await asyncio.to_thread(self._checkpoints.version, self.root, path)
        except CheckpointError as error:
            await self._warn(f"This edit cannot be undone. {error}")
            return None
        return Saved(str(self.root), editing=(clean(str(path)), before))

    def after_edit(self) -> Saved | None:
        """Blocks."""
        if not (editing := self._journal.state.file_changes.editing):
            return None
        try:
            after = self._checkpoints.version(self.root, Path(editing[0]))
        except CheckpointError:
            return None
        return Saved(str(self.root), changes=((*editing, after),)) if after != editing[1] else None

    async def before_edits(self, paths: Sequence[Path], named: Sequence[str]) -> Saved:
        await self._include(paths)
        await self.flush()
        self._before, problems = await asyncio.to_thread(self._versions, paths)
        if problems:
            await self._warn(f"Not all of these changes can be undone. {problems[0]}")
        return Saved(str(self.root), named=tuple(named))

    def after_edits(self) -> Saved:
        """Blocks."""
        before, after = self._before, self._versions(list(self._before))[0]
        changes = (
            (clean(str(path)), before[path], now) for path, now in after.items() if before[path] != now
        )
        return Saved(str(self.root), changes=tuple(changes))

    async def _include(self, paths: Sequence[Path]) -> None:
        """The worktree itself is told, since any of the sessions that share it may accept or remove it."""
        if self._worktree:
            await asyncio.to_thread(self._worktree.include, paths)

    def _versions(self, paths: Sequence[Path]) -> tuple[dict[Path, str | None], list[str]]:
        found, problems = {}, []
        for path in paths:
            try:
                # Behind a link, the path names another file, which is not the one to be written.
                is_real = os.path.realpath(path.parent) == str(path.parent)
                found[path] = self._checkpoints.version(self.root, path) if is_real else None
            except CheckpointError as error:
                problems.append(str(error))
        return found, problems

    async def before_command(self, named: Sequence[str], paths: Sequence[Path]) -> Saved | None:
        """`named` are the paths in the project that the command names, and `paths` all that it does."""
        await self.flush()
        non_utf8: list[str] = []

        def save() -> str:
            self._existed = [str(path) for path in paths if os.path.lexists(path)]
            return self._checkpoints.snapshot(self.root, non_utf8.append)

        try:
            snapshot = await asyncio.to_thread(save)
        except CheckpointError as error:
            await self._warn(f"What commands change cannot be undone. {error}")
            return None
        if non_utf8:
            await self._warn(
                f"Undo does not cover names that are not UTF-8, such as {min(non_utf8)}. Rename them."
            )
        return Saved(str(self.root), snapshot, named=tuple(named))

    def after_command(self) -> Saved | None:
        """Blocks. If it fails, the next settlement tries again and says why."""
        try:
            return self._since_snapshot()
        except CheckpointError:
            return None

    async def changed_between(self, before: str, after: str) -> list[str]:
        """The files that differ between two snapshots, whoever changed them."""
        if before == after:
            return []
        try:
            changes = await asyncio.to_thread(self._checkpoints.changes, self.root, before, after)
        except CheckpointError:
            return [str(self.root)]
        return [change.path for change in changes]

    def register_call(self, saved: Saved) -> WritingCall:
        """Lets other sessions know of a call. Set `ended` when it has."""
        call = WritingCall(time.time(), None, (saved.editing[0],) if saved.editing else saved.named)
        self._recent_calls.append(RecentCall(self._owner, call, saved.editing is not None))
        return call

    async def flush(self) -> None:
        """Accounts for jobs, and for a command that was cut off. Call it before a wait or a turn's end."""
        if records := await self.pending_changes():
            await self._journal.record(records)

    async def pending_changes(self) -> list[Record]:
        if not self._pending_commands():
            return []
        try:
            saved = await asyncio.to_thread(self._since_snapshot)
        except CheckpointError as error:
            return [Record(ev.Warned(clean(f"What this turn's commands changed cannot be undone. {error}")))]
        if not saved or not saved.changes:
            return []
        return [
            Record(ev.Checkpoint(tuple(path for path, _, _ in saved.changes)), md.Checkpoint(saved=saved))
        ]

    def _pending_commands(self) -> list[WritingCall]:
        """The commands that have run since the last snapshot. One that left a job lasts as long."""
        if not (span := self._journal.state.file_changes.span):
            return []
        ends = {job.call_id: job.process.ended for job in list(self._shells.jobs.values())}
        calls = (
            replace(call, ended=ends.get(call_id, call.ended)) for call_id, call in span.commands.items()
        )
        return [call for call in calls if call.ended is None or call.ended > span.since]

    def _since_snapshot(self) -> Saved | None:
        span, commands = self._journal.state.file_changes.span, self._pending_commands()
        if not span or not commands:
            return None
        snapshot = self._checkpoints.snapshot(self.root)
        changes = {
            c.path: (c.before, c.after) for c in self._checkpoints.changes(self.root, span.snapshot, snapshot)
        }
        for path, version in span.edited.items():
            # From where the edit left it. A job may even have put it back as the snapshot has it.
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
        return Saved(
            str(self.root), snapshot, changes=tuple(c for c in ours if c[0] not in kept), kept=tuple(kept)
        )

    def _moved_in(self, changes: list[Change], since: float) -> list[str]:
        """New files that may have been moved from where no checkpoint reaches, and so be the only copies."""
        gone = [path for path in self._existed if not os.path.lexists(path)]
        if all(any(f"{path}/".startswith(f"{name}/") for path, _, _ in changes) for name in gone):
            return []
        removed = {before for _, before, after in changes if after is None}
        new = (path for path, before, after in changes if before is None and after not in removed)
        return [path for path in new if _mtime(path) < since - STAMP_LAG]

    async def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            await self._journal.record([Record(ev.Warned(clean(message)))])


def is_ours(
    path: str, stamp: float, exists: bool, commands: list[WritingCall], others: Iterable[RecentCall]
) -> bool:
    """Nothing says who wrote a file. It goes to a call that ran then: one naming it, else the briefest."""

    def names(call: WritingCall) -> bool:
        return any(path == name or path.startswith(f"{name}/") for name in call.named)

    ours = [(call, True) for call in commands]
    theirs = [(each.call, False) for each in others if not each.is_edit or names(each.call)]
    candidates = [claim for claim in ours + theirs if claim[0].covers(stamp)]
    if not exists or not any(call.covers(stamp) or call.began < stamp for call in commands):
        # Deleted, or moved in with an older stamp: when it happened is only a guess.
        candidates = [claim for claim in ours + theirs if names(claim[0])] or candidates or ours
    if not candidates:
        return False
    now = time.time()
    return min(candidates, key=lambda claim: (not names(claim[0]), (claim[0].ended or now) - claim[0].began))[
        1
    ]


def _mtime(path: str) -> float:
    try:
        return os.lstat(path).st_mtime
    except OSError:
        return time.time()


def _change_time(path: str) -> tuple[float, bool]:
    """When a path last changed, and whether it exists. For one that does not, its nearest folder's time."""
    for each in (Path(path), *Path(path).parents):
        try:
            return os.lstat(each).st_ctime, str(each) == path
        except OSError:
            continue
    return 0.0, False
