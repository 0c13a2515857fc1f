"""Builds the messages that the model and the user get when checks fail."""

import re
from pathlib import Path

from harness_protocol import events as ev
from harness_server.common.file_list import file_list
from harness_server.common.regex import lazy_regex
from harness_server.common.text import clip
from harness_server.state.checks import REPAIRS, CheckState
from harness_server.store import metadata as md
from harness_server.store.records import Record

_ERROR_LINE = lazy_regex(
    r"error|fail|panic|exception|traceback|assert|expected|^E |^not ok|:\d+:", re.IGNORECASE
)
_TIMINGS = lazy_regex(r"[\d.]+ ?m?s\b")
# In characters, for all of a round's failures together.
_MAX_OUTPUT = 5000
_LAST_LINES = 8
_MAX_LINE = 300


def request_repair(state: CheckState, folder: Path) -> Record:
    """Asks the model to fix the failed checks, or pauses the turn if it has no repairs left."""
    names = ", ".join(result.name for result in state.failures)
    notice, quoted = _repair_notice(state, folder), _format_failures(state.failures)
    if state.repairs_left:
        attempt = REPAIRS - state.repairs_left + 1
        nudge = ev.Nudge("checks", f"Sent back for repair {attempt} of {REPAIRS}: {names}.")
        return Record(nudge, md.Nudge(notice=notice, quoted=quoted))
    message = (
        f"Still failing after {REPAIRS} repairs: {names}. Go on, and each change asks first; "
        "or undo, which rolls the turn back."
    )
    return Record(ev.TurnPaused("repair_limit", message), md.TurnPaused(notice=notice, quoted=quoted))


def excerpt(output: str, room: int) -> str:
    """Shortens a check's output to `room` characters, preferring its last lines and then error lines."""
    lines = [clip(line, _MAX_LINE) for line in output.strip().split("\n")]
    numbers = range(len(lines))
    backwards = numbers[::-1]
    errors = [n for n in numbers if _ERROR_LINE.search(lines[n])]
    around = [near for n in errors for near in (n - 1, n + 1, n + 2) if near in numbers]
    kept: set[int] = set()
    for n in dict.fromkeys([*backwards[:_LAST_LINES], *errors, *around, *backwards]):
        if (room := room - len(lines[n]) - 1) < 0:
            break
        kept.add(n)
    return "\n".join(("[…]\n" if n and n - 1 not in kept else "") + lines[n] for n in sorted(kept))


def _format_failures(failures: list[ev.CheckResult]) -> str:
    parts = []
    for result in failures:
        shown = excerpt(result.output, _MAX_OUTPUT // len(failures))
        more = "" if shown == result.output.strip() else f"\n[history(id={result.seq}) has the rest.]"
        parts.append(f"$ {clip(result.command, _MAX_LINE)}\n{shown}{more}")
    return "\n\n".join(parts)


def _repair_notice(state: CheckState, folder: Path) -> str:
    earlier = {result.name: _TIMINGS.sub("", result.output) for result in state.reported_failures}
    sentences = ["The work is not done yet."]
    for result in state.failures:
        same = earlier.get(result.name) == _TIMINGS.sub("", result.output)
        sentences.append(f"The check {result.name} failed{', just as it did last time' if same else ''}.")
        if result.failed_before:
            sentences.append("It was failing before this turn too. If that is not part of your task, say so.")
    for number, files in list(enumerate(state.repairs, 1))[-REPAIRS:]:
        changed = file_list(sorted(files), folder) if files else "nothing"
        sentences.append(f"Your repair {number} changed {changed}.")
    sentences.append(
        "From the error below, work out the cause first. Then change the files to fix that cause. "
        "Do not weaken a check or a test to make it pass."
    )
    return " ".join(sentences)
