"""Saves files before a turn's calls change them, and records the changes afterwards."""

import asyncio
import os
import stat
from collections.abc import Collection, Iterable, Sequence
from contextlib import suppress
from functools import partial
from itertools import chain, takewhile
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.agent.checkpoints import moves
from harness_server.agent.checkpoints.comparison import Comparison
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.processes.process import Trace
from harness_server.processes.sandbox import tracing_problem
from harness_server.processes.tracing.trace import WriteTrace
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change, Saved
from harness_server.tools.tool import Written
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.classify import classify
from harness_server.workspace.checkpoints.object_files import content_id
from harness_server.workspace.checkpoints.values import folder_version, split_version
from harness_server.workspace.worktrees import Worktree


class Checkpointer(Struct):
    """Records which files one session's calls change, so that a turn can be checked and undone."""

    _journal: Journal
    _checkpoints: Checkpoints
    root: Path
    comparison: Comparison
    _trace: WriteTrace
    _worktree: Worktree | None
    _warned: set[str] = field(default_factory=set)
    _moving: moves.Sources = field(default_factory=dict)
    # The folders that the running edit has to create.
    _missing: list[Path] = field(default_factory=list)
    _before: dict[Path, str | None] = field(default_factory=dict)
    # Why each write that the tracer failed could not be saved, until the model has been sent that.
    _refused: dict[str, str] = field(default_factory=dict)

    def contents(self, versions: dict[str, str]) -> dict[str, bytes]:
        """Reads saved versions, by path. Does blocking I/O."""
        return {path: self._checkpoints.content(version) for path, version in versions.items()}

    async def before_edit(self, path: Path) -> Saved | None:
        await self._include([path])
        # A job's earlier changes to this file must come first in the log.
        await self.flush()

        def save() -> str | None:
            self._missing = _missing_folders([path])
            return self._checkpoints.version(self.root, path)

        try:
            before = await asyncio.to_thread(save)
        except CheckpointError as error:
            await self._warn(f"This edit cannot be undone. {error}")
            return None
        missing = tuple(clean(str(folder)) for folder in self._missing)
        return Saved(str(self.root), editing=(clean(str(path)), before), missing=missing)

    def after_edit(self, written: Written | None = None) -> Saved | None:
        """Returns the change that the running edit made to its file, if any. Does blocking I/O."""
        if not (editing := self._journal.state.file_changes.editing):
            return None
        path, before = editing
        try:
            after = self._checkpoints.version(self.root, Path(path))
            if written:
                # The user may have saved the file just before the edit, or just after it.
                before = (
                    self._with_content(before or after, written.before)
                    if written.before is not None
                    else before
                )
                after = self._with_content(after or before, written.after)
        except CheckpointError:
            return None
        changes = [(path, before, after)] if after != before else []
        if written:
            return self._with_new_folders(changes) if changes else None
        # The edit failed or a crash cut it off, so anyone may have written the file.
        self._missing = [Path(folder) for folder in self._journal.state.file_changes.missing]
        saved = replace(self._with_new_folders(changes), uncertain=tuple(path for path, _, _ in changes))
        return saved if saved.changes else None

    def _with_content(self, version: str | None, data: bytes) -> str | None:
        """Returns a version like this one whose content is `data`, which it saves if need be."""
        if not version or version.endswith(content_id(data)):
            return version
        return self._checkpoints.save(data, split_version(version)[0])

    async def before_edits(self, paths: Sequence[Path], named: Sequence[str]) -> Saved:
        await self._include(paths)
        await self.flush()
        return Saved(str(self.root), named=tuple(named))

    async def before_files(self, paths: Sequence[Path]) -> Saved:
        """Prepares to record a call that writes just these files, which needs no baseline."""
        saved = await self.before_edits(paths, ())
        self._missing, self._before = await asyncio.to_thread(
            lambda: (_missing_folders(paths), self._versions(paths))
        )
        return saved

    def after_files(self) -> Saved:
        """Returns the changes to the files that `before_files` saved. Does blocking I/O."""
        before, after = self._before, self._versions(self._before)
        return self._with_new_folders(
            (clean(str(p)), before[p], after[p]) for p in after if before[p] != after[p]
        )

    def _versions(self, paths: Iterable[Path]) -> dict[Path, str | None]:
        found = {}
        for path in paths:
            with suppress(CheckpointError):
                found[path] = self._checkpoints.version(self.root, path)
        return found

    def _with_new_folders(self, changes: Iterable[Change]) -> Saved:
        made, self._missing = self._missing, []
        folders: dict[str, str] = {}
        for folder in made:
            with suppress(OSError):
                if stat.S_ISDIR(mode := os.lstat(folder).st_mode):
                    folders[clean(str(folder))] = folder_version(mode)
        created = ((path, None, version) for path, version in folders.items())
        return Saved(str(self.root), changes=(*changes, *created), ignored=tuple(folders))

    async def _include(self, paths: Sequence[Path]) -> None:
        """Registers edited paths with the worktree, which any session sharing it may accept or remove."""
        if self._worktree:
            await asyncio.to_thread(self._worktree.include, paths)

    def trace_for(self, command: str, sandboxed: bool) -> Trace | None:
        """Returns what traces the writes of a call, check or hook with this id. None if nothing can."""
        return partial(self._trace.attach, command) if sandboxed and not tracing_problem() else None

    async def before_command(self, named: Sequence[str], traced: bool, lasting: bool = False) -> Saved | None:
        """Prepares to record a call's changes. `lasting` says that the program it runs in outlives it."""
        await self.flush(whole=not traced)
        self._moving = {}
        if traced:
            return Saved(str(self.root), traced=True)
        return await self.comparison.before_command(named, self._warn, lasting)

    async def expect_moves(self, sources: Sequence[Path]) -> None:
        """Notes what the command that is about to run moves."""
        self._moving = await asyncio.to_thread(moves.before_move, sources)

    def after_command(self, traced: bool) -> Saved | None:
        """Returns what a command changed. On failure, the next flush retries and warns. Does blocking I/O."""
        try:
            saved = self._read_trace(whole=False) if traced else self.comparison.after_command()
        except OSError:
            return None
        if saved and (kept := moves.moved_in(self._moving, saved.changes)):
            changes = tuple(change for change in saved.changes if change[0] not in kept)
            return replace(saved, changes=changes, kept=tuple(sorted(kept)))
        return saved

    def take_refusals(self) -> str | None:
        """Explains, once, the writes that were failed because undo could not have taken them back."""
        if not (refused := self._refused):
            return None
        self._refused = {}
        return (
            f"The sandbox refused to change {file_list(list(refused), self.root)}, since no copy could be "
            f"saved for undo: {next(iter(refused.values()))}. To do it anyway, set sandbox: false, which "
            "asks the user."
        )

    async def flush(self, whole: bool = True) -> None:
        """Commits the file changes of jobs and interrupted commands. Call it before a turn pauses or ends."""
        if records := await self.pending_changes(whole):
            await self._journal.record(records)

    async def pending_changes(self, whole: bool = True) -> list[Record]:
        """Returns the changes not yet in the log. Without `whole`, a file that a job has open can wait.

        Only the session's worker may call this, or whoever has halted it.
        """
        return [*await self.traced_changes(whole), *await self.comparison.pending_changes()]

    async def traced_changes(self, whole: bool) -> list[Record]:
        if not self._trace.has_news:
            return []
        try:
            saved = await asyncio.to_thread(self._read_trace, whole)
        except OSError as error:
            message = clean(f"What commands changed cannot be undone until this is fixed: {error}.")
            return [Record(ev.Warned(message))] if self._is_new(message) else []
        if not saved.segment:
            return []
        ignored = set(saved.ignored)
        paths = dict.fromkeys(path for path, _, _ in saved.changes if path not in ignored)
        return [Record(ev.Checkpoint(tuple(paths)), md.Checkpoint(saved=saved))]

    @property
    def last_touched(self) -> set[str]:
        """The paths that the last traced command wrote, even if they came out the same."""
        return self._trace.touched

    def jobs_that_wrote(self, paths: Collection[str]) -> list[str]:
        """Returns the calls whose running jobs are known to have written any of `paths`."""
        return self._trace.writers_of(paths)

    async def release(self) -> None:
        """Lets the tracer go, once no job needs it."""
        if self._trace.is_active:
            await asyncio.to_thread(self._trace.release)

    def _read_trace(self, whole: bool) -> Saved:
        found = self._trace.read(whole)
        self._refused |= found.refused
        ignored, git_folders = classify(self.root, changes := found.changes)
        return Saved(
            str(self.root),
            changes=tuple((change.path, change.before, change.after) for change in changes),
            uncertain=tuple(sorted(found.uncertain)),
            ignored=ignored,
            git_folders=git_folders,
            not_saved=found.not_saved,
            segment=found.segment,
        )

    def _is_new(self, warning: str) -> bool:
        is_new = warning not in self._warned
        self._warned.add(warning)
        return is_new

    async def _warn(self, message: str) -> None:
        if self._is_new(message):
            await self._journal.record([Record(ev.Warned(clean(message)))])


def _missing_folders(paths: Iterable[Path]) -> list[Path]:
    missing = (takewhile(lambda folder: not os.path.lexists(folder), path.parents) for path in paths)
    return sorted(set(chain.from_iterable(missing)))
