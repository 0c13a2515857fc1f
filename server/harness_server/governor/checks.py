"""What a turn has changed, and what its checks have said."""

import os
import shlex
from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.values import Check, Verdict
from harness_server.permissions import globs
from harness_server.store.records import Private

REPAIRS = 3
# With more changed files than this, a check is given none, which to most tools means all.
MAX_ARGUMENTS = 500


class Review(Struct):
    """One turn's. A round is the checks that run after one claim to be done."""

    # By command, whether it passed before the turn changed anything.
    before: dict[str, bool] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    # Those of them that the model's own calls and jobs changed.
    authored: set[str] = field(default_factory=set)
    # Something may have been written that no checkpoint saw.
    unsaved: bool = False
    # By name. None is a check that was not run.
    round: dict[str, ev.CheckResult | None] = field(default_factory=dict)
    # Checks that passed before the model's files changed again, and those that have had their second run.
    outdated: set[str] = field(default_factory=set)
    rerun: set[str] = field(default_factory=set)
    # The failures that the model was last told of, and the files that each repair has changed.
    told: list[ev.CheckResult] = field(default_factory=list)
    repairs: list[set[str]] = field(default_factory=list)
    # How many of `repairs` came before a person last said to go on.
    forgiven: int = 0

    @property
    def wrote(self) -> bool:
        return bool(self.changed or self.unsaved)

    @property
    def failures(self) -> list[ev.CheckResult]:
        return [result for result in self.round.values() if result and not result.passed]

    @property
    def repairs_left(self) -> int:
        return REPAIRS - (len(self.repairs) - self.forgiven)

    def verdict(self, *, finished: bool) -> Verdict | None:
        if not self.wrote:
            return None
        if self.failures or (self.told and not finished):
            return "failed"
        return "verified" if finished and self.round and all(self.round.values()) else "unchecked"

    def known(self) -> dict[str, bool]:
        """What the next turn can take as its `before`."""
        if not self.wrote:
            return self.before
        return {result.command: result.passed for result in self.round.values() if result}

    def apply(self, event: ev.Event, private: Private, written: Sequence[str]) -> None:
        self.changed.update(written)
        self.unsaved |= private.unsaved
        if not isinstance(event, ev.CheckResult | ev.HookResult):
            self.authored.update(written)
            if self.repairs:
                self.repairs[-1].update(written)
        match event:
            case ev.AssistantMessage():
                self.round, self.outdated, self.rerun = {}, set(), set()
            case ev.CheckResult():
                if event.name in self.round:
                    self.rerun.add(event.name)
                self.round[event.name] = event
                self.told = [each for each in self.told if each.name != event.name or not event.passed]
            case ev.FilesChanged() | ev.UserCommand():
                self.before = {}
            case ev.Warned() if private.skipped:
                self.round[private.skipped] = None
            case ev.Nudge(reason="checks") | ev.TurnPaused(stop_reason="repair_limit"):
                if isinstance(event, ev.TurnPaused):
                    self.forgiven = len(self.repairs)
                self.told = self.failures
                self.repairs.append(set())
        if not self.authored.isdisjoint(written):
            # A formatter's doing, or a job's.
            self.outdated.update(name for name, result in self.round.items() if result and result.passed)

    def saw(self, command: str, *, passed: bool) -> None:
        """The model ran a command, which may be a check's."""
        if not self.wrote:
            self.before[command.strip()] = passed


def next_due(checks: Sequence[Check], review: Review, root: Path) -> Check | None:
    again = set() if review.failures else review.outdated - review.rerun
    waiting = [*(c for c in checks if c.name not in review.round), *(c for c in checks if c.name in again)]
    return next((c for c in waiting if not c.paths or review.unsaved or _concerned(c, review, root)), None)


def with_files(check: Check, review: Review, root: Path) -> str:
    """The command, with the changed files as its "$@", where no name can act as bash. Blocks."""
    if "$@" not in check.command or review.unsaved:
        return check.command
    files = [
        f"./{path.relative_to(root)}" for path in _concerned(check, review, root) if os.path.isfile(path)
    ]
    return f"set -- {shlex.join(files if len(files) <= MAX_ARGUMENTS else ())}; {check.command}"


def _concerned(check: Check, review: Review, root: Path) -> list[Path]:
    patterns = [globs.parse(text, root, root, wide=True) for text in check.paths or ["."]]
    return [path for path in map(Path, sorted(review.changed)) if any(each.covers(path) for each in patterns)]
