"""Finds the changes of calls that cannot be traced, by comparing the project with a baseline."""

import asyncio
import threading
from collections.abc import Awaitable, Callable, Collection, Iterator, Sequence
from contextlib import suppress
from pathlib import Path
from weakref import WeakSet

from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.agent.checkpoints.attribution import KnownWrites, Names, attribute
from harness_server.common.file_list import file_list
from harness_server.common.text import clean
from harness_server.common.threads import in_own_thread
from harness_server.processes.job_table import Job
from harness_server.processes.jobs import ShellManager
from harness_server.processes.tracing.trace import WriteTrace
from harness_server.state.baseline import SnapshotSpan, known_changes
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change, Saved
from harness_server.workspace import dependencies
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, FileChange, ref_values
from harness_server.workspace.checkpoints.classify import classify, own_git_folder
from harness_server.workspace.watcher.change import changed_since, file_clock, nearest_ctime


class Comparisons:
    """The comparisons of all loaded sessions, so that none takes another session's writes for its own."""

    def __init__(self) -> None:
        self._all: WeakSet[Comparison] = WeakSet()
        self._lock = threading.Lock()

    def add(self, comparison: "Comparison") -> None:
        with self._lock:
            self._all.add(comparison)

    def on_commit(self, journal: Journal, records: Sequence[Record]) -> None:
        if changes := [change for record in records for change in known_changes(record.meta)]:
            for comparison in self._all:
                comparison.note_writes(journal, changes)

    def near(self, root: Path) -> list["Comparison"]:
        """Lists those whose projects overlap `root`."""
        with self._lock:
            inside, everyone = f"{root}/", [(each, f"{each.root}/") for each in self._all]
        return [each for each, other in everyone if other.startswith(inside) or inside.startswith(other)]


class Comparison:
    """Snapshots one session's project around its untraced calls, and works out which changes were theirs."""

    def __init__(
        self,
        journal: Journal,
        checkpoints: Checkpoints,
        root: Path,
        shells: ShellManager,
        trace: WriteTrace,
        comparisons: Comparisons,
    ) -> None:
        self.root = root
        self._journal = journal
        self._checkpoints = checkpoints
        self._baselines = checkpoints.baselines
        self._shells = shells
        self._trace = trace
        self._comparisons = comparisons
        # What other sessions have written lately, in order. It is cut back whenever a snapshot is logged.
        self._by_others: list[Change] = []
        # For the latest snapshot, which may not be in the log: how many of those writes came before it.
        self._marks: dict[str, int] = {}
        # What the running call names. It is not restored after a crash, when anyone may have written.
        self._named: tuple[str, ...] = ()
        self._began = 0
        self._outlives_call = self._starting = False
        # Held from a comparison until it is handed over, so that no change is recorded twice.
        self._comparing = asyncio.Lock()
        # For each running job, the task that records its last changes if it ends between turns.
        self._waiting: dict[str, asyncio.Task[None]] = {}
        # For each running job, the paths that have changed while no other call ran.
        self._by_jobs: dict[str, set[str]] = {}
        comparisons.add(self)

    async def before_command(
        self, named: Sequence[str], warn: Callable[[str], Awaitable[None]], lasting: bool = False
    ) -> Saved | None:
        """Snapshots the project before a call. `lasting` says that the program it runs in outlives it."""
        self._named, self._outlives_call, self._starting = (), lasting, True
        try:
            saved = await in_own_thread(self._compare)
        except CheckpointError as error:
            await warn(f"What commands change cannot be undone. {error}")
            return None
        self._named, self._began = tuple(named), file_clock()
        return saved

    def add_names(self, paths: Sequence[str]) -> None:
        """Adds to the paths that the running call names."""
        self._named += tuple(paths)

    def after_command(self) -> Saved | None:
        """Returns what a call changed. On failure, the next flush retries and warns. Does blocking I/O."""
        self._starting = False
        with suppress(CheckpointError):
            return self._compare() if self._journal.state.baseline.span else None
        return None

    async def pending_changes(self) -> list[Record]:
        """Returns what jobs, and a call that was cut off, have changed since the last snapshot."""
        self._starting = False
        if not self._journal.state.baseline.span:
            return []
        async with self._comparing:
            return await self._pending_changes()

    async def why_not_undoable(self, paths: Sequence[Path]) -> str | None:
        """Explains, if so, that a file at or below one of `paths` cannot be saved."""

        def look() -> str | None:
            with suppress(CheckpointError):
                if found := self._baselines.first_unsaved(
                    self.root, self._baselines.snapshot(self.root), paths
                ):
                    return f"undo could not bring back {file_list([found[0]], self.root)}, since {found[1]}"
            return None

        return await in_own_thread(look)

    async def changed_between(self, before: str, after: str) -> list[str]:
        """Lists the files that checks cover and that differ between two snapshots, whoever changed them."""

        def compare() -> list[str]:
            changes = self._baselines.compare(self.root, before, after).changes
            return sorted({change.path for change in changes}.difference(classify(self.root, changes)[0]))

        try:
            return await asyncio.to_thread(compare) if before != after else []
        except CheckpointError:
            return [str(self.root)]

    def jobs_that_may_have_written(self, paths: Collection[str]) -> list[str]:
        return [call_id for call_id, written in self._by_jobs.items() if not written.isdisjoint(paths)]

    def note_writes(self, journal: Journal, changes: Sequence[Change]) -> None:
        if journal is not self._journal and (self._starting or self._journal.state.baseline.span):
            self._by_others += changes

    async def _pending_changes(self) -> list[Record]:
        if not (span := self._journal.state.baseline.span):
            return []
        try:
            saved = await in_own_thread(self._compare)
        except CheckpointError as error:
            return [Record(ev.Warned(clean(f"What this turn's commands changed cannot be undone. {error}")))]
        self._waiting = {
            job.call_id: self._waiting.get(job.call_id) or asyncio.create_task(self._record_end(job))
            for job in self._shells.jobs.values()
            if job.call_id in saved.jobs
        }
        ended = saved.jobs != span.jobs or (span.call and span.call.ended)
        if not (saved.changes or saved.not_saved or ended):
            return []
        ignored = set(saved.ignored)
        paths = tuple(path for path, _, _ in saved.changes if path not in ignored)
        return [Record(ev.Checkpoint(paths), md.Checkpoint(saved=saved, compared=True))]

    async def _record_end(self, job: Job) -> None:
        """Ends a job's span when it exits, so that what the user writes afterwards is not in doubt."""
        await job.process.all_exited.wait()
        async with self._comparing:
            if job.call_id in self._waiting and not self._journal.state.running:
                span, records = self._journal.state.baseline.span, await self._pending_changes()
                with suppress(HarnessError):
                    await self._journal.record(lambda state: records if state.baseline.span is span else [])

    def _compare(self) -> Saved:
        """Takes a snapshot, with the session's changes since the last. Does blocking I/O."""
        span = self._journal.state.baseline.span
        writers = {*span.jobs, span.call and span.call.id} if span else set()
        # Before the snapshot, so that it has all the writes of a job that has ended.
        jobs = tuple(
            job.call_id for job in self._shells.jobs.values() if job.running and job.call_id in writers
        )
        del self._by_others[: self._marks.get(span.snapshot, 0) if span else None]
        self._marks, mark = {}, len(self._by_others)
        snapshot = self._baselines.snapshot(self.root, mapped=self._outlives_call or bool(jobs))
        self._marks = {snapshot: mark}
        self._by_jobs = {call_id: self._by_jobs.get(call_id, set()) for call_id in jobs}
        saved = Saved(str(self.root), snapshot, jobs=jobs)
        try:
            return self._with_changes(saved, span, snapshot) if span else saved
        except CheckpointError as error:
            # The earlier snapshot is lost. Comparing goes on from this one.
            return replace(saved, not_saved={str(self.root): f"what changed in it is not known. {error}"})

    def _with_changes(self, saved: Saved, span: SnapshotSpan, snapshot: str) -> Saved:
        differences = self._baselines.compare(self.root, span.snapshot, snapshot)
        found = {change.path: change for change in differences.changes}
        # A job may have put back the snapshot's version of a file that the session has edited since.
        for path, version in self._baselines.versions(
            self.root, snapshot, span.edited.keys() - found
        ).items():
            found[path] = FileChange(path, version, version)
        try:
            found |= {move.path: move for move in self._ref_moves(differences.changes, span, snapshot)}
        except CheckpointError as error:
            found = {path: each for path, each in found.items() if not path.endswith(ref_values.SUFFIX)}
            differences.not_saved[f"{self.root}/.git/refs"] = f"what changed in it is not known. {error}"
        named = self._named if span.call else ()
        not_saved = differences.not_saved | dict.fromkeys(
            self._written_dependencies(named), dependencies.NOT_SAVED
        )
        if not found:
            return replace(saved, not_saved=not_saved)
        ignored, git_folders = classify(self.root, list(found.values()))
        triples = [(path, found[path].before, found[path].after) for path in sorted(found)]
        names, others = Names(named, git_folders, triples), self._known_writes()
        changes = tuple(attribute(triples, span.edited, others, names))
        paths = {path for path, _, _ in changes}
        for call_id, written in self._by_jobs.items():
            if not span.call or span.call.id == call_id:
                self._by_jobs[call_id] = written | paths
        return replace(
            saved,
            changes=changes,
            uncertain=tuple(c[0] for c in changes if not names.explain(c) or others.include(c[0])),
            ignored=tuple(path for path in ignored if path in paths),
            git_folders=tuple(
                f for f in git_folders if any(f"{path}/".startswith(f"{f}/") for path in paths)
            ),
            not_saved=not_saved,
        )

    def _ref_moves(self, changes: list[FileChange], span: SnapshotSpan, snapshot: str) -> list[FileChange]:
        """Returns how git's refs moved between the snapshots, and where those are that the session moved."""
        own, suffix = own_git_folder(self.root), ref_values.SUFFIX
        unchanged = self._baselines.reader(self.root, snapshot)
        before, after = ref_values.sides(changes, self._checkpoints.content, unchanged)
        known = [
            FileChange(path, before.version(*place), after.version(*place))
            for path in span.edited
            if path.endswith(suffix) and (place := ref_values.locate(path.removesuffix(suffix), own))
        ]
        places = filter(None, (ref_values.locate(change.path, own) for change in changes))
        return known + ref_values.moves(places, before, after)

    def _known_writes(self) -> KnownWrites:
        # In this order, since a write moves from a trace or a running call to the log.
        known, unlogged = KnownWrites(), []
        for each in self._comparisons.near(self.root):
            finished, unfinished = each._trace.unlogged()
            unlogged += finished
            known.unfinished |= unfinished
            if each is not self:
                state = each._journal.state
                editing, span = state.file_changes.editing, state.baseline.span
                known.unfinished.update(
                    editing[:1] if editing else (), each._named if span and span.call else ()
                )
        known.add([*self._by_others, *((change.path, change.before, change.after) for change in unlogged)])
        return known

    def _written_dependencies(self, named: Sequence[str]) -> Iterator[str]:
        """Yields the dependency folders in which a named path has changed, however deep it lies."""
        for path in named:
            above = (str(folder) for folder in Path(path).parents if self.root in folder.parents)
            folders = list(filter(dependencies.is_dependency, above))
            if folders and changed_since(nearest_ctime(path), self._began):
                yield folders[-1]
