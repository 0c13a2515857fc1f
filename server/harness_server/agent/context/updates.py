"""Collects what the model must be sent before a request: instruction files, changed files, jobs, notes."""

import asyncio
import os
from collections.abc import Sequence
from functools import partial
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError
from harness_server.agent.context import instruction_records, job_notices
from harness_server.agent.context.environment import Environment
from harness_server.agent.context.memory_index import MemoryIndex
from harness_server.agent.context.named_files import NamedFiles
from harness_server.agent.context.skill_index import SkillIndex
from harness_server.agent.editors.diagnostics import Diagnostics
from harness_server.common.file_list import file_list
from harness_server.instructions import load
from harness_server.instructions.place import Place
from harness_server.instructions.rule_files import PROJECT_FOLDER
from harness_server.processes.jobs import ShellManager
from harness_server.providers.conversation import UserMessage
from harness_server.state import notices
from harness_server.state.history import message_tokens
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.tools.files import content
from harness_server.workspace.watcher import Change

_RELOAD = "That applies from the next session, or now with /instructions reload (`harness sessions reload`)."
_OTHERS_CHANGES = "These files changed on disk after you read them, so read them again: {}"
_OWN_CHANGES = (
    f"This session's commands changed these files after you read them: {{}}\n{notices.STILL_EDITABLE}"
)


class ContextUpdates(Struct):
    turn_id: str
    # The watcher's reports that this batch covers, which are cleared once it is sent.
    suspects: set[str]
    records: list[Record] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(message_tokens(UserMessage(text)) for text in map(_model_text, self.records) if text)


def _model_text(record: Record) -> str | None:
    if isinstance(record.event, ev.Instructions | ev.EnvironmentSent):
        return record.event.text
    if isinstance(record.event, ev.FilesAttached):
        return notices.named_files(record.event.attachments, "capable")
    return record.meta.notice and notices.notice(record.meta.notice, record.meta.quoted)


class ContextUpdater(Struct):
    """Tracks what has changed on disk for one session, and builds the records that update the model."""

    _journal: Journal
    _place: Place
    _shells: ShellManager
    _memory_index: MemoryIndex
    _skills: SkillIndex
    _environment: Environment
    _named_files: NamedFiles
    _diagnostics: Diagnostics
    # From the watcher: files that the model has read, and that may have changed.
    _suspects: set[str] = field(default_factory=set)
    _stamps: dict[str, tuple[int, int, str]] = field(default_factory=dict)
    _warned: set[str] = field(default_factory=set)
    _checked_turn: str | None = None

    def on_file_changes(self, changes: Sequence[Change]) -> bool:
        """Records the file watcher's changes. Returns whether an instruction file may be among them."""
        seen, known = self._journal.state.seen, self._journal.state.instruction_state
        for change in changes:
            if str(change.path) in seen:
                self._suspects.add(str(change.path))
        names = {os.path.basename(name) for name in (*known.settings.files, "CLAUDE.local.md")}
        paths = (str(change.path) for change in changes)
        return any(
            os.path.basename(path) in names or path in known.sources or f"/{PROJECT_FOLDER}/" in path
            for path in paths
        )

    async def pending_updates(self, turn_id: str, room: int | None) -> ContextUpdates:
        """Collects the updates to send the model before its next request, in about `room` tokens."""
        seen, known = self._journal.state.seen, self._journal.state.instruction_state
        # A rewind takes reads out of the conversation.
        self._suspects.intersection_update(seen)
        # A turn's first request checks every file, since the watcher misses ignored files and idle time.
        first, state = self._checked_turn != turn_id, self._journal.state
        own = (state.rewritten | state.own_versions.keys() - state.outdated) & seen.keys()
        updates = ContextUpdates(turn_id, set(seen if first else self._suspects | own))
        updates.records = await self._preamble(first, room)
        attached = [each.meta for each in updates.records if isinstance(each.meta, md.FilesAttached)]
        touched = known.touched.union(known.to_resend, *(each.touched for each in attached))
        touches = [list(map(Path, touched)), list(map(Path, known.written))]
        resent = {path for each in attached for path in each.seen or ()}
        left = None if room is None else max(0, room - updates.tokens)

        skill_paths = sorted(touched | known.written)

        def gather() -> tuple[list[Record], bool]:
            edits = self.instruction_changes() if first else []
            nested = instruction_records.nested(self._place, known, touches, left, self._warned)
            records = [*edits, *self._changed_files(updates.suspects - resent), *nested]
            # Most steps change no skill, and learning that here saves them a second trip to a thread.
            return records, bool(skill_paths) and not state.bare and self._skills.may_have_changed(
                skill_paths
            )

        skills_changed = False
        if any(touches) or updates.suspects or first:
            gathered, skills_changed = await asyncio.to_thread(gather)
            updates.records += gathered
        updates.records += await job_notices.pending_records(self._journal.state.jobs, self._shells)
        updates.records += await self._diagnostics.pending_records()
        # Instructions have priority, and the indexes get the room that is left.
        for index in (
            self._memory_index.pending_records,
            partial(self._skills.pending_records, touched=skill_paths if skills_changed else ()),
        ):
            updates.records += await index(None if room is None else room - updates.tokens)
        return updates

    async def _preamble(self, first: bool, room: int | None) -> list[Record]:
        """Builds what goes before the user's message: the environment, and the files that it names."""
        turn, describe = self._journal.state.turn, first or self._environment.is_due
        if not (describe or self._environment.has_late_status or (turn and turn.attachments_due)):
            return []
        try:
            config = await self._named_files.runner.call_config()
        except HarnessError:
            # Broken settings may hide a rule. The model's first call reports them.
            return []
        late = self._environment.late_records(config)
        records = await self._environment.pending_records(config, room) if describe else []
        return [*late, *records, *await self._named_files.pending_records(config, room)]

    def mark_sent(self, updates: ContextUpdates) -> None:
        self._suspects -= updates.suspects
        self._checked_turn = updates.turn_id
        self._diagnostics.mark_sent()
        for record in updates.records:
            if isinstance(record.event, ev.Instructions):
                self._warned.update(record.event.warnings)
            elif isinstance(record.event, ev.Warned):
                self._warned.add(record.event.message)

    def instruction_changes(self) -> list[Record]:
        """Builds a warning for each instruction file that changed since it was loaded. Does blocking I/O."""
        known = self._journal.state.instruction_state
        sources = dict(known.sources)
        changed = {path for path, text in sources.items() if load.read_source(Path(path)) != text}
        added = load.initial_block(self._place, known.settings).sources.keys() - sources
        records = []
        for path in sorted((changed | added) - known.changed):
            how = "is gone" if not os.path.lexists(path) else "is new" if path in added else "changed"
            warning = ev.Warned(f"{path} {how}. {_RELOAD}", kind="instructions_changed")
            records.append(Record(warning, md.Warned(changed=(path,))))
        return records

    def _changed_files(self, suspects: set[str]) -> list[Record]:
        state = self._journal.state
        # A message that is withdrawn meanwhile takes its attachments out of `seen`.
        digests = {path: state.seen.get(path) for path in suspects - state.outdated}
        changed = sorted(path for path, digest in digests.items() if digest and self._differs(path, digest))
        if not changed:
            return []
        own = [path for path in changed if content.has_id(path, state.own_versions.get(path))]
        others = [path for path in changed if path not in own]
        notice = "\n".join(
            text.format(file_list(paths, self._place.folder))
            for text, paths in ((_OTHERS_CHANGES, others), (_OWN_CHANGES, own))
            if paths
        )
        return [Record(ev.FilesChanged(tuple(changed)), md.Metadata(notice=notice))]

    def _differs(self, path: str, seen: str) -> bool:
        try:
            status = os.stat(path)
        except OSError:
            return True
        stamp = status.st_ctime_ns, status.st_size, seen
        if self._stamps.get(path) != stamp and content.differs(path, seen):
            return True
        self._stamps[path] = stamp
        return False
