"""Runs the evals without and with a proposed change, and decides whether it helped."""

from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Literal

from harness import Client, HarnessError
from harness_cli.evals import report
from harness_cli.evals.comparison import Comparison, compare
from harness_cli.evals.results import TaskResult
from harness_cli.evals.runner import run_tasks
from harness_cli.evals.tasks import Task
from harness_cli.evals.variants import Variant
from harness_cli.evolve import failures


@dataclass(frozen=True)
class Trial:
    """The eval results for a proposed change. Each pair of failure counts is (without it, with it)."""

    comparison: Comparison
    this_failure: tuple[int, int]
    all_failures: tuple[int, int]

    @property
    def outcome(self) -> tuple[Literal["supported", "rejected", "untested"], str]:
        gained = self.comparison.second.solved - self.comparison.first.solved
        before, after = self.this_failure
        if gained < 0:
            return "rejected", "fewer tasks were solved with it"
        if gained > 0:
            return "supported", "more tasks were solved with it"
        if not before and not after:
            return "untested", "the failure does not occur in these tasks, and no fewer were solved"
        if after >= before:
            return "rejected", "the failure was no rarer with it"
        if self.all_failures[1] >= self.all_failures[0]:
            return "rejected", "other failures took this one's place"
        return "supported", "the failure was rarer with it, and no fewer tasks were solved"


async def run(
    client: Client, tasks: Sequence[Task], variants: Sequence[Variant], key: str, repeats: int, parallel: int
) -> Trial:
    sides = []
    with report.progress(len(tasks) * repeats * len(variants)) as advance:
        for variant in variants:
            results = await run_tasks(
                client, tasks, variant, repeats=repeats, parallel=parallel, on_result=advance
            )
            # With unequal numbers of attempts, the counts of failures could not be compared.
            if error := next((result.error for result in results if result.error), None):
                raise HarnessError(f"An eval ended in an error, so nothing can be concluded. {error.message}")
            sides.append(results)
    without, changed = [await _count_failures(client, results) for results in sides]
    return Trial(compare(*sides), (without[key], changed[key]), (without.total(), changed.total()))


async def _count_failures(client: Client, results: Sequence[TaskResult]) -> Counter[str]:
    traces = [await (await client.session(result.session_id)).trace() for result in results]
    return Counter({key: len(cases) for key, cases in failures.group_by_kind(traces).items()})
