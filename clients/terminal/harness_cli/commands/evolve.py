from pathlib import Path

import click

from harness import Client, InvalidParams, Trace
from harness_cli.common import client_command
from harness_cli.evals import report
from harness_cli.evals.tasks import load_tasks
from harness_cli.evals.unattended import require_local
from harness_cli.evals.variants import Variant
from harness_cli.evolve import failures, project, trial
from harness_cli.evolve.failures import RecurringFailure, describe
from harness_cli.evolve.proposals import propose
from harness_cli.input import keyboard
from harness_cli.output.preview import show_diff
from harness_cli.output.screen import echo, echo_err, one_line, short_id

MAX_SESSIONS = 200
_LISTED = 5
_COLOURS = {"supported": "green", "rejected": "red", "untested": "yellow"}


@click.command()
@click.option("--list", "only_list", is_flag=True, help="Only list the failures that recur.")
@click.option(
    "--failure",
    "number",
    type=click.IntRange(1),
    default=1,
    metavar="N",
    help="Work on this failure, as --list numbers them.",
)
@click.option(
    "--tasks",
    "folder",
    type=click.Path(exists=True, file_okay=False, path_type=Path),
    help="The evals, instead of the project's .harness/evals or the shipped ones.",
)
@click.option("--model", metavar="PROVIDER/MODEL", help="The model for the proposal and the evals.")
@click.option("--repeat", type=click.IntRange(1, 100), metavar="N", default=1, help="Attempts at each task.")
@click.option("--parallel", type=click.IntRange(1, 32), metavar="N", default=1, help="Attempts at a time.")
@client_command
async def evolve(
    client: Client,
    only_list: bool,
    number: int,
    folder: Path | None,
    model: str | None,
    repeat: int,
    parallel: int,
) -> None:
    """Propose a fix for a recurring failure. The fix is tried on the evals first."""
    require_local(client)
    here = await project.find(client)
    traces = await _project_traces(client, here.root)
    found = failures.find_recurring(traces)
    _show_failures(found, len(traces), None if only_list else max(_LISTED, number))
    if only_list or not found:
        return
    if number > len(found):
        raise InvalidParams(f"There is no failure {number}. Choose from 1 to {len(found)}.")
    own = here.root / ".harness" / "evals"
    failure, tasks = found[number - 1], load_tasks(folder or (own if own.is_dir() else None))
    _show_evidence(failure)

    proposal, edits = await propose(client, failure, here.instructions, model, here.edits)
    echo(f"\nProposal: {one_line(proposal.why, 400) or proposal.kind}", bold=True)
    for edit in edits:
        show_diff(edit.diff(here.root), err=False)
    echo(f"Expected gain: up to {len(failure.cases)} fewer failures in {len(traces)} such sessions.")
    echo("It is refuted if the evals fail as often or solve less with it, or if the failure comes back.\n")

    base = Variant("without", model)
    changed = proposal.applied_to(Variant("with", model))
    result = await trial.run(client, tasks, (base, changed), failure.key, repeat, parallel)
    report.show_comparison(base.name, changed.name, result.comparison)
    for label, (before, after) in (
        ("This failure", result.this_failure),
        ("All failures", result.all_failures),
    ):
        echo(f"{label}: {before} without, {after} with.")
    outcome, why = result.outcome
    echo(f"{outcome.title()}: {why}.", fg=_COLOURS[outcome], bold=True)
    if outcome != "rejected":
        await _confirm_and_apply(client, here, edits)


async def _project_traces(client: Client, root: Path) -> list[Trace]:
    every = await client.sessions(top_level=True)
    ours = [info for info in every if info.title and info.folder and Path(info.folder).is_relative_to(root)]
    return [await (await client.session(info.session_id)).trace() for info in ours[:MAX_SESSIONS]]


def _show_failures(found: list[RecurringFailure], sessions: int, most: int | None) -> None:
    if not found:
        echo(f"No failure recurs in this project's sessions ({sessions} read).")
        return
    echo(f"Failures that recur in this project's last {sessions} sessions", bold=True)
    for number, each in enumerate(found[:most], 1):
        times = f"{len(each.cases)} times in {len(each.first_per_session)} sessions"
        echo(one_line(f"{number}. {times}: {describe(each.cases[0].entry)}", 200))


def _show_evidence(failure: RecurringFailure) -> None:
    echo("\nEvidence", bold=True)
    for case in failure.first_per_session[:_LISTED]:
        echo(f"  harness trace {short_id(case.session_id)} --turn {case.entry.turn}")
        echo(f"    {one_line(describe(case.entry), 200)}", dim=True)


async def _confirm_and_apply(client: Client, here: project.Project, edits: list[project.Edit]) -> None:
    """Asks whether to apply the proposal. No flag skips this, since untrusted tool output shaped it."""
    if not keyboard.is_interactive():
        echo_err("Nothing was changed. To accept it, add the lines above, or run this on a terminal.")
    elif not await keyboard.confirm("Make this change?"):
        echo_err("Nothing was changed.")
    elif await here.apply(client, edits):
        echo_err("Done. New sessions have it.")
    else:
        echo_err("Written. The project's settings are not trusted, so it counts only after `harness trust`.")
