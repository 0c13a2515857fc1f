"""Tracks a session's plan: its stale steps, writes outside it, and the notices that these call for."""

from collections.abc import Sequence
from pathlib import Path

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_server import plans
from harness_server.common.file_list import file_list
from harness_server.permissions.globs import Glob
from harness_server.store import metadata as md
from harness_server.store.records import Record
from harness_server.store.values import Plan


class PlanState(Struct):
    plan: Plan = field(default_factory=Plan)
    # Whether the plan still applies, which it does until a turn ends with no step left to do.
    open: bool = False
    # Not yet reported: a change of the plan, to clients, and the numbers of newly stale steps, to the model.
    unannounced: bool = False
    gone_stale: list[int] = field(default_factory=list)
    # Files that commands wrote outside the write set, not yet reported.
    off_plan_writes: list[str] = field(default_factory=list)

    @property
    def write_set(self) -> tuple[Glob, ...] | None:
        return plans.write_set(self.plan) if self.open else None

    def apply(self, event: ev.Event, meta: md.Metadata, written: Sequence[str]) -> None:
        match event:
            case _ if isinstance(meta, md.ToolResult) and meta.plan is not None:
                # A step's check makes no step stale, or two checks could outdate each other for ever.
                self._note_off_plan_writes(written)
                self.plan, self.open, self.unannounced = meta.plan, bool(meta.plan.steps), True
            case ev.ToolResult() | ev.Checkpoint() if written:
                # A file tool, whose result has a diff, or a merge has asked before writing outside the plan.
                if not (getattr(event, "diff", None) or getattr(meta, "merge", False)):
                    self._note_off_plan_writes(written)
                self._mark_stale(written)
            case _ if isinstance(meta, md.WithConversation) and meta.conversation:
                # The plan has returned with the conversation.
                pass
            case ev.FilesChanged(paths=paths) | ev.Redone(restored=paths):
                self._mark_stale(paths)
            case ev.Undone() | ev.Rewound():
                self._mark_stale(event.restored, undone=True)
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
            problem = f"A command wrote outside the plan: {names}."
            notice = f"{problem} Put that back if it was a mistake, or else tell the user."
            records.append(Record(ev.Nudge("write_set", problem), md.Nudge(notice=notice)))
        return records

    def reminder(self, *, planning: bool, wrote: bool) -> Record | None:
        """Returns a nudge for a model that says it is done, but owes a plan or has unverified steps."""
        if planning:
            notice = "The user cannot accept a plan in prose. Call the plan tool with its steps."
            nudge = ev.Nudge("plan", "The model gave no plan to accept, and was asked for one.")
            return Record(nudge, md.Nudge(notice=notice))
        left = [n for n, step in enumerate(self.plan.steps, 1) if step.check and step.status != "verified"]
        if not (wrote and self.open and left):
            return None
        problem = f"The plan's {_numbered(left)} had no passing check."
        notice = f"{problem} Call plan with done={left[0]} to run one, or say why you stop here."
        return Record(ev.Nudge("plan", f"{problem} The model was reminded."), md.Nudge(notice=notice))

    def _note_off_plan_writes(self, written: Sequence[str]) -> None:
        if written and (allowed := self.write_set) is not None:
            outside = (path for path in written if not any(glob.covers(Path(path)) for glob in allowed))
            self.off_plan_writes.extend(outside)

    def _mark_stale(self, paths: Sequence[str], *, undone: bool = False) -> None:
        before, self.plan = self.plan, plans.mark_stale(self.plan, paths, undone=undone)
        pairs = enumerate(zip(before.steps, self.plan.steps, strict=True), 1)
        self.gone_stale += [number for number, (old, new) in pairs if old != new]
        self.unannounced |= bool(self.gone_stale)


def _numbered(numbers: Sequence[int]) -> str:
    return f"{'steps' if len(numbers) > 1 else 'step'} {', '.join(map(str, numbers))}"
