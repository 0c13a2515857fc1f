import asyncio
from pathlib import Path
from typing import Any, get_args

import click
from msgspec import structs

from harness import Client, HarnessError
from harness_cli.common import (
    CANCELLED,
    DONE,
    ERROR,
    client_command,
    json_option,
    optional_session,
    resolve_session,
)
from harness_cli.evals import recording, replaying, report
from harness_cli.evals.cases import encode_case, load_case
from harness_cli.evals.comparison import compare
from harness_cli.evals.judging import verify_task
from harness_cli.evals.results import TaskResult, totals
from harness_cli.evals.runner import run_tasks
from harness_cli.evals.tasks import load_tasks
from harness_cli.evals.variants import EvalMode, Variant, load_variant
from harness_cli.input.files import read_text
from harness_cli.output.screen import echo, echo_err, print_error, print_json, short_id
from harness_protocol.values import Effort

_FILE = click.Path(exists=True, dir_okay=False, path_type=Path)
_MAX_NAMED = 10

folder_argument = click.argument(
    "tasks_folder",
    metavar="[FOLDER]",
    required=False,
    type=click.Path(exists=True, file_okay=False, path_type=Path),
)
task_option = click.option(
    "--task", "chosen", metavar="NAME", multiple=True, help="Only this task. It may have *, and be repeated."
)


class _RunByDefault(click.Group):
    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        named = args and args[0] in (*self.commands, *ctx.help_option_names)
        return super().parse_args(ctx, args if named or ctx.resilient_parsing else ["run", *args])


@click.group(cls=_RunByDefault)
def eval() -> None:
    """Score a model, or replay a session. With no command named, it is `run`."""


@eval.command()
@folder_argument
@task_option
@click.option("--model", "models", metavar="PROVIDER/MODEL", multiple=True, help="Give two to compare them.")
@click.option(
    "--variant", "files", type=_FILE, multiple=True, help="A settings file. Give two to compare them."
)
@click.option(
    "--mode", type=click.Choice(get_args(EvalMode)), help="The permission mode. The default is sandbox-edit."
)
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--tools", metavar="A,B", help="Give the model only these tools.")
@click.option("--instructions", type=_FILE, help="Give the model this file's text as instructions.")
@click.option(
    "--steps", type=click.IntRange(1), metavar="N", help="The step limit for a task. The default is 30."
)
@click.option(
    "--minutes",
    type=click.FloatRange(0, 10_000, min_open=True),
    metavar="N",
    help="The time limit for a task. The default is 10.",
)
@click.option("--repeat", type=click.IntRange(1, 100), metavar="N", default=1, help="Attempts at each task.")
@click.option("--parallel", type=click.IntRange(1, 32), metavar="N", default=1, help="Attempts at a time.")
@json_option
@client_command
async def run(
    client: Client,
    /,
    tasks_folder: Path | None,
    chosen: tuple[str, ...],
    repeat: int,
    parallel: int,
    as_json: bool,
    **settings: Any,
) -> int:
    """Run eval tasks in scratch copies. The default is the shipped tasks.

    Exit status: 0 whatever the score, 1 if an attempt ended in an error, 130 cancelled.
    """
    variants, tasks = _variants(**settings), load_tasks(tasks_folder, chosen)
    sides: list[list[TaskResult]] = [[] for _ in variants]
    planned, status = len(tasks) * repeat, DONE
    try:
        with report.progress(planned * len(variants)) as advance:
            for variant, results in zip(variants, sides, strict=True):

                def keep(result: TaskResult, results: list[TaskResult] = results) -> None:
                    results.append(result)
                    advance(result)

                await run_tasks(client, tasks, variant, repeats=repeat, parallel=parallel, on_result=keep)
    except asyncio.CancelledError:
        status = CANCELLED
    except HarnessError as error:
        if not any(sides):
            raise
        # Still report the finished results, which took time and money.
        print_error(error.message)
        status = ERROR
    for results in sides:
        results.sort(key=lambda result: (result.task, result.attempt))
    _report(variants, sides, planned, as_json)
    return status or (ERROR if any(totals(results).errors for results in sides) else DONE)


def _variants(
    models: tuple[str, ...],
    files: tuple[Path, ...],
    tools: str | None,
    instructions: Path | None,
    steps: int | None,
    minutes: float | None,
    **flags: Any,
) -> list[Variant]:
    """Builds the one or two variants to run from the command's flags, which override variant files."""
    if max(len(models), 1) * max(len(files), 1) > 2:
        raise click.UsageError("A run compares two at most: give --model twice, or --variant twice.")
    flags["tools"] = None if tools is None else tuple(tools.replace(",", " ").split())
    flags["instructions"] = instructions and read_text(instructions)
    given = {name: value for name, value in flags.items() if value is not None}
    limits = {name: value for name, value in (("steps", steps), ("minutes", minutes)) if value}
    variants = [
        structs.replace(
            base,
            name=model if len(models) > 1 else base.name,
            model=model or base.model,
            limits=structs.replace(base.limits, **limits),
            **given,
        )
        for base in [load_variant(file) for file in files] or [Variant()]
        for model in models or [""]
    ]
    if len(variants) == 2 and variants[0].name == variants[1].name:
        return [structs.replace(each, name=f"{each.name} ({n})") for n, each in enumerate(variants, 1)]
    return variants


def _report(variants: list[Variant], sides: list[list[TaskResult]], planned: int, as_json: bool) -> None:
    comparison = compare(*sides) if len(sides) == 2 else None
    runs = list(zip(variants, sides, strict=True))
    if as_json:
        listed = [{"variant": v, "planned": planned, "totals": totals(r), "results": r} for v, r in runs]
        print_json({"runs": listed, "comparison": comparison})
        return
    for variant, results in runs:
        names = dict.fromkeys(filter(None, (variant.name, results[0].model if results else variant.model)))
        report.show_results(" · ".join(names) or "Results", results, planned)
    if comparison:
        report.show_comparison(variants[0].name, variants[1].name, comparison)
    if failed := next((each for results in sides for each in results if each.outcome == "unsolved"), None):
        echo_err(f"To see what went wrong in a task: harness trace {short_id(failed.session_id)}", dim=True)


@eval.command()
@folder_argument
@task_option
@json_option
@client_command
async def verify(client: Client, tasks_folder: Path | None, chosen: tuple[str, ...], as_json: bool) -> int:
    """Test the tasks' checks. Each must fail at the start and pass with its solution."""
    faults = {}
    for task in load_tasks(tasks_folder, chosen):
        fault = faults[task.name] = await verify_task(client, task)
        if not as_json:
            echo(f"{task.name}: {fault or 'sound'}", fg="red" if fault else None)
    if as_json:
        print_json([{"task": name, "fault": fault} for name, fault in faults.items()])
    return ERROR if any(faults.values()) else DONE


@eval.command()
@optional_session
@click.option(
    "--output",
    "-o",
    type=click.Path(dir_okay=False, path_type=Path),
    help="The file to write. The default is ID.case.json.",
)
@client_command
async def record(client: Client, session_id: str | None, output: Path | None) -> None:
    """Record a session as a case. The case holds a copy of the project's text files."""
    session = await resolve_session(client, session_id)
    output = output or Path(f"{short_id(session.id)}.case.json")
    if output.exists():
        raise click.UsageError(f"{output} exists. Remove it, or name another file with --output.")
    case, left_out = await recording.record(client, session)
    output.write_bytes(encode_case(case))
    for path, reason in list(left_out.items())[:_MAX_NAMED]:
        echo_err(f"Left out {path}: {reason}.", dim=True)
    if (more := len(left_out) - _MAX_NAMED) > 0:
        echo_err(f"Left out {more} more.", dim=True)
    echo(f"Wrote {output}. Read it before you share it. To replay it: harness eval replay {output}")


@eval.command()
@click.argument("files", metavar="CASE...", nargs=-1, required=True, type=_FILE)
@json_option
@client_command
async def replay(client: Client, files: tuple[Path, ...], as_json: bool) -> int:
    """Replay cases without a model. If a step differs, it names the step and exits with 1."""
    outcomes = {}
    for name, case in {str(file): load_case(file) for file in files}.items():
        outcomes[name] = await replaying.replay(client, case)
        if not as_json:
            report.show_replay(name, outcomes[name])
    if as_json:
        print_json([{"case": name, **structs.asdict(outcome)} for name, outcome in outcomes.items()])
    return ERROR if any(outcome.difference for outcome in outcomes.values()) else DONE
