"""Creates, merges and discards a session's worktree, and reports that to the user and the model."""

import asyncio
import os
from collections.abc import Awaitable, Callable, Collection
from itertools import islice

from harness_protocol import events as ev
from harness_protocol.changes import RevertInWorktree
from harness_protocol.errors import Conflict
from harness_protocol.results import WorktreeDiff, WorktreeOutcome
from harness_protocol.values import Actor
from harness_server.common.file_list import file_list, readable_list
from harness_server.common.text import clean, plural
from harness_server.instructions import load
from harness_server.instructions.place import Place
from harness_server.redaction import Redactor
from harness_server.sessions.changes import reverting
from harness_server.sessions.changes.diffs import MAX_DIFF, MAX_PATHS, cleaned, restorable_until
from harness_server.sessions.changes.transactions import Transactions
from harness_server.sessions.log import SessionLog
from harness_server.sessions.services import Services
from harness_server.settings.schema import InstructionSettings, WorktreeSettings
from harness_server.skills import sources
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Checkout
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import ALL
from harness_server.workspace.worktrees import (
    KEPT_DAYS,
    Discarded,
    Merge,
    PendingChanges,
    Worktree,
    WorktreeError,
    format_conflicts,
)
from harness_server.workspace.worktrees.writing import Patch

# Copied even if git ignores them: roles, skills, command files, and the scripts of hooks.
_CONFIG_FOLDERS = (".agents/agents", ".claude/agents", ".claude/hooks", *sources.FOLDERS, ".harness")
MAX_CONFIG_FILES = 2000


def make(tree: Worktree, place: Place, settings: InstructionSettings, wanted: WorktreeSettings) -> bool:
    """Creates the worktree of the project at `place`. Returns False if it existed. Does blocking I/O."""
    assert place.folder
    assert place.root
    if not place.root.is_relative_to(tree.origin):
        raise WorktreeError(
            f"The project's root, {place.root}, lies above the git repository {tree.origin}. "
            "Work without a worktree, or add .git to `instructions.root_markers`."
        )
    # Personal instruction files are often ignored by git, and must apply all the same.
    listed = load.list_directories(place.folder)
    paths = [file.path for file in load.explain(place, settings, listed).files if file.status != "left_out"]
    packages = sources.of_packages(place.root, place.root, map(str, (place.folder, *listed[0])))
    for folder in (*(place.root / name for name in _CONFIG_FOLDERS), *(each.folder for each in packages)):
        # In a repository of dotfiles, one of these folders is the Harness home.
        if not place.home.is_relative_to(os.path.realpath(folder)):
            paths += map(str, islice(folder.rglob("*"), MAX_CONFIG_FILES))
    made = tree.make([*paths, *map(os.path.realpath, paths)], dependencies=wanted.dependencies is not False)
    (tree.path / place.folder.relative_to(tree.origin)).mkdir(parents=True, exist_ok=True)
    return made


def start(
    services: Services, place: Place, settings: InstructionSettings, wanted: WorktreeSettings, tag: str | None
) -> Checkout:
    """Creates a worktree for a new session in `place`. Does blocking I/O."""
    assert place.folder
    assert place.root
    tree = services.worktrees.new(place.folder, tag)
    make(tree, place, settings, wanted)
    folder, root = (str(tree.path / each.relative_to(tree.origin)) for each in (place.folder, place.root))
    return Checkout(str(tree.path), str(tree.origin), folder, root)


class SessionWorktree:
    def __init__(self, tree: Worktree, log: SessionLog, services: Services) -> None:
        self.tree = tree
        self._log = log
        self._services = services
        self._short_id = log.info.session_id[:8]

    async def renew(self, settings: Callable[[], Awaitable[WorktreeSettings]]) -> bool:
        """Creates the worktree again if it was removed, and returns whether it did."""
        if self.tree.exists:
            return False
        state, tree = self._log.state, self.tree
        folder, root = (
            str(tree.origin / os.path.relpath(each or "", tree.path)) for each in (state.folder, state.root)
        )
        place = self._services.place(folder, root)
        if not await asyncio.to_thread(make, tree, place, state.instruction_state.settings, await settings()):
            return False
        await self._record(
            ev.WorktreeChanged("renewed", "The worktree was gone, so a fresh one was made from the project."),
            "Your worktree was made afresh from the project. Changes that were not accepted are gone. "
            "Read files again before you rely on them.",
        )
        return True

    def diff(self, redactor: Redactor) -> WorktreeDiff:
        """Returns the worktree's unaccepted changes, and what would conflict. Does blocking I/O."""
        until = restorable_until(self.tree)
        if not self.tree.exists:
            return WorktreeDiff("", [], {}, None, until)
        pending = self.tree.pending()
        return WorktreeDiff(
            self.tree.text(pending.differences, MAX_DIFF, redactor.redact),
            [clean(each.name) for each in pending.differences[:MAX_PATHS]],
            cleaned(self.tree.plan(pending).conflicts),
            pending.tree,
            until,
        )

    async def pending_at(self, version: str | None) -> PendingChanges:
        """Returns the unaccepted changes. Raises if they are no longer those of the diff with `version`."""
        pending = await asyncio.to_thread(self.tree.pending)
        if version and version != pending.tree:
            raise Conflict("The worktree changed after its diff was shown. Look at it again.", kind="stale")
        return pending

    async def accept(self, version: str | None, by: Actor, transactions: Transactions) -> WorktreeOutcome:
        pending = await self.pending_at(version)
        env_files = [clean(name) for name in await asyncio.to_thread(self.tree.changed_env_files)]
        kept = (
            f" Changes to {readable_list(env_files, None)} stay in the worktree: copy any that you want."
            if env_files
            else ""
        )
        if not pending.differences:
            return WorktreeOutcome(None, f"There is nothing to accept.{kept}", [], {})
        merge = await asyncio.to_thread(self.tree.plan, pending)
        if merge.conflicts:
            advice, update = self._conflict_advice(merge)
            message = (
                f"Nothing was accepted, because of conflicts:{format_conflicts(merge.conflicts)}\n"
                f"Both sides are as they were. {advice}"
            )
            conflicts = cleaned(merge.conflicts)
            return await self._record(ev.WorktreeChanged("conflicted", message, (), conflicts, by, update))
        message = f"Accepted {plural(len(merge.differences), 'file')} into {self.tree.origin}.{kept}"
        notice = "The user accepted your changes so far into the project."
        event = ev.WorktreeChanged("accepted", message, _paths(merge), by=by)
        return await self._write(merge, event, notice, transactions)

    async def update(self, by: Actor, transactions: Transactions) -> WorktreeOutcome:
        merge = await asyncio.to_thread(lambda: self.tree.plan_update(self.tree.pending()))
        if not merge.differences and not merge.conflicts:
            await asyncio.to_thread(self.tree.move_base, merge)
            return WorktreeOutcome(None, "The worktree has all of the project's changes.", [], {})
        paths, conflicts = _paths(merge), cleaned(merge.conflicts)
        files = plural(len(merge.differences), "file")
        message = f"Brought the project's changes to {files} into the worktree."
        notice = f"The user brought the project's changes into your worktree: {file_list(paths, None)}."
        if conflicts:
            message += (
                f" These conflict:{format_conflicts(conflicts)}\n"
                f"Settle them in {self.tree.path}, or ask the model to. Then accept."
            )
            notice += (
                f" These conflict: {file_list(list(conflicts), None)}. Each has conflict markers, or the "
                "project's version beside it as NAME~project, which is to be deleted once it is settled."
            )
        event = ev.WorktreeChanged("updated", message, paths, conflicts, by)
        return await self._write(merge, event, notice, transactions)

    async def revert(
        self, wanted: RevertInWorktree, redactor: Redactor, by: Actor, transactions: Transactions
    ) -> WorktreeOutcome:
        found = await asyncio.to_thread(reverting.revert, self.tree, wanted, redactor.redact)
        paths = tuple(clean(each.name) for each in found.differences)
        what = f"{'one hunk of' if found.hunk else 'the changes to'} {clean(found.name)}"
        event = ev.WorktreeChanged("reverted", f"Took back {what} in the worktree.", paths, by=by)
        part = "one hunk of" if found.hunk else "all changes to"
        notice = f"The user took back {part}: {file_list(paths, None)}."
        planned = await asyncio.to_thread(self.tree.revert_writes, found.differences, found)
        return await self._commit(*planned, event, notice, transactions)

    async def redo(self, revert_id: str, by: Actor, transactions: Transactions) -> WorktreeOutcome:
        found, differences = await asyncio.to_thread(reverting.redo, self.tree, revert_id)
        paths = tuple(clean(each.name) for each in found.differences)
        what = f"{'one hunk of' if found.hunk else 'the changes to'} {clean(found.name)}"
        event = ev.WorktreeChanged("redone", f"Put back {what} in the worktree.", paths, by=by)
        notice = f"The user put back changes that they had taken back: {file_list(paths, None)}."
        planned = await asyncio.to_thread(self.tree.revert_writes, differences, found)
        return await self._commit(*planned, event, notice, transactions)

    async def discard(self, by: Actor | None, *, keep: bool) -> WorktreeOutcome:
        existed, commit = self.tree.exists, await asyncio.to_thread(self.tree.last_commit)
        kept = await asyncio.to_thread(self.tree.discard if keep else self.tree.remove)
        if not existed:
            return WorktreeOutcome(None, "The worktree has been removed already.", [], {})
        message = "Removed the worktree. Another message would start from the project as it is then."
        advice = f"`harness worktree restore {self._short_id}` brings it back." if kept else None
        if kept:
            message += f" For {KEPT_DAYS} days, its files are in {kept.files}. {advice}"
        if commit:
            message += f" To keep its commits: `git branch NAME {commit[:12]}`."
        return await self._record(ev.WorktreeChanged("discarded", message, by=by, cli_advice=advice))

    async def restore(self, entry: Discarded, by: Actor) -> WorktreeOutcome:
        # The current worktree goes last in line, so that repeated restores reach every discarded one.
        if await asyncio.to_thread(self.tree.discard, restore_last=True):
            message = f"Discarded the current worktree to make room. It is kept for {KEPT_DAYS} days."
            await self._record(ev.WorktreeChanged("discarded", message, by=by))
        await asyncio.to_thread(self.tree.restore, entry)
        message = "Restored the discarded worktree."
        if others := len(await asyncio.to_thread(self.tree.restorable)):
            message += f" Restore again to swap it for another discarded one ({others} kept)."
        notice = (
            "The user restored a worktree that they had discarded, and you now work in it. "
            "Read files again before you rely on them."
        )
        return await self._record(ev.WorktreeChanged("restored", message, by=by), notice)

    async def is_shared(self, apart_from: Collection[str] = ()) -> bool:
        """Whether another session uses this worktree, as forks do, and subagents without their own."""
        found = await self._services.store.in_worktree(str(self.tree.path))
        return any(info.session_id not in (self._log.info.session_id, *apart_from) for info in found)

    async def changed(self) -> list[str]:
        """Returns the names of the files that wait to be accepted."""
        differences = (await asyncio.to_thread(self.tree.pending)).differences if self.tree.exists else []
        return [clean(each.name) for each in differences]

    async def require_idle(self) -> None:
        for info in await self._services.store.in_worktree(str(self.tree.path)):
            if info.status == "running" or info.stop_reason == "awaiting_child":
                raise Conflict(
                    f"The session {info.session_id[:8]} is working in the worktree. Wait, or cancel it.",
                    kind="busy",
                )

    async def require_no_pending_changes(self) -> None:
        if changed := await self.changed():
            name, files = self._short_id, plural(len(changed), "file")
            raise Conflict(
                f"The worktree of session {name} has changes to {files} that are not accepted.",
                cli_advice=f"First run `harness worktree accept {name}` "
                f"or `harness worktree discard {name}`.",
                kind="unaccepted",
                session_id=self._log.info.session_id,
            )

    def _conflict_advice(self, merge: Merge) -> tuple[str, str | None]:
        """Returns the way out of a merge's conflicts, and the part of it that is for a terminal."""
        settle = f"Settle them in {self.tree.path}, then accept again."
        update = None if merge.marked else f"`harness worktree update {self._short_id}` marks the conflicts."
        return f"{update} {settle}" if update else settle, update

    async def _write(
        self, merge: Merge, planned: ev.WorktreeChanged, notice: str, transactions: Transactions
    ) -> WorktreeOutcome:
        patch, writes = await asyncio.to_thread(self.tree.writes, merge, update=planned.action == "updated")
        return await self._commit(patch, writes, planned, notice, transactions)

    async def _commit(
        self,
        patch: Patch,
        writes: list[Write],
        planned: ev.WorktreeChanged,
        notice: str,
        transactions: Transactions,
    ) -> WorktreeOutcome:
        record = Record(planned, md.Metadata(notice=notice))
        event, _ = await transactions.run(record, writes, patch.open, [ALL], patch.top)
        assert isinstance(event, ev.WorktreeChanged)
        return WorktreeOutcome(event.seq, event.message, list(event.paths), event.conflicts, event.cli_advice)

    async def _record(self, event: ev.WorktreeChanged, notice: str | None = None) -> WorktreeOutcome:
        (stored,) = await self._log.write([Record(event, md.Metadata(notice=notice))])
        return WorktreeOutcome(
            stored.seq, event.message, list(event.paths), event.conflicts, event.cli_advice
        )


def _paths(merge: Merge) -> tuple[str, ...]:
    return tuple(clean(each.name) for each in merge.differences[:MAX_PATHS])
