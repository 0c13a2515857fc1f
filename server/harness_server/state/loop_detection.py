"""Notices a model that is going round in circles."""

import re
from pathlib import Path
from typing import Any

import msgspec
from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server.common.file_list import file_list
from harness_server.common.text import clip
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest
from harness_server.store.values import Change

NUDGE_AT_FAILURES = 3
# One return to an earlier version is just taking an edit back.
NUDGE_AT_RETURNS = 2
# After a nudge, this many more end in a pause.
REPEATS_AFTER_NUDGE = 2
# Times, ports and process ids differ from run to run.
_NUMBERS = re.compile(r"0x[0-9a-f]+|[0-9]+")


class Repetition(Struct):
    """A call that keeps failing, with its tool as the subject; or a file that keeps going back."""

    subject: str
    count: int = 0
    nudged_at: int | None = None
    # A digest of how the call last failed, and whether a command has succeeded since.
    error: str = ""
    tended: bool = False


class LoopDetector(Struct):
    # By a digest of the call.
    failing: dict[str, Repetition] = field(default_factory=dict)
    # By path, with the versions that edits have given it.
    returning: dict[str, Repetition] = field(default_factory=dict)
    versions: dict[str, set[str | None]] = field(default_factory=dict)

    def called(self, tool: str, arguments: dict[str, Any], result: ev.ToolResult, *, wrote: bool) -> None:
        failed = result.status in ("error", "denied")
        if not (failed or self.failing):
            return
        key = digest(msgspec.json.encode([tool, arguments], order="sorted"))
        repetition = self.failing.pop(key, Repetition(tool))
        if wrote:
            # With the files changed, another call may well go differently, as when a test is run again.
            self.failing.clear()
        if failed:
            error = digest(_NUMBERS.sub("", result.output).encode())
            if repetition.tended and error != repetition.error:
                # Progress that no checkpoint sees, such as a package that was installed.
                repetition = Repetition(tool)
            self.failing[key] = Repetition(tool, repetition.count + 1, repetition.nudged_at, error)
        elif tool == "shell":
            for other in self.failing.values():
                other.tended = True

    def edited(self, change: Change) -> None:
        path, before, after = change
        seen = self.versions.setdefault(path, set())
        seen.add(before)
        if after in seen:
            self.returning.setdefault(path, Repetition(path)).count += 1
        else:
            self.returning.pop(path, None)

    def nudged(self) -> None:
        for repetition in self._new_habits():
            repetition.nudged_at = repetition.count

    def respond(self, folder: Path) -> Record | None:
        every = (*self.failing.values(), *self.returning.values())
        stuck = [
            each for each in every if each.nudged_at and each.count >= each.nudged_at + REPEATS_AFTER_NUDGE
        ]
        if not (habits := stuck or self._new_habits()):
            return None
        repetition = habits[0]
        if repetition.subject in self.returning:
            name = file_list([repetition.subject], folder)[1:-1]
            seen = f"Edits keep taking {name} back to an earlier version."
            advice = "Neither version solves it. Read the file and the errors again, and try something new."
        else:
            tool = file_list([clip(repetition.subject, 80)], None)[1:-1]
            seen = f"The same {tool} call has failed {repetition.count} times."
            advice = "Do not repeat it. Read its error, then change the arguments or use another tool."
        notice = f"{seen} {advice} If you cannot go on, say what stops you."
        if stuck:
            pause = ev.TurnPaused("looping", f"{seen} Send a message to redirect the model.")
            return Record(pause, md.TurnPaused(notice=notice))
        nudge = ev.Nudge("looping", f"{seen} The model was asked to try another way.")
        return Record(nudge, md.Metadata(notice=notice))

    def _new_habits(self) -> list[Repetition]:
        return [
            repetition
            for habits, least in ((self.failing, NUDGE_AT_FAILURES), (self.returning, NUDGE_AT_RETURNS))
            for repetition in habits.values()
            if repetition.count >= least and not repetition.nudged_at
        ]
