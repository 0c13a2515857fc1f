"""Saves files before a turn's calls change them, and records the changes afterwards."""

import asyncio
import os
from collections.abc import Collection, Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.agent.checkpoints.comparison import Comparison
from harness_server.common.text import clean
from harness_server.processes.jobs import ShellManager
from harness_server.state.journal import Journal
from harness_server.store.records import Record
from harness_server.store.values import Saved
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.worktrees import Worktree


class Checkpointer(Struct):
    """Records which files one session's calls change, so that a turn can be checked and undone."""

    _journal: Journal
    _checkpoints: Checkpoints
    root: Path
    _shells: ShellManager
    comparison: Comparison
    _worktree: Worktree | None
    _warned: set[str] = field(default_factory=set)
    _before: dict[Path, str | None] = field(default_factory=dict)

    async def before_edit(self, path: Path) -> Saved | None:
        await self._include([path])
        if self.comparison.may_have_changed(path):
            # A job may have changed this file, which the edit's own time stamp would hide.
            await self.flush()
        try:
            before = await asyncio.to_thread(self._checkpoints.version, self.root, path)
        except CheckpointError as error:
            await self._warn(f"This edit cannot be undone. {error}")
            return None
        return Saved(str(self.root), editing=(clean(str(path)), before))

    def after_edit(self) -> Saved | None:
        """Returns the change that the running edit made to its file, if any. Does blocking I/O."""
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
        """Returns the changes to the files that `before_edits` saved. Does blocking I/O."""
        before, after = self._before, self._versions(list(self._before))[0]
        changes = ((clean(str(p)), before[p], after[p]) for p in after if before[p] != after[p])
        return Saved(str(self.root), changes=tuple(changes))

    async def _include(self, paths: Sequence[Path]) -> None:
        """Registers edited paths with the worktree, which any session sharing it may accept or remove."""
        if self._worktree:
            await asyncio.to_thread(self._worktree.include, paths)

    def _versions(self, paths: Sequence[Path]) -> tuple[dict[Path, str | None], list[str]]:
        found, problems = {}, []
        for path in paths:
            try:
                # If a parent folder is a symlink, the path leads to a different file from the one to write.
                is_real = os.path.realpath(path.parent) == str(path.parent)
                found[path] = self._checkpoints.version(self.root, path) if is_real else None
            except CheckpointError as error:
                problems.append(str(error))
        return found, problems

    async def before_command(self, named: Sequence[str], paths: Sequence[Path]) -> Saved | None:
        """Prepares to record a command's changes. `paths` are all it names; `named`, those in the project."""
        await self.flush()
        return await self.comparison.before_command(named, paths, self._warn)

    def after_command(self) -> Saved | None:
        """Returns what a command changed. Does blocking I/O."""
        return self.comparison.after_command()

    async def flush(self) -> None:
        """Commits the file changes of jobs and interrupted commands. Call it before a turn pauses or ends."""
        if records := await self.pending_changes():
            await self._journal.record(records)

    async def pending_changes(self) -> list[Record]:
        return await self.comparison.pending_changes()

    def jobs_that_wrote(self, paths: Collection[str]) -> list[str]:
        """Returns the calls whose running jobs are known to have written any of `paths`."""
        return []

    async def _warn(self, message: str) -> None:
        if message not in self._warned:
            self._warned.add(message)
            await self._journal.record([Record(ev.Warned(clean(message)))])
