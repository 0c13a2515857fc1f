"""Keeps editors' buffers and the disk in step: files are saved before use, and reloaded after a write."""

import asyncio
import os
from collections.abc import Collection, Iterable, Iterator, Sequence
from pathlib import Path

import structlog
from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.editors import SECONDS_TO_ANSWER, EditorAction
from harness_protocol.errors import Conflict
from harness_server.agent.editors.writes import WriteTexts, exact_changes
from harness_server.common.file_list import file_list, readable_list
from harness_server.common.text import clean
from harness_server.state.file_changes import enclosing
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Change
from harness_server.workspace.checkpoints.values import is_folder
from harness_server.workspace.editors import Answers, Editors

log = structlog.get_logger()

_NO_ANSWER = f"did not answer within {SECONDS_TO_ANSWER} s, so any unsaved changes there were not seen."
_ONLY_THE_DISK = (
    "The user's editor has changes to these files that it could not save, so you see only the disk's copy: {}"
)


class Buffers(Struct):
    _journal: Journal
    _editors: Editors
    # The session, and then the one whose subagent it is.
    _session_ids: Sequence[str]
    _root: Path
    _texts: WriteTexts
    # The files that the turn has changed while an editor was attached.
    changed: set[str] = field(default_factory=set)
    _reloads: set[asyncio.Task[Answers]] = field(default_factory=set)
    # The files and editors that this turn has warned of.
    _warned: set[str] = field(default_factory=set)

    @property
    def attached(self) -> bool:
        return self._editors.any_for(self._session_ids)

    async def ask(self, action: EditorAction, paths: Collection[str]) -> Answers:
        await self.reloaded()
        return await self._editors.ask(action, self._session_ids, paths)

    async def reloaded(self) -> None:
        """Waits until the editors have taken in what was written, or have had their time."""
        if self._reloads:
            await asyncio.wait(self._reloads)

    async def save(self, paths: Iterable[str | Path], *, tell_model: bool = False) -> list[str]:
        """Has the editors save these files and folders. Lists, with a warning, those that stay unsaved."""
        if not self.attached:
            return []
        wanted = {clean(str(path)) for path in paths}
        await self.reloaded()
        answers = await self._editors.save(self._session_ids, wanted)
        unsaved = await _unsaved(answers, wanted)
        records = [_warning(f"{name} {_NO_ANSWER}") for name in self._not_yet_warned(answers.missing)]
        if new := self._not_yet_warned(unsaved):
            notice = _ONLY_THE_DISK.format(file_list(new, self._root)) if tell_model else None
            records.append(_warning(self._could_not_save(new), notice))
        if records:
            await self._journal.record(records)
        return unsaved

    async def require_saved(self, paths: Iterable[str | Path]) -> None:
        """Has the editors save files that the user is about to change, and refuses if some stay unsaved."""
        if unsaved := await self.save(paths):
            raise Conflict(f"Nothing was changed. {self._could_not_save(unsaved)}", kind="unsaved")

    def on_commit(self, records: Sequence[Record]) -> None:
        if any(isinstance(record.event, ev.TurnStarted) for record in records):
            self.changed.clear()
            self._warned.clear()
        if self.attached and (paths := {path for each in records for path in self._written(each)}):
            self.changed |= paths
            task = asyncio.create_task(self._reload(paths, list(exact_changes(records))))
            self._reloads.add(task)
            task.add_done_callback(self._reloads.discard)

    async def _reload(self, paths: Collection[str], changes: Sequence[Change]) -> Answers:
        try:
            writes = await asyncio.to_thread(self._texts.read, changes) if changes else []
        except Exception as error:
            # Without a reload, the editor's next save could overwrite the change.
            log.error("could not read the texts of a write", exc_info=error)
            writes = []
        return await self._editors.ask("reload", self._session_ids, paths, writes)

    def _written(self, record: Record) -> Iterator[str]:
        """Yields the files that a record says were changed, apart from git's own."""
        event, meta, state = record.event, record.meta, self._journal.state
        if isinstance(event, ev.WorktreeChanged) and state.checkout:
            top = state.checkout.origin if event.action == "accepted" else state.checkout.path
            yield from (os.path.join(top, name) for name in event.paths)
        saved = meta.saved if isinstance(meta, md.Writing) else None
        restored = meta.restored if isinstance(meta, md.FilesRestored) else None
        yield from saved.not_saved if saved else ()
        for path, before, after in found.changes if (found := saved or restored) else ():
            if not is_folder(after or before) and not state.file_changes.git_folder(path):
                yield path

    def _not_yet_warned(self, names: Iterable[str]) -> list[str]:
        new = sorted(set(names) - self._warned)
        self._warned.update(new)
        return new

    def _could_not_save(self, paths: Sequence[str]) -> str:
        names = readable_list(paths, self._root)
        return f"The editor could not save your changes to {names}. Save or revert them there."


async def save_before_copy(editors: Editors, session_ids: Sequence[str], root: Path) -> list[str]:
    """Has the editors save a project that a new worktree is to copy. Returns the warnings."""
    wanted = {clean(str(root))}
    answers = await editors.ask("save", session_ids, wanted)
    warnings = [clean(f"{name} {_NO_ANSWER}") for name in sorted(set(answers.missing))]
    if unsaved := await _unsaved(answers, wanted):
        names = readable_list(unsaved, root)
        warnings.append(f"The editor could not save your changes to {names}, so the worktree lacks them.")
    return warnings


async def _unsaved(answers: Answers, wanted: Collection[str]) -> list[str]:
    if not (named := [path for _, answer in answers.given for path in answer.unsaved if "\0" not in path]):
        return []
    real = await asyncio.to_thread(lambda: {clean(os.path.realpath(path)) for path in named})
    return sorted(path for path in real if enclosing(path, wanted))


def _warning(message: str, notice: str | None = None) -> Record:
    return Record(ev.Warned(clean(message), kind="editor"), md.Warned(notice=notice))
