"""The `plan` tool, with which the model keeps a to-do list and runs each step's check."""

import asyncio
import re
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness_protocol.values import PLAIN_GLOB, PlanStep, Preview
from harness_server import plans as planning
from harness_server.common.strict_bash import make_strict
from harness_server.common.text import clean
from harness_server.permissions.access import Access, Command, Consent, Internal
from harness_server.store.records import digest
from harness_server.store.values import Plan
from harness_server.tools.builtin import shell
from harness_server.tools.tool import Context, Output, Proposal, Tool, ToolError

CHECK_SECONDS = 600
Globs = Annotated[tuple[Annotated[str, Meta(min_length=1, max_length=300)], ...], Meta(max_length=30)]


class Step(Struct, frozen=True, forbid_unknown_fields=True):
    text: Annotated[str, Meta(min_length=1, max_length=500)]
    reads: Globs = ()
    writes: Globs = ()
    needs: Annotated[tuple[int, ...], Meta(max_length=30)] = ()
    check: Annotated[str, Meta(max_length=2000)] | None = None


class Arguments(Struct, frozen=True):
    steps: Annotated[tuple[Step, ...], Meta(max_length=30)] | None = None
    start: int | None = None
    done: int | None = None


def _with_steps(args: Arguments, ctx: Context) -> Plan:
    """Returns the plan with the call's new steps, before its `start` and `done` are applied."""
    # Some models fill in every argument, with an empty list or a zero for those they do not want.
    if args.steps is None or (not args.steps and (args.start or args.done)):
        return ctx.plan
    for number, step in enumerate(args.steps, 1):
        if any(not 1 <= needed < number for needed in step.needs):
            raise ToolError(f"Step {number} can need only steps before it, which are counted from 1.")
        if not all(re.match(PLAIN_GLOB, _line(glob)) for glob in (*step.reads, *step.writes)):
            raise ToolError(f"Step {number}: a glob cannot use {{a,b}} or !. List each one separately.")
    steps = [
        PlanStep(_line(s.text), "pending", _lines(s.reads), _lines(s.writes), s.needs, s.check)
        for s in args.steps
    ]
    accepted = bool(steps) and (ctx.planning or ctx.plan.accepted)
    return planning.revise(ctx.plan, steps, ctx.folder, accepted=accepted)


def _line(text: str) -> str:
    return " ".join(text.split())


def _lines(texts: tuple[str, ...]) -> tuple[str, ...]:
    return tuple(map(_line, texts))


def _require_ready(plan: Plan, number: int) -> PlanStep:
    if not plan.steps:
        raise ToolError("There is no plan yet. Give steps first.")
    if not 1 <= number <= len(plan.steps):
        raise ToolError(f"There is no step {number}. The plan has steps 1 to {len(plan.steps)}.")
    if needed := planning.blocking_steps(plan, number):
        raise ToolError(f"Step {number} waits for step {needed[0]}. Finish that, then give done={needed[0]}.")
    return plan.steps[number - 1]


def _with_progress(plan: Plan, args: Arguments) -> Plan:
    for number, update in ((args.done, planning.finish_step), (args.start, planning.start_step)):
        if number:
            _require_ready(plan, number)
            plan = update(plan, number)
    return plan


def _step_check(args: Arguments, ctx: Context) -> shell.Arguments | None:
    command = _require_ready(_with_steps(args, ctx), args.done).check if args.done else None
    return shell.Arguments(command, timeout=CHECK_SECONDS) if command else None


def _without_status(plan: Plan) -> list[PlanStep]:
    return [replace(step, status="pending") for step in plan.steps]


def _access(args: Arguments, ctx: Context) -> Access:
    plan = _with_steps(args, ctx)
    if ctx.planning or (ctx.plan.accepted and _without_status(plan) != _without_status(ctx.plan)):
        if args.done or (ctx.planning and not args.steps):
            raise ToolError("The user has to accept the plan first. Call plan with steps alone.")
        _with_progress(plan, args)
        return Consent(
            "the plan waits for you to accept it" if ctx.planning else "it changes the plan that you accepted"
        )
    _with_progress(plan, args)
    check = _step_check(args, ctx)
    return shell.TOOL.access(check, ctx) if check else Internal()


def _propose(args: Arguments, ctx: Context) -> Proposal:
    if isinstance(ctx.access, Command) and (check := _step_check(args, ctx)):
        return shell.TOOL.propose(check, ctx)
    text = planning.as_text(_with_progress(_with_steps(args, ctx), args), whole=True) or "Drop the plan."
    return Proposal(Preview("text", clean(text)), digest(repr(args).encode()), title="Accept a plan")


async def _run(args: Arguments, ctx: Context) -> Output:
    plan = _with_steps(args, ctx)
    if (check := _step_check(args, ctx)) and args.done:
        command = await asyncio.to_thread(make_strict, check.command)
        result = await shell.run(replace(check, command=command), ctx)
        if result.failed:
            note = f"Step {args.done} is not done, as its check failed. Fix the cause, then give done again."
            plan = planning.start_step(plan, args.done)
            return replace(result, text=shell.with_note(result.text, note), plan=plan)
    plan = _with_progress(plan, args)
    was_accepted = isinstance(ctx.access, Consent) and plan.steps
    accepted = "The user accepted it. Carry it out now.\n" if was_accepted else ""
    return Output(accepted + (planning.as_text(plan, whole=False) or "There is no plan."), plan=plan)


TOOL = Tool(
    "plan",
    "A to-do list, only for long tasks. steps replaces it; start and done take a step's number, from 1. "
    "A step may list globs that it reads and writes, steps it needs, and a check command that done runs.",
    Arguments,
    _access,
    _propose,
    _run,
    kind="think",
    verb="Plan",
    output="hidden",
    in_subagents=False,
)
