"""Works out the writes that take changes back from the files as they now are. Does blocking I/O."""

import os
import stat
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, suppress
from pathlib import Path

from msgspec import Struct, field
from msgspec.structs import replace

from harness_server.common.safe_files import LinkInPath
from harness_server.state.file_changes import FileChanges, Steps
from harness_server.store.values import Step
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints, FileChange, git_state, merging
from harness_server.workspace.checkpoints.disk import (
    is_open_for_writing,
    owner_access,
    version_on_disk,
    why_not,
)
from harness_server.workspace.checkpoints.restoring import NOT_EMPTY, Write, others_in
from harness_server.workspace.checkpoints.transaction import with_parents
from harness_server.workspace.checkpoints.values import is_folder, split_version

UNCERTAIN = "someone else may have made this change"
_NOT_KEPT = "the saved copy is no longer kept"
_ONLY_COPY = "it was moved here from a path that cannot be restored, so it may be the only copy"
_IN_USE = "a running program has it open for writing. Once that stops, `undo --path` or `redo` can try again"
_GOES_WITH_DATABASE = "it goes together with a database that is left"


class Reversal(Struct):
    """A plan for taking changes back. Making it saves the files that it would replace, and changes none."""

    checkpoints: Checkpoints
    root: Path
    file_changes: FileChanges
    # Whether the uncertain changes stay.
    cautious: bool = False
    # The paths whose uncertain changes stay even so, since the user has not been shown them all.
    unseen: frozenset[str] = frozenset()
    # By path. A path that is as it should be already has the same version on both sides.
    writes: dict[str, Write] = field(default_factory=dict)
    left: dict[str, str] = field(default_factory=dict)
    merged: set[str] = field(default_factory=set)
    # The positions of each path's steps that are taken back.
    taken: dict[str, set[int]] = field(default_factory=dict)
    # The files and git folders where that would take back an uncertain change.
    uncertain: list[str] = field(default_factory=list)
    # What is put back in git, by git folder.
    git: dict[str, list[str]] = field(default_factory=dict)
    # How that moves git's refs.
    moves: list[FileChange] = field(default_factory=list)

    def plan(self, steps: Mapping[str, Steps], since: float) -> "Reversal":
        """Plans to take back `steps`, which were all made after the time `since`."""
        in_git: dict[str, dict[str, Steps]] = {}
        with ExitStack() as unlocked:
            for path in sorted(steps):
                if folder := self.file_changes.git_folder(path):
                    in_git.setdefault(folder, {})[path] = steps[path]
                else:
                    self._plan_file(path, steps[path], unlocked)
            self._keep_files_in_use(since)
            self._keep_only_copies()
            self._keep_hard_links(since)
            has_stash = any(path.endswith("/logs/refs/stash") for path in steps)
            self._plan_git(in_git, self._staying(steps, since) if has_stash else ())
            self._fit_folders()
            self.uncertain = [path for path in self.uncertain if path in self.writes or path in self.git]
            self._save_replaced(steps)
        return self

    def _plan_file(self, path: str, steps: Steps, unlocked: ExitStack) -> None:
        try:
            now = wanted = version_on_disk(path)
        except OSError as error:
            # A link may stand where this file's folder was, and be about to make way for it.
            above = self.writes.get(error.filename) if isinstance(error, LinkInPath) else None
            if not above or not (above.old != above.new or steps[0].before is None):
                self.left[path] = why_not(error)
                return
            now = wanted = None
        if now:
            unlocked.enter_context(owner_access(path, split_version(now)[0]))
        taken, merged, uncertain = set[int](), False, False
        for step, positions in reversed(list(_runs(steps))):
            if step.uncertain and (self.cautious or path in self.unseen):
                self.left[path] = UNCERTAIN
                continue
            try:
                reverted = self._revert(path, now, wanted, step)
            except merging.Unmergeable as reason:
                # With nothing left of the earlier steps either, a later one's reversal has done it all.
                if wanted == steps[0].before:
                    taken.update(range(positions.stop))
                else:
                    self.left[path] = str(reason)
                break
            merged |= _content(reverted) not in (_content(wanted), _content(step.before))
            uncertain |= step.uncertain and reverted != wanted
            wanted = reverted
            taken.update(positions)
        if not taken:
            return
        write = Write(path, now, wanted)
        if wanted and not write.only_mode and not self.checkpoints.has(wanted):
            self.left[path] = _NOT_KEPT
        self.writes[path], self.taken[path] = write, taken
        if merged:
            self.merged.add(path)
        if uncertain and now != wanted:
            self.uncertain.append(path)

    def _staying(self, steps: Mapping[str, Steps], since: float) -> set[str]:
        """Returns the paths, outside git's folders, whose changes this plan does not take back."""
        trial = replace(self, writes=dict(self.writes), left=dict(self.left), taken={}, merged=set())
        trial._fit_folders()
        turns = (turn for turn in self.file_changes.turns if turn.started >= since)
        others = {path for turn in turns for path in (*turn.in_effect, *turn.not_saved)} - steps.keys()
        return {path for path in (*trial.left, *others) if not self.file_changes.git_folder(path)}

    def _plan_git(self, steps: Mapping[str, Mapping[str, Steps]], staying: Collection[str]) -> None:
        changes = {
            folder: [FileChange(path, step.before, step.after) for path in files for step in files[path]]
            for folder, files in steps.items()
        }
        for folder, plan in git_state.plan_all(self.checkpoints, changes, staying).items():
            if plan.writes and any(step.uncertain for each in steps[folder].values() for step in each):
                if self.cautious or not self.unseen.isdisjoint(steps[folder]):
                    self.left[folder] = UNCERTAIN
                    continue
                self.uncertain.append(folder)
            self.left |= plan.left
            self.moves += plan.moves
            self.writes |= {each.path: Write(each.path, each.after, each.before) for each in plan.writes}
            if plan.writes:
                checkout = Path(folder).parent
                where = f"in {checkout.relative_to(self.root)}, " if self.root in checkout.parents else ""
                self.git[folder] = [where + line for line in plan.done]
            # Git's files only mean something together, so a second try needs all of their steps.
            if not plan.left:
                self.taken |= {path: set(range(len(each))) for path, each in steps[folder].items()}

    def prune(self, paths: Iterable[str]) -> None:
        """Also removes the folders that deleting `paths` leaves empty."""
        folders = {str(each) for path in paths for each in Path(path).parents if self.root in each.parents}
        for path in sorted(folders - self.writes.keys(), reverse=True):
            with suppress(OSError):
                if (inside := others_in(path)) and all(map(self._is_removed, inside)):
                    self.writes[path] = Write(path, version_on_disk(path), None)

    def _is_removed(self, path: str) -> bool:
        return path in self.writes and not self.writes[path].new

    def _revert(self, path: str, now: str | None, version: str | None, step: Step) -> str | None:
        if now and version == now and not is_folder(now) and now not in (step.before, step.after):
            with suppress(OSError):
                # A merge reads the file from the checkpoints.
                if os.lstat(path).st_size <= merging.MAX_BYTES:
                    self.checkpoints.version(self.root, Path(path))
        return merging.revert(self.checkpoints, version, step.before, step.after)

    def _keep_files_in_use(self, since: float) -> None:
        """Leaves the files whose replacement would lose another program's writes, or corrupt its database."""
        replaced = [w.path for w in self.writes.values() if w.old and w.old != w.new and not w.only_mode]
        for path in filter(is_open_for_writing, replaced):
            self._leave(path, _IN_USE)
        # SQLite keeps a database's latest commits in a log, which fits only that version of it.
        for path in self.writes.keys() & replaced:
            if path.endswith("-wal") and path.removesuffix("-wal") in self.left:
                self._leave(path, _GOES_WITH_DATABASE)
            elif (log := f"{path}-wal") not in self.writes or log in self.left:
                with suppress(OSError):
                    if (found := os.lstat(log)).st_size and found.st_mtime >= since:
                        self._leave(path, f"it has changed since, in {os.path.basename(log)}")

    def _keep_only_copies(self) -> None:
        lost = [path for path, reason in self.left.items() if reason == _NOT_KEPT]
        contents = {_content(self.writes[path].new) for path in lost}
        for write in list(self.writes.values()):
            if write.path in lost:
                self._leave(write.path, self.checkpoints.why_missing(write.new or ""))
            elif _content(write.old) in contents and _content(write.old) != _content(write.new):
                self._leave(write.path, _ONLY_COPY)

    def _fit_folders(self) -> None:
        """Leaves the folders that would not be empty, and the files that would have no folder."""
        for path, write in sorted(self.writes.items(), reverse=True):
            if is_folder(write.old) and not is_folder(write.new):
                with suppress(OSError):
                    if not all(map(self._is_removed, others_in(path))):
                        self._leave(path, NOT_EMPTY)
        self.writes = {write.path: write for write in with_parents(list(self.writes.values()))}
        for path, write in sorted(self.writes.items()):
            parent = os.path.dirname(path)
            above = self.writes.get(parent)
            if write.new and not (is_folder(above.new) if above else os.path.isdir(parent)):
                self._leave(path, f"{parent} is not a folder now")

    def _keep_hard_links(self, since: float) -> None:
        """Marks the files to overwrite in place, because the change reached their other names too."""
        by_inode: dict[tuple[int, int], list[Write]] = {}
        for write in self.writes.values():
            if write.old and write.new and stat.S_ISREG(split_version(write.new)[0]):
                with suppress(OSError):
                    found = os.lstat(write.path)
                    # An older file was only linked here, and its other names were never changed.
                    if stat.S_ISREG(found.st_mode) and found.st_nlink > 1 and found.st_mtime >= since:
                        by_inode.setdefault((found.st_dev, found.st_ino), []).append(write)
        for writes in by_inode.values():
            if len({write.new for write in writes}) == 1 and os.access(writes[0].path, os.W_OK):
                self.writes |= {write.path: replace(write, in_place=True) for write in writes}

    def _save_replaced(self, steps: Mapping[str, Steps]) -> None:
        for path, write in self.writes.items():
            if write.old and write.old != write.new and not (write.only_mode or is_folder(write.old)):
                try:
                    self.checkpoints.version(self.root, Path(path))
                except CheckpointError:
                    # What the agent alone wrote can go unsaved, so that undo can free a disk that it filled.
                    if steps.get(path, ())[-1:] != (Step(None, write.old),):
                        raise

    def _leave(self, path: str, reason: str) -> None:
        self.left[path] = reason
        self.writes.pop(path)
        self.taken.pop(path, None)
        self.merged.discard(path)


def _runs(steps: Sequence[Step]) -> Iterator[tuple[Step, range]]:
    """Joins the steps that follow on from each other, whose contents in between may not be kept."""
    start = 0
    for end in range(1, len(steps) + 1):
        last = steps[end - 1]
        if end == len(steps) or (steps[end].before, steps[end].uncertain) != (last.after, last.uncertain):
            yield Step(steps[start].before, last.after, last.uncertain), range(start, end)
            start = end


def _content(version: str | None) -> str | None:
    return version and split_version(version)[1]
