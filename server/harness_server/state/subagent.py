"""Collects what a subagent reports to its parent: its answer, its spending and its file changes."""

from collections.abc import Sequence

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.state.denials import Denials
from harness_server.state.turn import Spent, Turn
from harness_server.store import metadata as md
from harness_server.store.values import Saved


class SubagentReport(Struct):
    task: str | None = None
    # The subagent's latest reply that had text.
    answer: str = ""
    # The answers of its earlier turns, if a person's queued message started another.
    earlier: list[str] = field(default_factory=list)
    stop: ev.TurnPaused | ev.TurnEnded | None = None
    # The budget used by the turns that have ended.
    spent: Spent = field(default_factory=Spent)
    unsaved: bool = False
    denials: Denials = field(default_factory=Denials)
    # Each record of file changes with its time, since subagents can change one file in turn.
    changes: list[tuple[str, Saved]] = field(default_factory=list)

    def track_changes(self, event: ev.Event, meta: md.Metadata) -> None:
        """Collects file changes, which a job or an undo can make between turns too."""
        if isinstance(meta, md.Writing) and (saved := meta.saved):
            if saved.changes or saved.kept or saved.not_saved:
                self.changes.append((event.time, saved))
        elif isinstance(meta, md.FilesRestored) and meta.restored:
            self.changes.append((event.time, Saved(meta.restored.root, changes=meta.restored.changes)))

    def apply(self, event: ev.Event, meta: md.Metadata, turn: Turn) -> None:
        self.denials.apply(event)
        match event:
            case ev.AssistantMessage() if event.text.strip():
                self.answer = turn.last_reply
            case ev.TurnStarted() if self.answer:
                self.earlier, self.answer = [*self.earlier, self.answer], ""
            case ev.TurnPaused():
                self.stop = event
            case ev.TurnEnded():
                self.stop, self.spent = event, self.spent + turn.spent_before + turn.spent
                self.unsaved |= turn.check_state.unsaved


def changes_by_report(reports: Sequence[SubagentReport], root: str) -> list[Saved | None]:
    """Returns each report's changes. The first report to name a path gets all changes to it, in order."""
    owners: dict[str, int] = {}
    for index, report in enumerate(reports):
        for _, saved in report.changes:
            for path in (*(change[0] for change in saved.changes), *saved.kept, *saved.not_saved):
                owners.setdefault(path, index)
    timed = sorted((each for report in reports for each in report.changes), key=lambda each: each[0])
    records = [saved for _, saved in timed]

    def share(index: int) -> Saved | None:
        own = {path for path, owner in owners.items() if owner == index}
        if not own:
            return None
        return Saved(
            root,
            changes=tuple(change for each in records for change in each.changes if change[0] in own),
            kept=tuple(sorted(own & {path for each in records for path in each.kept})),
            uncertain=tuple(sorted(own & {path for each in records for path in each.uncertain})),
            ignored=tuple(sorted(own & {path for each in records for path in each.ignored})),
            git_folders=tuple(sorted({folder for each in records for folder in each.git_folders})),
            not_saved={path: why for each in records for path, why in each.not_saved.items() if path in own},
        )

    return [share(index) for index in range(len(reports))]
