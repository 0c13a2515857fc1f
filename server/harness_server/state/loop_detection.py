"""Detects a model that keeps repeating a failing call, or keeps editing a file back and forth."""

from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.common.file_list import file_list
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest
from harness_server.store.values import Change

NUDGE_AT_FAILURES = 3
# Reverting a file to an earlier version once is normal, so only the second revert counts as a loop.
NUDGE_AT_REVERTS = 2
# After a nudge, this many more repeats pause the turn.
REPEATS_AFTER_NUDGE = 2
# Errors are compared without their numbers, since times, ports and process ids differ from run to run.
_NUMBERS = lazy_regex(r"0x[0-9a-f]+|[0-9]+")


class Repetition(Struct):
    """Counts one call's failures or one file's reverts. `subject` is the tool's name or the file's path."""

    subject: str
    count: int = 0
    nudged_at: int | None = None
    # A digest of how the call last failed, and whether a command has succeeded since.
    error: str = ""
    command_succeeded: bool = False


class LoopDetector(Struct):
    # Calls that keep failing, by a digest of the tool and arguments.
    failing: dict[str, Repetition] = field(default_factory=dict)
    # Files that keep being reverted, and each edited file's earlier versions, by path.
    reverted: dict[str, Repetition] = field(default_factory=dict)
    versions: dict[str, set[str | None]] = field(default_factory=dict)

    def note_call(self, tool: str, arguments: dict[str, Any], result: ev.ToolResult, *, wrote: bool) -> None:
        failed = result.status in ("error", "denied")
        if not (failed or self.failing):
            return
        key = digest(msgspec.json.encode([tool, arguments], order="sorted"))
        repetition = self.failing.pop(key, Repetition(tool))
        if wrote:
            # Once files have changed, retrying another call is reasonable, as when a test is run again.
            self.failing.clear()
        if failed:
            error = digest(_NUMBERS.sub("", result.output).encode())
            if repetition.command_succeeded and error != repetition.error:
                # A new error shows progress that no checkpoint sees, such as an installed package.
                repetition = Repetition(tool)
            self.failing[key] = Repetition(tool, repetition.count + 1, repetition.nudged_at, error)
        elif tool == "shell":
            for other in self.failing.values():
                other.command_succeeded = True

    def note_edit(self, change: Change) -> None:
        path, before, after = change
        earlier = self.versions.setdefault(path, set())
        earlier.add(before)
        if after in earlier:
            self.reverted.setdefault(path, Repetition(path)).count += 1
        else:
            self.reverted.pop(path, None)

    def note_nudge(self) -> None:
        for repetition in self._new_loops():
            repetition.nudged_at = repetition.count

    def respond(self, folder: Path) -> Record | None:
        """Returns a nudge for a model that is looping, a pause if it has ignored the nudge, or else None."""
        every = (*self.failing.values(), *self.reverted.values())
        stuck = [r for r in every if r.nudged_at and r.count >= r.nudged_at + REPEATS_AFTER_NUDGE]
        if not (loops := stuck or self._new_loops()):
            return None
        repetition = loops[0]
        if repetition.subject in self.reverted:
            name = file_list([repetition.subject], folder)[1:-1]
            problem = f"Edits keep taking {name} back to an earlier version."
            advice = "Neither version solves it. Read the file and the errors again, and try something new."
        else:
            tool = file_list([clip(repetition.subject, 80)], None)[1:-1]
            problem = f"The same {tool} call has failed {repetition.count} times."
            advice = "Do not repeat it. Read its error, then change the arguments or use another tool."
        notice = f"{problem} {advice} If you cannot go on, say what stops you."
        if stuck:
            pause = ev.TurnPaused("looping", f"{problem} Send a message to redirect the model.")
            return Record(pause, md.TurnPaused(notice=notice))
        nudge = ev.Nudge("looping", f"{problem} The model was asked to try another way.")
        return Record(nudge, md.Nudge(notice=notice))

    def _new_loops(self) -> list[Repetition]:
        failing = (each for each in self.failing.values() if each.count >= NUDGE_AT_FAILURES)
        reverted = (each for each in self.reverted.values() if each.count >= NUDGE_AT_REVERTS)
        return [each for each in (*failing, *reverted) if not each.nudged_at]
