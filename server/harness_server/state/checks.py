"""What a turn has changed, and what its checks have said."""

from collections.abc import Sequence, Set
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.values import Verdict
from harness_server.common.file_list import readable_list
from harness_server.store import metadata as md

REPAIRS = 3
# How often one round runs a check whose pass is outdated.
MAX_RUNS = 4
MAX_RUNS_IF_WRITING = 2
# Stands for whatever a check may have changed in a tree that has no checkpoints.
UNSEEN = "*"


class CheckRun(Struct):
    """What is known of one check in the current round."""

    # None if it was not run.
    result: ev.CheckResult | None = None
    count: int = 0
    # The files that changed during its latest run.
    wrote: set[str] = field(default_factory=set)
    # Files that have changed since it started, so that its pass says nothing of them.
    outdated_by: set[str] = field(default_factory=set)
    # Why a pass may not be about this session's files or environment.
    doubt: str | None = None

    @property
    def due_again(self) -> bool:
        return bool(self.outdated_by) and self.count < (MAX_RUNS_IF_WRITING if self.wrote else MAX_RUNS)


class CheckState(Struct):
    """A turn's changes and checks. A round is the checks that run after one claim to be done."""

    # By command, whether it passed before the turn changed anything.
    before: dict[str, bool] = field(default_factory=dict)
    changed: set[str] = field(default_factory=set)
    # Those of them that the model's own calls and jobs changed, and those that checks created.
    authored: set[str] = field(default_factory=set)
    generated: set[str] = field(default_factory=set)
    # Something may have been written that no checkpoint saw.
    unsaved: bool = False
    # By the check's name.
    round: dict[str, CheckRun] = field(default_factory=dict)
    # The checkpoint of the tree as the round's latest check left it.
    snapshot: str | None = None
    # The failures that the model was last told of, and the files that each repair has changed.
    reported_failures: list[ev.CheckResult] = field(default_factory=list)
    repairs: list[set[str]] = field(default_factory=list)
    # How many of `repairs` came before a person last said to go on.
    repairs_before_resume: int = 0

    @property
    def wrote(self) -> bool:
        return bool(self.changed or self.unsaved)

    @property
    def failures(self) -> list[ev.CheckResult]:
        return [run.result for run in self.round.values() if run.result and not run.result.passed]

    @property
    def repairs_left(self) -> int:
        return REPAIRS - (len(self.repairs) - self.repairs_before_resume)

    def verdict(self, root: Path | None, *, finished: bool) -> tuple[Verdict | None, str | None]:
        """The turn's verdict, and why it is not `verified`."""
        if not self.wrote:
            return None, None
        if failures := self.failures or (() if finished else self.reported_failures):
            return "failed", f"the check {', '.join(each.name for each in failures)} did not pass"
        if not finished:
            return "unchecked", "the turn stopped before its checks were done"
        if not self.round:
            return "unchecked", "no check covers these changes"
        gaps = (_gap(name, run, root) for name, run in self.round.items())
        gap = next(filter(None, gaps), None)
        return "unchecked" if gap else "verified", gap

    def known(self) -> dict[str, bool]:
        """What the next turn can take as its `before`."""
        if not self.wrote:
            return self.before
        results = (run.result for run in self.round.values() if not run.outdated_by)
        return {result.command: result.passed for result in results if result}

    def apply(self, event: ev.Event, meta: md.Metadata, written: Sequence[str]) -> None:
        self.changed.update(written)
        self.unsaved |= isinstance(meta, md.Writing) and meta.unsaved
        if not isinstance(event, ev.CheckResult | ev.HookResult):
            self.authored.update(written)
            if self.repairs:
                self.repairs[-1].update(written)
        if (isinstance(meta, md.Interruption) and meta.recovered) or isinstance(event, ev.TurnResumed):
            # Nothing watched the files meanwhile.
            self.round = {
                name: run for name, run in self.round.items() if not (run.result and run.result.passed)
            }
        match event, meta:
            case ev.AssistantMessage(), _:
                self.round, self.snapshot = {}, None
            case ev.CheckStarted(), md.CheckStarted():
                self._outdate(set(meta.changed))
            case ev.CheckResult(), md.CheckResult():
                self._note_result(event, meta, {*written, *meta.changed})
            case ev.HookResult(), _ if written:
                # A hook runs once in a round, so the checks can afford to start over.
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
        """The model ran a command, which may be a check's."""
        if not self.wrote:
            self.before[command.strip()] = passed

    def _note_result(self, result: ev.CheckResult, meta: md.CheckResult, wrote: set[str]) -> None:
        earlier, saved = self.round.get(result.name, CheckRun()), meta.saved
        self.generated.update(path for path, before, _ in (saved.changes if saved else ()) if before is None)
        self.generated.update(wrote & {UNSEEN})
        # A formatter leaves a file alone the second time. One that changes on every run is a report or a log.
        reports = (wrote & earlier.wrote) - self.authored - (set(meta.changed) - {UNSEEN})
        self._outdate(wrote, reports)
        own = wrote - reports - (self.generated - self.authored) if result.passed else set()
        self.round[result.name] = CheckRun(result, earlier.count + 1, wrote, own, meta.doubt)
        self.snapshot = (saved and saved.snapshot) or self.snapshot
        self.reported_failures = [
            each for each in self.reported_failures if each.name != result.name or not result.passed
        ]

    def _outdate(self, paths: set[str], reports: Set[str] = frozenset()) -> None:
        for run in self.round.values():
            if run.result and run.result.passed:
                # Two checks that each write a report would otherwise outdate one another for ever.
                run.outdated_by |= paths - reports if run.wrote else paths


def _gap(name: str, run: CheckRun, root: Path | None) -> str | None:
    if not run.result:
        return f"the check {name} was not run"
    if run.outdated_by:
        files = readable_list(sorted(run.outdated_by - {UNSEEN}), root) or "files"
        return (
            f"{files} kept changing while the check {name} ran, or after. Add logs and reports to .gitignore"
        )
    return run.doubt and f"the check {name} passed, but {run.doubt}"
