"""Chooses what an undo, redo or rewind takes back, and builds its writes and record. Does blocking I/O."""

import os
from collections.abc import Collection, Mapping, Sequence
from pathlib import Path

from msgspec import Struct
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_protocol.errors import Conflict, InvalidParams, NotFound
from harness_protocol.params import Undo
from harness_protocol.values import Uncertain
from harness_server.common.file_list import readable_list
from harness_server.common.text import clean, clip
from harness_server.redaction import Redactor
from harness_server.sessions.changes import diffs, hunks, listing
from harness_server.sessions.changes.diffs import MAX_PATHS
from harness_server.sessions.changes.planning import Reversal
from harness_server.state.file_changes import FileChanges, Steps, TurnChanges, Undoing, by_turn, enclosing
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Restored, Step
from harness_server.workspace.checkpoints import Checkpoints, FileChange
from harness_server.workspace.checkpoints.restoring import Write
from harness_server.workspace.checkpoints.transaction import with_locked_parents
from harness_server.workspace.checkpoints.values import is_folder

_MAX_GIT_LINES = 20


class Restoration(Struct, frozen=True):
    """The writes of an undo, redo or rewind, and the record to commit once they are all made."""

    record: Record
    writes: list[Write]
    # The git folders, each of which is written whole or not at all.
    groups: list[str]
    # The paths that were chosen, whether or not they can be written.
    paths: list[str]


class Planner(Struct, frozen=True):
    file_changes: FileChanges
    checkpoints: Checkpoints
    root: Path
    redactor: Redactor
    # For the question about uncertain changes, and its answer: see `question.py`.
    version: str = ""
    unseen: frozenset[str] = frozenset()

    def undo(self, wanted: Undo) -> Restoration | None:
        """Returns None if there is nothing to undo."""
        turns = by_turn(self.file_changes.turns)
        if wanted.turn_id and not (turns := [each for each in turns if each[0].turn_id == wanted.turn_id]):
            raise NotFound(
                f"This session has no turn {wanted.turn_id}.", cli_advice="`harness trace` lists its turns."
            )
        path = wanted.path and self._resolve(wanted.path)
        if (wanted.hunk or wanted.file_version) and not path:
            raise InvalidParams("Give the `path` of the file that has this `hunk` or `file_version`.")
        entry = self._listed(wanted, wanted.file_version) if wanted.file_version else None
        path = entry.path if entry else path
        if path and wanted.hunk and (found := self._undo_hunk(wanted, path, wanted.hunk)):
            return found
        if entry:
            authors = [t for each in turns for t in each if not t.in_effect.keys().isdisjoint(entry.paths)]
            if not authors:
                return None
            record = Record(_event(ev.Undone, authors[-1], partial=True))
            return self.take_back(authors, record, wanted.uncertain, entry.paths)
        for entries in reversed(turns):
            # Naming a turn or a path also reaches what an earlier undo had to leave.
            chosen = [each for each in entries if wanted.turn_id or path or not each.undone]
            record = Record(_event(ev.Undone, entries[0], partial=bool(path)))
            found = self.take_back(chosen, record, wanted.uncertain, [path] if path else ())
            event = found.record.event
            assert isinstance(event, ev.Undone)
            if found.writes or event.restored or event.left:
                return found
        return None

    def take_back(
        self, turns: Sequence[TurnChanges], record: Record, uncertain: Uncertain, only: Collection[str] = ()
    ) -> Restoration:
        """Plans to take back what is in effect of `turns`, or of their changes at or below `only`."""
        owned: dict[str, list[tuple[int, Step]]] = {}
        for turn in turns:
            for path, steps in turn.in_effect.items():
                if not only or enclosing(path, only) or any(_is_lost_parent(path, steps, of) for of in only):
                    owned.setdefault(path, []).extend((turn.seq, step) for step in steps)
        if only and not any(enclosing(path, only) for path in owned):
            owned = {}
        plan = self._plan(
            {path: tuple(step for _, step in each) for path, each in owned.items()}, turns, uncertain
        )
        plan.prune(
            path for turn in turns if not turn.has_folders for path in turn.files if path in plan.writes
        )
        removed = {path for path, write in plan.writes.items() if not write.new}
        for turn in (each for each in turns if not each.undone):
            for path, reason in turn.not_saved.items():
                chosen = not only or enclosing(path, only) or any(enclosing(each, [path]) for each in only)
                if chosen and not enclosing(path, removed):
                    plan.left.setdefault(path, reason)
        remaining: dict[tuple[int, str], Steps] = {}
        for path, taken in plan.taken.items():
            for position, (seq, step) in enumerate(owned[path]):
                remaining[seq, path] = remaining.get((seq, path), ()) + (() if position in taken else (step,))
        undone = () if only else tuple(turn.seq for turn in turns if not turn.undone)
        steps_after = tuple((seq, path, steps) for (seq, path), steps in remaining.items())
        return self._finish(plan, record, Restored(str(self.root), steps=steps_after, turns=undone), owned)

    def redo(self) -> Restoration | None:
        """Takes back the last undo or rewind, passing over those that a redo has tried and still cannot."""
        first = None
        for undoing in reversed(self.file_changes.undone):
            found = self._redo(undoing)
            if found.writes or not undoing.tried or not _restoring(found.record)[0].left:
                return found
            first = first or found
        return first

    def _redo(self, undoing: Undoing) -> Restoration:
        turn = next(each for each in self.file_changes.turns if each.seq == undoing.turn)
        steps = {path: (Step(old, new),) for path, old, new in undoing.changes if old != new}
        plan = self._plan(steps, [turn], "restore")
        counts = bool(plan.writes) or not plan.left or undoing.rewound not in (None, "files")
        back = tuple(each for each in undoing.steps if counts and not enclosing(each[1], plan.left))
        restored = Restored(
            str(self.root), steps=back, turns=undoing.turns if counts else (), undo=undoing.seq
        )
        event = _event(ev.Redone, turn, rewind=undoing.seq if undoing.rewound and counts else None)
        return self._finish(plan, Record(event), restored, steps)

    def _listed(self, wanted: Undo, version: str) -> listing.Entry:
        changes, _ = diffs.listed(self.file_changes, self.checkpoints, self.root, wanted.turn_id)
        entries = listing.entries_of(changes, lambda _: self.checkpoints.open)
        return listing.find(entries, wanted.path or "", version, wanted.hunk)

    def _undo_hunk(self, wanted: Undo, path: str, header: str) -> Restoration | None:
        """Returns None if the hunk is all of a new or deleted file, so that the file is undone whole."""
        inputs = self.file_changes, self.checkpoints, wanted.turn_id
        if not (found := hunks.take_out(*inputs, path, header, self.redactor.redact)):
            return None
        plan = self._plan({path: (found.step,)}, [found.turn], wanted.uncertain)
        restored = Restored(str(self.root), steps=found.steps if path in plan.taken else ())
        return self._finish(plan, Record(_event(ev.Undone, found.turn, partial=True)), restored, [path])

    def _plan(
        self, steps: Mapping[str, Steps], turns: Sequence[TurnChanges], uncertain: Uncertain
    ) -> Reversal:
        since = min((turn.started for turn in turns), default=0)
        plan = Reversal(self.checkpoints, self.root, self.file_changes, uncertain == "leave", self.unseen)
        plan.plan(steps, since)
        if uncertain == "ask" and plan.uncertain:
            writes = [plan.writes[path] for path in plan.uncertain if path not in plan.git]
            shown = [FileChange(each.path, each.new, each.old) for each in writes]
            paths = _without_filled_folders(plan.uncertain)
            in_git = [line for path in paths for line in plan.git.get(path, ())][:_MAX_GIT_LINES]
            raise Conflict(
                f"Someone else may have made the changes to {readable_list(paths, self.root)}, so nothing "
                "was touched.",
                cli_advice='To take them back too, use `--yes`, or set `uncertain` to "restore".',
                kind="uncertain",
                version=self.version,
                paths=paths[:MAX_PATHS],
                diff="".join(f"To undo in git: {clip(clean(line), 200)}\n" for line in in_git)
                + diffs.render(self.checkpoints, self.root, shown, self.redactor),
            )
        return plan

    def _finish(
        self, plan: Reversal, record: Record, restored: Restored, paths: Collection[str]
    ) -> Restoration:
        event, meta = _restoring(record)
        changes = tuple((path, write.old, write.new) for path, write in sorted(plan.writes.items()))
        names = _without_filled_folders([path for path, _, _ in changes if not enclosing(path, plan.git)])
        event = replace(
            event,
            restored=tuple(names),
            left={clean(path): clean(plan.left[path]) for path in _without_filled_folders(sorted(plan.left))},
            removed=tuple(path for path in names if plan.writes[path].new is None),
            merged=tuple(path for path in names if path in plan.merged),
            git=tuple(clean(line) for lines in plan.git.values() for line in lines),
        )
        changes += tuple((move.path, move.before, move.after) for move in plan.moves)
        record = Record(event, replace(meta, restored=replace(restored, changes=changes)))
        writes = with_locked_parents([write for write in plan.writes.values() if write.old != write.new])
        return Restoration(record, writes, list(plan.git), list(paths))

    def _resolve(self, path: str) -> str:
        if "\0" in path:
            raise InvalidParams("`path` holds a NUL character, which no file's name does.")
        parent, name = os.path.split(os.path.normpath(self.root / path))
        real = os.path.join(os.path.realpath(parent), name)
        # Git's files are only undone together.
        return self.file_changes.git_folder(real) or real


def _event(kind: type[ev.Undone | ev.Redone], turn: TurnChanges, **more: object) -> ev.Undone | ev.Redone:
    return replace(kind(turn.turn_id, (), {}), turn=turn.number or None, title=turn.title, **more)


def _restoring(record: Record) -> tuple[ev.Undone | ev.Rewound | ev.Redone, md.FilesRestored]:
    assert isinstance(record.event, ev.Undone | ev.Rewound | ev.Redone)
    assert isinstance(record.meta, md.FilesRestored)
    return record.event, record.meta


def _is_lost_parent(path: str, steps: Steps, of: str) -> bool:
    return of.startswith(f"{path}/") and is_folder(steps[0].before) and steps[-1].after is None


def _without_filled_folders(paths: Sequence[str]) -> list[str]:
    """Leaves out each folder that holds another of the paths, which speaks for it."""
    parents = {os.path.dirname(path) for path in paths}
    return [path for path in paths if path not in parents]
