"""Tracks which files each turn changed, for diff, undo and redo. A version is content in the checkpoints."""

from collections.abc import Collection, Iterable, Sequence
from datetime import datetime

from msgspec import Struct, field
from msgspec.structs import replace

from harness_protocol import events as ev
from harness_server.common.text import clip
from harness_server.store import metadata as md
from harness_server.store.values import Change, Restored, Saved, Step
from harness_server.workspace.checkpoints.values import is_folder, is_git_object
from harness_server.workspace.dependencies import worth_reporting

TITLE_LENGTH = 80
KEPT = "it was moved here from where checkpoints do not reach, so it may be the only copy"

Steps = tuple[Step, ...]


class TurnChanges(Struct):
    """What one turn changed. What it changes after an undo goes in another `TurnChanges`."""

    # The event that began this entry. Undo's metadata refers to it.
    seq: int
    turn_id: str
    number: int
    # When the turn began, as a file's time stamp would have it.
    started: float = 0
    title: str = ""
    # Whether its changes include folders. If not, undo removes those that it leaves empty.
    has_folders: bool = True
    # Each path's changes, in order. There are several if someone else wrote in between.
    files: dict[str, Steps] = field(default_factory=dict)
    # The steps that are still in effect, for the paths that an undo has touched.
    remaining: dict[str, Steps] = field(default_factory=dict)
    # What was written and cannot be undone: the reason, by path.
    not_saved: dict[str, str] = field(default_factory=dict)
    # Whether the whole turn was undone. The files that undo had to leave are still in effect.
    undone: bool = False

    @property
    def in_effect(self) -> dict[str, Steps]:
        return {path: steps for path, steps in (self.files | self.remaining).items() if steps}

    def add(self, saved: Saved) -> None:
        self.not_saved |= dict.fromkeys(saved.kept, KEPT) | worth_reporting(saved.not_saved)
        uncertain = set(saved.uncertain)
        for path, before, after in saved.changes:
            steps = (*self.files.get(path, ()), Step(before, after, path in uncertain))
            # The user's commit may rest on an object that the turn made and then deleted with the repository.
            is_needed = not after and is_git_object(path) and enclosing(path, saved.git_folders)
            if steps := steps if is_needed else joined(steps):
                self.files[path] = steps
            else:
                self.files.pop(path, None)


class Undoing(Struct):
    """An undo or rewind that redo can take back."""

    seq: int
    # The turn that its event names.
    turn: int
    # What it wrote, the steps that were in effect before it, and the turns that it marked as undone.
    changes: list[Change]
    steps: list[tuple[int, str, Steps]]
    turns: tuple[int, ...]
    # For a rewind that is not yet taken back: its scope.
    rewound: str | None = None
    # A redo has already named these changes as left.
    tried: bool = False


class FileChanges(Struct):
    # Every turn, also those that changed nothing.
    turns: list[TurnChanges] = field(default_factory=list)
    # The redo stack.
    undone: list[Undoing] = field(default_factory=list)
    # What undo or redo wrote to each path that no turn has changed since.
    restored: dict[str, str | None] = field(default_factory=dict)
    # The changed paths that git ignores, and the git folders that hold changed paths.
    ignored: set[str] = field(default_factory=set)
    git_folders: set[str] = field(default_factory=set)
    # The file that the running edit is changing, its version before, and the folders that it has to create.
    editing: tuple[str, str | None] | None = None
    missing: tuple[str, ...] = ()
    # The titles of the messages that are not yet delivered, by id.
    titles: dict[str, str] = field(default_factory=dict)

    def copy(self) -> "FileChanges":
        """Returns a copy for another thread to read while the fold goes on."""
        turns = [
            replace(t, files=dict(t.files), remaining=dict(t.remaining), not_saved=dict(t.not_saved))
            for t in self.turns
        ]
        undone = [replace(each) for each in self.undone]
        return FileChanges(turns, undone, dict(self.restored), set(self.ignored), set(self.git_folders))

    def git_folder(self, path: str) -> str | None:
        return enclosing(path, self.git_folders)

    def steps(self, turn_id: str | None) -> dict[str, Steps]:
        """Returns the steps in effect of one turn or, for None, the session. An undone turn has them all."""
        turns = [turn for turn in self.turns if turn_id in (None, turn.turn_id)]
        whole = turn_id is not None and all(turn.undone for turn in turns)
        found: dict[str, Steps] = {}
        for turn in turns:
            for path, steps in (turn.files if whole else turn.in_effect).items():
                found[path] = found.get(path, ()) + steps
        return found

    def net(self, turn_id: str | None) -> list[Change]:
        """Returns the net change of `steps` to each file, leaving out folders and git's own files."""
        net = []
        for path, steps in sorted(self.steps(turn_id).items()):
            last = steps[-1].after if turn_id else self.restored.get(path, steps[-1].after)
            before, after = (None if is_folder(each) else each for each in (steps[0].before, last))
            if before != after and not self.git_folder(path):
                net.append((path, before, after))
        return net

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        saved = meta.saved if isinstance(meta, md.Writing) else None
        restored = meta.restored if isinstance(meta, md.FilesRestored) else None
        if saved and (saved.changes or saved.kept or worth_reporting(saved.not_saved)):
            self._add(event, saved)
        match event:
            case ev.UserMessage():
                self.titles[event.message_id] = clip(" ".join(event.text[:1000].split()), TITLE_LENGTH)
            case ev.MessageWithdrawn():
                self.titles.pop(event.message_id, None)
            case ev.TurnStarted():
                started = datetime.fromisoformat(event.time).timestamp()
                number = self.turns[-1].number + 1 if self.turns else 1
                has_folders = isinstance(meta, md.TurnStarted) and meta.records_folders
                self.turns.append(
                    TurnChanges(event.seq, event.turn_id or "", number, started, "", has_folders)
                )
            case ev.MessageDelivered():
                title = self.titles.pop(event.message_id, "") or "An image"
                self.turns[-1].title = self.turns[-1].title or title
            case ev.ToolStarted() if saved and saved.editing:
                self.editing, self.missing = saved.editing, saved.missing
            case ev.ToolResult() | ev.CheckResult() | ev.HookResult():
                self.editing, self.missing = None, ()
            case ev.Undone() | ev.Rewound():
                self._undo(event, restored or self._released_undo(event))
            case ev.Redone():
                self._redo(event, restored or self._released_redo(event))
            case ev.SessionForked() | ev.WorktreeChanged(action="discarded" | "renewed"):
                # A fork cannot undo its original's changes, and a discarded worktree's are gone.
                self.turns = [TurnChanges(t.seq, t.turn_id, t.number, t.started, t.title) for t in self.turns]
                self.undone, self.restored = [], {}

    def _add(self, event: ev.Event, saved: Saved) -> None:
        if not self.turns:
            self.turns.append(TurnChanges(event.seq, "", 0))
        if (turn := self.turns[-1]).undone or turn.remaining:
            turn = TurnChanges(event.seq, turn.turn_id, turn.number, turn.started, turn.title)
            self.turns.append(turn)
        turn.add(saved)
        self.git_folders.update(saved.git_folders)
        for path, _, _ in saved.changes:
            self.restored.pop(path, None)
            self.ignored.discard(path)
        self.ignored.update(path for path in saved.ignored if not self.git_folder(path))

    def _undo(self, event: ev.Undone | ev.Rewound, restored: Restored) -> None:
        named = [turn for turn in self.turns if turn.turn_id == event.of_turn] or self.turns
        steps = self._set(restored, undone=True)
        scope = event.restore if isinstance(event, ev.Rewound) else None
        changes = list(restored.changes)
        self.undone.append(Undoing(event.seq, named[-1].seq, changes, steps, restored.turns, scope))

    def _redo(self, event: ev.Redone, restored: Restored) -> None:
        self._set(restored, undone=False)
        undoing = next(each for each in self.undone if each.seq == restored.undo)
        # What redo had to leave stays on the stack, to be tried again.
        undoing.changes = [change for change in undoing.changes if enclosing(change[0], event.left)]
        undoing.steps = [each for each in undoing.steps if enclosing(each[1], event.left)]
        undoing.turns = tuple(seq for seq in undoing.turns if seq not in restored.turns)
        undoing.rewound, undoing.tried = None if event.rewind else undoing.rewound, True
        if not undoing.changes:
            self.undone.remove(undoing)

    def _set(self, restored: Restored, *, undone: bool) -> list[tuple[int, str, Steps]]:
        """Applies an undo or redo to the turns, and returns the steps that were in effect before."""
        turns, earlier = {turn.seq: turn for turn in self.turns}, []
        for seq, path, steps in restored.steps:
            turn = turns[seq]
            earlier.append((seq, path, turn.remaining.get(path, turn.files.get(path, ()))))
            turn.remaining[path] = steps
        for seq in restored.turns:
            turns[seq].undone = undone
        self.restored.update((path, after) for path, _, after in restored.changes)
        return earlier

    def _released_undo(self, event: ev.FilesRestored) -> Restored:
        """Works out what an undo of the first release did: it took back each restored file's last step."""
        turns = [turn for turn in self.turns if not turn.undone and (turn.files or turn.not_saved)]
        if not (turns := [turn for turn in turns if turn.turn_id == event.of_turn] or turns):
            return Restored("")
        turn = turns[-1]
        files = {path: turn.files[path] for path in event.restored if path in turn.files}
        changes = tuple((path, steps[-1].after, steps[-1].before) for path, steps in files.items())
        return Restored("", changes, tuple((turn.seq, p, s[:-1]) for p, s in files.items()), (turn.seq,))

    def _released_redo(self, event: ev.Redone) -> Restored:
        """Works out what a redo of the first release did. It was never tried again."""
        undoing, paths = self.undone[-1], set(event.restored)
        changes = tuple((path, after, before) for path, before, after in undoing.changes if path in paths)
        undoing.changes = []
        steps = tuple(each for each in undoing.steps if each[1] in paths)
        return Restored("", changes, steps, undoing.turns, undoing.seq)


def joined(steps: Iterable[Step]) -> Steps:
    """Makes one step of those that follow on from each other, and drops any that changes nothing."""
    found: list[Step] = []
    for step in steps:
        if found and (found[-1].after, found[-1].uncertain) == (step.before, step.uncertain):
            found[-1] = Step(found[-1].before, step.after, step.uncertain)
        else:
            found.append(step)
        if found[-1].before == found[-1].after:
            found.pop()
    return tuple(found)


def enclosing(path: str, folders: Collection[str]) -> str | None:
    """Returns the outermost of `folders` that is `path` or holds it."""
    found = None
    while path and folders:
        found = path if path in folders else found
        path = path.rpartition("/")[0]
    return found


def by_turn(turns: Sequence[TurnChanges]) -> list[list[TurnChanges]]:
    """Groups the entries of each turn, oldest turn first."""
    groups: dict[str, list[TurnChanges]] = {}
    for turn in turns:
        groups.setdefault(turn.turn_id, []).append(turn)
    return list(groups.values())
