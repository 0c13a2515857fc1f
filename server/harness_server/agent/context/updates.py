"""News from the disk: nested instruction files, and changes to files that the model has been given."""

import asyncio
import os
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.agent.context import instruction_records
from harness_server.agent.context.memory_index import MemoryIndex
from harness_server.agent.context.skill_index import SkillIndex
from harness_server.common.file_list import file_list
from harness_server.instructions import load
from harness_server.instructions.place import Place
from harness_server.processes.jobs import ShellManager
from harness_server.providers.conversation import UserMessage
from harness_server.state import notices
from harness_server.state.history import message_tokens
from harness_server.state.journal import Journal
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.tools.files import content
from harness_server.workspace.watcher import Change


class ContextUpdates(Struct):
    turn_id: str
    # What was taken from the watcher's notes.
    written: set[Path]
    suspects: set[str]
    records: list[Record] = field(default_factory=list)

    @property
    def tokens(self) -> int:
        return sum(message_tokens(UserMessage(text)) for text in map(_model_text, self.records) if text)


def _model_text(record: Record) -> str | None:
    if isinstance(record.event, ev.Instructions):
        return record.event.text
    return record.meta.notice and notices.notice(record.meta.notice, record.meta.quoted)


class ContextUpdater:
    def __init__(
        self,
        journal: Journal,
        place: Place,
        shells: ShellManager,
        memory_index: MemoryIndex,
        skills: SkillIndex,
    ) -> None:
        self._memory_index = memory_index
        self._skills = skills
        self._journal = journal
        self._place = place
        self._shells = shells
        # From the watcher: directories written while a command ran, and read files that may have changed.
        self._written: set[Path] = set()
        self._suspects: set[str] = set()
        self._stamps: dict[str, tuple[int, int, str]] = {}
        self._warned: set[str] = set()
        self._checked_turn: str | None = None

    def on_file_changes(self, changes: Sequence[Change]) -> bool:
        """Takes the watcher's word, and says whether an instruction file may be among the changes."""
        state, affected = self._journal.state, False
        names = {
            os.path.basename(name) for name in (*state.instruction_state.settings.files, "CLAUDE.local.md")
        }
        for change in changes:
            if self._shells.ran_at(change.time):
                self._written.add(change.path.parent)
            if (path := str(change.path)) in state.seen:
                self._suspects.add(path)
            affected = affected or change.path.name in names or path in state.instruction_state.sources
        return affected

    async def pending_updates(self, turn_id: str, room: int | None) -> ContextUpdates:
        """What the model should hear before its next request, in about `room` tokens."""
        state = self._journal.state
        # The watcher does not see ignored files, nor anything while the session is idle.
        first = self._checked_turn != turn_id
        updates = ContextUpdates(turn_id, set(self._written), set(state.seen if first else self._suspects))
        touches = [
            list(map(Path, state.instruction_state.touched | state.instruction_state.to_resend)),
            list(updates.written),
        ]

        def gather() -> list[Record]:
            edits = self.instruction_changes() if first else []
            nested = instruction_records.nested(
                self._place, state.instruction_state, touches, room, self._warned
            )
            return [*edits, *self._changed_files(updates.suspects), *nested]

        if any(touches) or updates.suspects or first:
            updates.records = await asyncio.to_thread(gather)
        # Instructions come first, and the index makes do with what they leave.
        updates.records += await self._memory_index.pending_records(
            None if room is None else room - updates.tokens
        )
        updates.records += await self._skills.pending_records(None if room is None else room - updates.tokens)
        return updates

    def mark_sent(self, updates: ContextUpdates) -> None:
        self._written -= updates.written
        self._suspects -= updates.suspects
        self._checked_turn = updates.turn_id
        for record in updates.records:
            if isinstance(record.event, ev.Instructions):
                self._warned.update(record.event.warnings)
            elif isinstance(record.event, ev.Warned):
                self._warned.add(record.event.message)

    def instruction_changes(self) -> list[Record]:
        """A warning for each file that differs from what the session was sent. Blocks."""
        state = self._journal.state
        known, sources = state.instruction_state, dict(state.instruction_state.sources)
        changed = {path: "changed" for path, text in sources.items() if load.read_source(Path(path)) != text}
        changed |= dict.fromkeys(
            load.initial_block(self._place, known.settings).sources.keys() - sources, "is new"
        )
        return [
            Record(
                ev.Warned(
                    f"{path} {how if os.path.lexists(path) else 'is gone'}. That applies from the next "
                    "session, or now with /instructions reload (`harness sessions reload`).",
                    kind="instructions_changed",
                ),
                md.Warned(changed=(path,)),
            )
            for path, how in sorted(changed.items())
            if path not in known.changed
        ]

    def _changed_files(self, suspects: set[str]) -> list[Record]:
        state = self._journal.state
        changed = sorted(path for path in suspects - state.outdated if self._differs(path, state.seen[path]))
        if not changed:
            return []
        listed = file_list(changed, self._place.folder)
        notice = f"These files changed on disk after you read them, so read them again: {listed}"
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
