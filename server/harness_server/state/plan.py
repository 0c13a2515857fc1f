"""A session's plan as part of the fold, and what the daemon has to say about it."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server import plans as steps
from harness_server.common.file_list import file_list
from harness_server.permissions.globs import Glob
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Plan

_NO_PLAN = Plan()


class PlanState(Struct):
    plan: Plan = _NO_PLAN
    # Whether it still binds: until a turn ends with no step left to do.
    open: bool = False
    # Clients have yet to hear of a change, and the model of these steps' going stale.
    unannounced: bool = False
    gone_stale: list[int] = field(default_factory=list)
    # What commands wrote outside the write set, until that is reported.
    off_plan_writes: list[str] = field(default_factory=list)

    @property
    def write_set(self) -> tuple[Glob, ...] | None:
        return steps.write_set(self.plan) if self.open else None

    def apply(self, event: ev.Event, meta: md.Metadata, written: Sequence[str]) -> None:
        match event:
            case _ if isinstance(meta, md.ToolResult) and meta.plan is not None:
                # A step's check is a command of the model's. It outdates no step, lest two checks take turns.
                self._note_strays(written)
                self.plan, self.open, self.unannounced = meta.plan, bool(meta.plan.steps), True
            case ev.ToolResult() | ev.Checkpoint() if written:
                # A file tool has asked already.
                if not getattr(event, "diff", None):
                    self._note_strays(written)
                self._outdate(written)
            case ev.FilesChanged(paths=paths) | ev.Redone(restored=paths):
                self._outdate(paths)
            case ev.Undone():
                self._outdate(event.restored, undone=True)
            case ev.PlanUpdated():
                self.unannounced, self.gone_stale = False, []
            case ev.Nudge(reason="write_set"):
                self.off_plan_writes = []
            case ev.TurnEnded():
                self.open = any(step.status in ("pending", "active") for step in self.plan.steps)

    def pending_records(self) -> list[Record]:
        records = []
        if self.unannounced:
            notice = f"The files of plan {_numbered(self.gone_stale)} have changed. Check that work again."
            meta = md.Metadata(notice=notice if self.gone_stale and self.open else None)
            records.append(Record(ev.PlanUpdated(self.plan.steps, self.plan.accepted), meta))
        if self.off_plan_writes:
            names = file_list(self.off_plan_writes, Path(self.plan.folder))
            seen = f"A command wrote outside the plan: {names}."
            notice = f"{seen} Put that back if it was a mistake, or else tell the user."
            records.append(Record(ev.Nudge("write_set", seen), md.Metadata(notice=notice)))
        return records

    def reminder(self, *, planning: bool, wrote: bool) -> Record | None:
        """The nudge for a model that says it is done, but owes a plan or has steps unverified."""
        if planning:
            notice = "The user cannot accept a plan in prose. Call the plan tool with its steps."
            nudge = ev.Nudge("plan", "The model gave no plan to accept, and was asked for one.")
            return Record(nudge, md.Metadata(notice=notice))
        left = [n for n, step in enumerate(self.plan.steps, 1) if step.check and step.status != "verified"]
        if not (wrote and self.open and left):
            return None
        seen = f"The plan's {_numbered(left)} had no passing check."
        notice = f"{seen} Call plan with done={left[0]} to run one, or say why you stop here."
        return Record(ev.Nudge("plan", f"{seen} The model was reminded."), md.Metadata(notice=notice))

    def _note_strays(self, written: Sequence[str]) -> None:
        if written and (allowed := self.write_set) is not None:
            self.off_plan_writes += [
                path for path in written if not any(each.covers(Path(path)) for each in allowed)
            ]

    def _outdate(self, paths: Sequence[str], *, undone: bool = False) -> None:
        before, self.plan = self.plan, steps.mark_stale(self.plan, paths, undone=undone)
        pairs = enumerate(zip(before.steps, self.plan.steps, strict=True), 1)
        self.gone_stale += [number for number, (old, new) in pairs if old != new]
        self.unannounced |= bool(self.gone_stale)


def _numbered(numbers: Sequence[int]) -> str:
    return f"step{'s' * (len(numbers) > 1)} {', '.join(map(str, numbers))}"
