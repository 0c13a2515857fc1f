"""Tracks which files each turn changed, for diff, undo and redo. A version is content in the checkpoints."""

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.store import metadata as md
from harness_server.store.values import Change, Saved


class TurnChanges(Struct):
    """The files that one turn changed, each with its version before and after."""

    turn_id: str
    files: dict[str, Change] = field(default_factory=dict)
    # Files that someone else changed between two of the turn's changes. Only the later one can be undone.
    shared: set[str] = field(default_factory=set)
    # Files that the turn moved in from where no checkpoint reaches, so undo must not delete them.
    kept: set[str] = field(default_factory=set)
    # The files that an undo restored. None if the turn is not undone.
    undone: tuple[str, ...] | None = None

    @property
    def changes(self) -> list[Change]:
        return [change for change in self.files.values() if change[1] != change[2]]

    def add(self, change: Change) -> None:
        path, before, after = change
        earlier = self.files.get(path)
        if earlier and earlier[2] != before:
            self.shared.add(path)
        self.files[path] = path, earlier[1] if earlier and earlier[2] == before else before, after


class FileChanges(Struct):
    turns: list[TurnChanges] = field(default_factory=list)
    # The redo stack: indexes into `turns`, in the order that they were undone.
    undone: list[int] = field(default_factory=list)
    # The file that the running edit is changing, and its version before.
    editing: tuple[str, str | None] | None = None

    @property
    def to_undo(self) -> TurnChanges | None:
        candidates = (turn for turn in reversed(self.turns) if turn.undone is None)
        return next((turn for turn in candidates if turn.changes or turn.kept), None)

    @property
    def to_redo(self) -> TurnChanges | None:
        return self.turns[self.undone[-1]] if self.undone else None

    def net(self, turn_id: str | None) -> list[Change]:
        """Returns each file's net change in one turn or, for None, in the session less what was undone."""
        net: dict[str, Change] = {}
        for turn in self.turns:
            undone = set(turn.undone or ())
            for path, before, after in turn.changes:
                if turn.turn_id == turn_id or (turn_id is None and path not in undone):
                    net[path] = path, net[path][1] if path in net else before, after
        return [change for _, change in sorted(net.items()) if change[1] != change[2]]

    def apply(self, event: ev.Event, meta: md.Metadata) -> None:
        saved = meta.saved if isinstance(meta, md.Writing) else None
        if saved and (saved.changes or saved.kept):
            self._add(event.turn_id or "", saved)
        match event:
            case ev.ToolStarted() if saved and saved.editing:
                self.editing = saved.editing
            case ev.ToolResult() | ev.CheckResult() | ev.HookResult():
                self.editing = None
            case ev.Undone() if turn := self.to_undo:
                turn.undone = event.restored
                self.undone.append(self.turns.index(turn))
            case ev.Redone():
                self.turns[self.undone.pop()].undone = None
            case ev.SessionForked() | ev.WorktreeChanged(action="discarded" | "renewed"):
                # A fork cannot undo its original's changes, and a discarded worktree's are gone.
                self.turns, self.undone = [], []

    def _add(self, turn_id: str, saved: Saved) -> None:
        if not self.turns or self.turns[-1].turn_id != turn_id or self.turns[-1].undone is not None:
            self.turns.append(TurnChanges(turn_id))
        turn = self.turns[-1]
        turn.kept.update(saved.kept)
        for path, before, after in saved.changes:
            turn.add((path, before, after))
