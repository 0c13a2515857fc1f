"""Collects what a subagent reports to its parent: its answer, its spending and its file changes."""

from collections import Counter
from collections.abc import Sequence

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.state.file_changes import TurnChanges
from harness_server.state.turn import Spent, Turn
from harness_server.store import metadata as md
from harness_server.store.values import Change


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
    denials: int = 0
    # Each file change with its time, since subagents that share a folder can change one file in turn.
    changes: list[tuple[str, Change]] = field(default_factory=list)

    def apply(self, event: ev.Event, meta: md.Metadata, turn: Turn) -> None:
        if isinstance(meta, md.Writing) and meta.saved:
            self.changes += ((event.time, change) for change in meta.saved.changes)
        match event:
            case ev.AssistantMessage() if event.text.strip():
                self.answer = event.text
            case ev.TurnStarted() if self.answer:
                self.earlier, self.answer = [*self.earlier, self.answer], ""
            case ev.ToolResult(status="denied"):
                self.denials += 1
            case ev.TurnPaused():
                self.stop = event
            case ev.TurnEnded():
                self.stop, self.spent = event, self.spent + turn.spent_before + turn.spent
                self.unsaved |= turn.check_state.unsaved


def joint_changes(reports: Sequence[SubagentReport]) -> dict[str, Change]:
    """Returns the combined change to each file that more than one subagent changed, by path."""
    writers = Counter(path for each in reports for path in {change[0] for _, change in each.changes})
    together = TurnChanges("")
    changes = (timed for each in reports for timed in each.changes)
    for _, change in sorted(changes, key=lambda timed: timed[0]):
        if writers[change[0]] > 1:
            together.add(change)
    return together.files
