"""Prints eval results, comparisons and replay outcomes."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager

import click

from harness.formatting import format_cost, plural
from harness_cli.evals.comparison import Comparison
from harness_cli.evals.replaying import ReplayResult
from harness_cli.evals.results import TaskResult, Totals, totals
from harness_cli.output.screen import echo, echo_err, one_line, print_table, short_id


@contextmanager
def progress(total: int) -> Iterator[Callable[[TaskResult], None]]:
    """Shows an eval run's progress: a bar of numbers on a terminal, or else a line for each result."""
    seen: list[TaskResult] = []
    live = sys.stderr.isatty()
    with click.progressbar(
        range(total),
        file=sys.stderr,
        hidden=not live,
        show_pos=True,
        width=24,
        item_show_func=lambda _: f"{totals(seen).solved} solved",
    ) as bar:

        def add(result: TaskResult) -> None:
            seen.append(result)
            bar.update(1)
            if not live:
                echo_err(f"[{len(seen)}/{total}] {one_line(result.task)}: {result.outcome}")

        yield add


def show_results(name: str, results: Sequence[TaskResult], planned: int) -> None:
    echo(name, bold=True)
    if results:
        rows = [_row(result) for result in results]
        print_table(("TASK", "RESULT", "STEPS", "TOKENS", "COST", "TIME", "SESSION"), rows)
    total = totals(results)
    echo(f"Solved {total.solved} of {total.attempts} · {_format_totals(total)}")
    if total.errors:
        echo(f"Not counted: {total.errors} that ended in an error.", fg="yellow")
    for message in dict.fromkeys(result.error.message for result in results if result.error):
        echo(f"  {message}", fg="yellow")
    if planned > len(results):
        echo(f"Not finished: {planned - len(results)} of {planned}.", fg="yellow")
    echo()


def show_comparison(first: str, second: str, comparison: Comparison) -> None:
    if not comparison.tasks:
        echo("No task was judged on both sides, so there is nothing to compare.")
        return
    echo(f"On the {plural(len(comparison.tasks), 'task')} that both finished", bold=True)
    for name, total in ((first, comparison.first), (second, comparison.second)):
        echo(f"  {name}: solved {total.solved} of {total.attempts} · {_format_totals(total)}")
    for name, tasks in ((first, comparison.lost), (second, comparison.gained)):
        if tasks:
            echo(f"  {name} did better on: {', '.join(tasks)}")
    chance = f"p = {comparison.p_value:.2g}"
    if comparison.verdict == "noise":
        echo(f"The difference is within noise ({chance}). More tasks or --repeat could tell them apart.")
    else:
        echo(f"{second} is {comparison.verdict} than {first} on these tasks ({chance}).")


def show_replay(name: str, replayed: ReplayResult) -> None:
    if not (found := replayed.difference):
        echo(f"{name}: the same, in {plural(replayed.steps, 'step')} and the final files", fg="green")
        return
    where = f"step {found.step} of {replayed.steps}" if found.step else "the final files"
    echo(f"{name}: the first difference is in {where}, {found.what}", fg="red")
    if found.diff:
        echo(found.diff)
    echo(f"The replay is the session {short_id(replayed.session_id)}.", dim=True)


def _row(result: TaskResult) -> list[str]:
    why = result.error.kind if result.error else result.stop_reason
    return [
        one_line(result.task),
        result.outcome + (f" ({why.replace('_', ' ')})" if why != "done" else ""),
        str(result.steps),
        f"{result.usage.input_tokens + result.usage.output_tokens:,}",
        "unknown" if result.cost is None else format_cost(result.cost),
        f"{result.seconds:.1f} s",
        short_id(result.session_id),
    ]


def _format_totals(total: Totals) -> str:
    steps = plural(total.steps, "step")
    return f"{steps} · {total.tokens:,} tokens · {format_cost(total.cost)} · {total.seconds:.1f} s"
