"""Pure functions on a plan: updating step statuses, listing allowed writes, and formatting it."""

from collections.abc import Iterable, Sequence
from pathlib import Path

from msgspec.structs import replace

from harness_protocol.values import PlanStep, StepStatus
from harness_server.permissions import globs
from harness_server.store.values import Plan

FINISHED = ("done", "verified")


def revise(plan: Plan, steps: Sequence[PlanStep], folder: Path, *, accepted: bool) -> Plan:
    """Replaces a plan's steps. An unchanged step keeps its status, and any other becomes pending."""
    earlier = {replace(step, status="pending", needs=()): step.status for step in plan.steps}
    kept = (replace(step, status=earlier.pop(replace(step, needs=()), "pending")) for step in steps)
    return _activate_next(Plan(tuple(kept), accepted, str(folder)))


def start_step(plan: Plan, number: int) -> Plan:
    steps = (replace(step, status="pending") if step.status == "active" else step for step in plan.steps)
    return _with_status(replace(plan, steps=tuple(steps)), number, "active")


def finish_step(plan: Plan, number: int) -> Plan:
    """Marks a step finished and activates the next. Its check, if it has one, must already have passed."""
    return _activate_next(_with_status(plan, number, "verified" if plan.steps[number - 1].check else "done"))


def blocking_steps(plan: Plan, number: int) -> list[int]:
    step = plan.steps[number - 1]
    # A step that is under way may itself be what made an earlier one stale.
    ready = FINISHED if step.status == "pending" else (*FINISHED, "stale")
    return [needed for needed in step.needs if plan.steps[needed - 1].status not in ready]


def write_set(plan: Plan) -> tuple[globs.Glob, ...] | None:
    """Returns the globs that the plan's unblocked steps may write, or None if no step declares writes."""
    if not any(step.writes for step in plan.steps):
        return None
    unblocked = (step for number, step in enumerate(plan.steps, 1) if not blocking_steps(plan, number))
    return _globs(plan, (text for step in unblocked for text in step.writes))


def mark_stale(plan: Plan, paths: Sequence[str], *, undone: bool = False) -> Plan:
    """Marks finished steps stale if files that they read, or after an undo wrote, have changed."""
    for number, step in enumerate(plan.steps, 1):
        relied_on = (*step.reads, *step.writes) if undone else step.reads
        read = _globs(plan, relied_on if step.status in FINISHED else ())
        if any(glob.covers(Path(path)) for glob in read for path in paths):
            plan = _with_status(plan, number, "stale")
    return plan


def as_text(plan: Plan, *, whole: bool) -> str:
    """Formats a plan as plain text, for the model and for the user who is asked to accept it."""
    lines = []
    for number, step in enumerate(plan.steps, 1):
        lines.append(f"{number}. [{step.status}] {step.text}")
        lines += [f"   {name}: {', '.join(values)}" for name, values in _details(step) if whole]
    return "\n".join(lines)


def progress(plan: Plan) -> str:
    """Says how far a plan has come and what is next, which is all that the model needs after an update."""
    finished = sum(step.status in FINISHED for step in plan.steps)
    sentences = [f"{finished} of {len(plan.steps)} done."]
    if stale := [str(number) for number, step in enumerate(plan.steps, 1) if step.status == "stale"]:
        sentences.append(f"Stale, to finish again: {', '.join(stale)}.")
    sentences += (
        f"Now step {n}: {step.text}" for n, step in enumerate(plan.steps, 1) if step.status == "active"
    )
    return " ".join(sentences)


def as_markdown(plan: Plan) -> str:
    lines = ["# Plan", ""] if plan.steps else []
    for number, step in enumerate(plan.steps, 1):
        status = "" if step.status in ("pending", "done") else f" ({step.status})"
        marker = f"{number}. "
        lines.append(f"{marker}[{'x' if step.status in FINISHED else ' '}] {step.text}{status}")
        lines += [
            f"{' ' * len(marker)}- {name}: {', '.join(map(_code, values))}" for name, values in _details(step)
        ]
    return "".join(f"{line}\n" for line in lines)


def _details(step: PlanStep) -> list[tuple[str, Sequence[str]]]:
    details = {
        "reads": step.reads,
        "writes": step.writes,
        "needs": tuple(map(str, step.needs)),
        "check": (step.check.replace("\n", "\\n"),) if step.check else (),
    }
    return [(name, values) for name, values in details.items() if values]


def _code(text: str) -> str:
    return f"`` {text} ``" if "`" in text else f"`{text}`"


def _globs(plan: Plan, texts: Iterable[str]) -> tuple[globs.Glob, ...]:
    folder = Path(plan.folder)
    # Brackets may be part of a name, as in app/[id]/page.tsx.
    readings = (each for text in texts for each in dict.fromkeys((text, text.replace("[", "\\["))))
    return tuple(globs.parse(text, folder, folder, wide=False) for text in readings)


def _with_status(plan: Plan, number: int, status: StepStatus) -> Plan:
    steps = list(plan.steps)
    steps[number - 1] = replace(steps[number - 1], status=status)
    return replace(plan, steps=tuple(steps))


def _activate_next(plan: Plan) -> Plan:
    if all(step.status != "active" for step in plan.steps):
        for number, step in enumerate(plan.steps, 1):
            if step.status == "pending" and not blocking_steps(plan, number):
                return _with_status(plan, number, "active")
    return plan
