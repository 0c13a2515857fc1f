"""Tracks a turn's changed files and check results, and works out its verdict."""

from collections.abc import Sequence, Set
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.values import CommandRun, Verdict
from harness_server.common.file_list import readable_list
from harness_server.store import metadata as md
from harness_server.store.values import Trial

REPAIRS = 3
MAX_TRIALS = 4
# How many times one round may run a check whose pass keeps being outdated by changes.
MAX_RUNS = 4
MAX_RUNS_IF_WRITING = 2
# A placeholder path for whatever a check may have changed in a tree that has no checkpoints.
UNSEEN = "*"
_OUTCOMES = {"passed": "which passed", "failed": "which failed", "unknown": "which hides its exit status"}


class CheckRun(Struct):
    """One check's latest result in the current round, and whether that result still counts."""

    # None if the check was skipped.
    result: ev.CheckResult | None = None
    count: int = 0
    # The files that changed during the check's latest run.
    wrote: set[str] = field(default_factory=set)
    # Files that have changed since the check started, and that its pass therefore does not cover.
    outdated_by: set[str] = field(default_factory=set)
    # Why a pass may not be about this session's files or environment.
    doubt: str | None = None

    @property
    def passed(self) -> bool:
        return bool(self.result and self.result.passed)

    @property
    def due_again(self) -> bool:
        return bool(self.outdated_by) and self.count < (MAX_RUNS_IF_WRITING if self.wrote else MAX_RUNS)


class CheckState(Struct):
    """A turn's changed files and check results. A round of checks runs whenever the model says it is done."""

    # Whether each command passed before the turn changed anything.
    before: dict[str, bool] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    # The files that the model's own calls and jobs changed, and the files that checks created.
    authored: set[str] = field(default_factory=set)
    generated: set[str] = field(default_factory=set)
    # Files may have been written that no checkpoint covers.
    unsaved: bool = False
    # The current round's checks, by name.
    round: dict[str, CheckRun] = field(default_factory=dict)
    # The checkpoint of the tree as the round's latest check left it.
    snapshot: str | None = None
    # The failures last reported to the model, and the files that each repair has changed.
    reported_failures: list[ev.CheckResult] = field(default_factory=list)
    repairs: list[set[str]] = field(default_factory=list)
    # How many of `repairs` came before the last pause at the repair limit.
    repairs_before_resume: int = 0
    # The commands with which the model has tried its work since the last change, oldest first.
    trials: list[Trial] = field(default_factory=list)

    @property
    def wrote(self) -> bool:
        return bool(self.changed or self.unsaved)

    @property
    def failures(self) -> list[ev.CheckResult]:
        return [run.result for run in self.round.values() if run.result and not run.result.passed]

    @property
    def repairs_left(self) -> int:
        return REPAIRS - (len(self.repairs) - self.repairs_before_resume)

    @property
    def ran(self) -> tuple[CommandRun, ...]:
        """The trials to report: the latest tests, above all any that failed, or else the last command."""
        tests = [each.run for each in self.trials if each.is_test]
        kept = sorted(tests, key=lambda run: run.outcome == "failed")[-MAX_TRIALS:]
        return tuple(run for run in tests if run in kept) or tuple(each.run for each in self.trials[-1:])

    @property
    def suggested_check(self) -> str | None:
        """The latest command that could be a check. One that runs tests is better than a linter."""
        commands = [each.as_check for each in self.trials if each.as_check and each.run.outcome != "failed"]
        return max(reversed(commands), key=lambda command: "test" in command, default=None)

    def verdict(self, root: Path | None, *, finished: bool) -> tuple[Verdict | None, str | None]:
        """Returns the turn's verdict and, unless it is `verified`, the reason."""
        if not self.wrote:
            return None, None
        if failures := self.failures or (() if finished else self.reported_failures):
            return "failed", f"the check {', '.join(each.name for each in failures)} did not pass"
        if not finished:
            return "unchecked", "the turn stopped before its checks were done"
        if not self.round and self.ran:
            ran = ", and ".join(f"`{run.command}`, {_OUTCOMES[run.outcome]}" for run in self.ran)
            return "unchecked", f"after its last change the model ran {ran}"
        if not self.round:
            return "unchecked", "no check covers these changes"
        reasons = (_why_unchecked(name, run, root) for name, run in self.round.items())
        reason = next(filter(None, reasons), None)
        return "unchecked" if reason else "verified", reason

    def outcomes(self) -> dict[str, bool]:
        """Returns whether each check passes on the files as they now are, by command, for the next turn."""
        if not self.wrote:
            return self.before
        results = (run.result for run in self.round.values() if not run.outdated_by)
        return {result.command: result.passed for result in results if result}

    def apply(self, event: ev.Event, meta: md.Metadata, written: Sequence[str]) -> None:
        self.changed.update(written)
        self._note_trial(meta.trial if isinstance(meta, md.ToolResult) else None, wrote=bool(written))
        self.unsaved |= isinstance(meta, md.Writing) and meta.unsaved
        if not isinstance(event, ev.CheckResult | ev.HookResult):
            self.authored.update(written)
            if self.repairs:
                self.repairs[-1].update(written)
        if (isinstance(meta, md.Interruption) and meta.recovered) or isinstance(event, ev.TurnResumed):
            # Files may have changed unseen during the pause or restart, so checks that passed run again.
            self.round = {name: run for name, run in self.round.items() if not run.passed}
        match event, meta:
            case ev.AssistantMessage(), _:
                self.round, self.snapshot = {}, None
            case ev.CheckStarted(), md.CheckStarted():
                self._outdate({*meta.changed, *written})
            case ev.CheckResult(), md.CheckResult():
                self._note_result(event, meta, {*written, *meta.changed})
            case ev.HookResult(), _ if written:
                # A hook runs only once in a round, so resetting the counts cannot cause an endless loop.
                self._outdate(set(written))
                for run in self.round.values():
                    run.count = 0
            case ev.FilesChanged() | ev.UserCommand(), _:
                self.before = {}
            case ev.Warned(), md.Warned() if meta.skipped:
                self.round[meta.skipped] = CheckRun()
            case ev.Nudge(reason="checks") | ev.TurnPaused(stop_reason="repair_limit"), _:
                if isinstance(event, ev.TurnPaused):
                    self.repairs_before_resume = len(self.repairs)
                self.reported_failures = self.failures
                self.repairs.append(set())
            case _:
                self._outdate(set(written))

    def note_command(self, command: str, *, passed: bool) -> None:
        """Records the outcome of a command that the model ran before any change, in case it is a check's."""
        if not self.wrote:
            self.before[command.strip()] = passed

    def _note_trial(self, trial: Trial | None, *, wrote: bool) -> None:
        # A test may leave a report behind. Any other command that writes may have done so after its test.
        if wrote and not (trial and trial.as_check):
            self.trials = []
        elif trial and (self.wrote or wrote):
            same = trial.as_check or trial.run.command
            others = (each for each in self.trials if same not in (each.as_check, each.run.command))
            self.trials = [*(() if wrote else others), trial][-5 * MAX_TRIALS :]

    def _note_result(self, result: ev.CheckResult, meta: md.CheckResult, wrote: set[str]) -> None:
        earlier, saved = self.round.get(result.name, CheckRun()), meta.saved
        created = {path for path, before, _ in (saved.changes if saved else ()) if before is None}
        self.generated.update(created & wrote)
        self.generated.update(wrote & {UNSEEN})
        # A file that changes on every run is a report or a log: a formatter leaves it alone the second time.
        reports = (wrote & earlier.wrote) - self.authored - (set(meta.changed) - {UNSEEN})
        self._outdate(wrote, reports)
        own = wrote - reports - (self.generated - self.authored) if result.passed else set()
        self.round[result.name] = CheckRun(result, earlier.count + 1, wrote, own, meta.doubt)
        self.snapshot = (saved and saved.snapshot) or self.snapshot
        if result.passed:
            self.reported_failures = [each for each in self.reported_failures if each.name != result.name]

    def _outdate(self, paths: set[str], reports: Set[str] = frozenset()) -> None:
        for run in self.round.values():
            if run.passed:
                # Two checks that each write a report would otherwise outdate one another for ever.
                run.outdated_by |= paths - reports if run.wrote else paths


def _why_unchecked(name: str, run: CheckRun, root: Path | None) -> str | None:
    if not run.result:
        return f"the check {name} was not run"
    if run.outdated_by:
        files = readable_list(sorted(run.outdated_by - {UNSEEN}), root) or "files"
        advice = "Add logs and reports to .gitignore"
        return f"{files} kept changing while the check {name} ran, or after. {advice}"
    return run.doubt and f"the check {name} passed, but {run.doubt}"
