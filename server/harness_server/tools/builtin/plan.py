"""The `plan` tool, with which the model keeps a to-do list and runs each step's check."""

import asyncio
import re
import shlex
from typing import Annotated

from msgspec import Meta, Struct
from msgspec.structs import replace

from harness_protocol.values import PLAIN_GLOB, PlanStep, Preview
from harness_server import plans as planning
from harness_server.common.strict_bash import make_strict
from harness_server.common.text import clean
from harness_server.permissions.access import Access, Command, Consent, Internal
from harness_server.permissions.shell.analysis import analyse
from harness_server.store.records import digest
from harness_server.store.values import Plan
from harness_server.tools.builtin import shell
from harness_server.tools.command_notes import with_note
from harness_server.tools.plan_aliases import ALIASES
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
    done: Annotated[tuple[int, ...], Meta(max_length=30)] = ()

    @property
    def finished(self) -> list[int]:
        """The steps to finish, each after those that it can need."""
        return sorted(set(self.done) - {0})


def _with_steps(args: Arguments, ctx: Context) -> Plan:
    """Returns the plan with the call's new steps, before its `start` and `done` are applied."""
    # Some models fill in every argument, with an empty list or a zero for those they do not want.
    if args.steps is None or (not args.steps and (args.start or args.finished)):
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
    for number in args.finished:
        _require_ready(plan, number)
        plan = planning.finish_step(plan, number)
    if args.start:
        _require_ready(plan, args.start)
        plan = planning.start_step(plan, args.start)
    return plan


def _checks(plan: Plan, args: Arguments) -> dict[int, str]:
    """Returns the checks that finishing the call's steps runs, by step."""
    return {number: check for number in args.finished if (check := plan.steps[number - 1].check)}


def _as_one_command(checks: dict[int, str], ctx: Context) -> shell.Arguments:
    """Joins checks into the one command that the gate decides on. Does blocking I/O."""
    if len(checks) == 1:
        return shell.Arguments(next(iter(checks.values())))
    joined = "\n".join(f"(\n{check}\n)" for check in checks.values())
    *each, whole = (analyse(text, ctx.folder, ctx.folder) for text in (*checks.values(), joined))
    # An open quote or here-document in one check could hide the next from the gate.
    same_parts = [part.text for script in each for part in script.parts] == [
        part.text for part in whole.parts
    ]
    if not same_parts or (any(script.uncertainty for script in each) and not whole.uncertainty):
        raise ToolError("These steps' checks cannot be run together. Give done one step at a time.")
    return shell.Arguments(joined)


def _script(checks: dict[int, str]) -> str:
    """Builds the script that runs each check in a subshell of its own, and stops at the first to fail."""
    if len(checks) == 1:
        return make_strict(*checks.values())
    # `||` would turn off `set -e` inside the subshell.
    return "\n".join(
        f"(eval {shlex.quote(make_strict(check))}); status=$?\n"
        f"if [ $status != 0 ]; then echo; echo 'The check of step {number} failed.'; exit $status; fi"
        for number, check in checks.items()
    )


def _without_status(plan: Plan) -> list[PlanStep]:
    return [replace(step, status="pending") for step in plan.steps]


def _access(args: Arguments, ctx: Context) -> Access:
    plan = _with_steps(args, ctx)
    if ctx.planning or (ctx.plan.accepted and _without_status(plan) != _without_status(ctx.plan)):
        if args.finished or (ctx.planning and not args.steps):
            raise ToolError("The user has to accept the plan first. Call plan with steps alone.")
        _with_progress(plan, args)
        return Consent(
            "the plan waits for you to accept it" if ctx.planning else "it changes the plan that you accepted"
        )
    _with_progress(plan, args)
    checks = _checks(plan, args)
    return shell.TOOL.access(_as_one_command(checks, ctx), ctx) if checks else Internal()


def _propose(args: Arguments, ctx: Context) -> Proposal:
    if isinstance(ctx.access, Command) and (checks := _checks(_with_steps(args, ctx), args)):
        return shell.TOOL.propose(_as_one_command(checks, ctx), ctx)
    text = planning.as_text(_with_progress(_with_steps(args, ctx), args), whole=True)
    preview, is_plan = Preview("text", clean(text or "Drop the plan.")), isinstance(ctx.access, Consent)
    return Proposal(
        preview, digest(repr(args).encode()), title="Accept a plan", is_plan=is_plan and bool(text)
    )


async def _run(args: Arguments, ctx: Context) -> Output:
    plan = _with_steps(args, ctx)
    if checks := _checks(plan, args):
        command = shell.Arguments(
            await asyncio.to_thread(_script, checks), timeout=CHECK_SECONDS * len(checks)
        )
        result = await shell.run(command, replace(ctx, status_is_verdict=True))
        if result.failed:
            first, *others = args.finished
            what = "None of these steps is done, as a" if others else f"Step {first} is not done, as its"
            note = f"{what} check failed. Fix the cause, then give done again."
            return replace(result, text=with_note(result.text, note), plan=planning.start_step(plan, first))
    plan = _with_progress(plan, args)
    if not plan.steps:
        return Output("There is no plan.", plan=plan)
    if not (args.steps or args.start or args.finished):
        return Output(planning.as_text(plan, whole=False), plan=plan)
    accepted = "The user accepted it. Carry it out now.\n" if isinstance(ctx.access, Consent) else ""
    return Output(accepted + planning.progress(plan), plan=plan)


TOOL = Tool(
    "plan",
    "A to-do list, only for long tasks. steps replaces it; start and done take step numbers, from 1. "
    "A step may list globs that it reads and writes, steps it needs, and a check command that done runs.",
    Arguments,
    _access,
    _propose,
    _run,
    kind="think",
    verb="Plan",
    output="hidden",
    in_subagents=False,
    aliases=ALIASES,
)
