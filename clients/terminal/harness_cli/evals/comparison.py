"""Compares the results of two eval runs, task by task."""

from collections import defaultdict
from collections.abc import Sequence
from math import comb
from typing import Literal

from msgspec import Struct

from harness_cli.evals.results import TaskResult, Totals, totals

SIGNIFICANCE = 0.05


class Comparison(Struct, frozen=True):
    """How a second eval run compares with a first, over the `tasks` that were judged in both.

    `p_value` is the chance of so large a difference, either way, if the two were equally good.
    """

    verdict: Literal["better", "worse", "noise"]
    p_value: float
    tasks: list[str]
    gained: list[str]
    lost: list[str]
    unpaired: list[str]
    first: Totals
    second: Totals


def compare(first: Sequence[TaskResult], second: Sequence[TaskResult]) -> Comparison:
    names = sorted({result.task for result in (*first, *second)})
    by_task = {
        name: tuple(totals([r for r in side if r.task == name]) for side in (first, second)) for name in names
    }
    pairs = {name: (a, b) for name, (a, b) in by_task.items() if a.attempts and b.attempts}
    change = {name: b.solved * a.attempts - a.solved * b.attempts for name, (a, b) in pairs.items()}
    excess, p_value = _permutation_test(list(pairs.values()))
    return Comparison(
        "noise" if p_value >= SIGNIFICANCE else "better" if excess > 0 else "worse",
        p_value,
        tasks=list(pairs),
        gained=[name for name in pairs if change[name] > 0],
        lost=[name for name in pairs if change[name] < 0],
        unpaired=[name for name in names if name not in pairs],
        first=totals([result for result in first if result.task in pairs]),
        second=totals([result for result in second if result.task in pairs]),
    )


def _permutation_test(pairs: Sequence[tuple[Totals, Totals]]) -> tuple[float, float]:
    """Runs an exact permutation test within each task. With one attempt a side, it is the sign test.

    Returns how many more attempts the second side solved than expected, and the p-value of that.
    """
    chances, expected = {0: 1.0}, 0.0
    for a, b in pairs:
        attempts, solved = a.attempts + b.attempts, a.solved + b.solved
        expected += solved * b.attempts / attempts
        convolved: dict[int, float] = defaultdict(float)
        for drawn in range(min(solved, b.attempts) + 1):
            ways = comb(solved, drawn) * comb(attempts - solved, b.attempts - drawn)
            odds = ways / comb(attempts, b.attempts)
            for total, chance in chances.items():
                convolved[total + drawn] += chance * odds
        chances = convolved
    excess = sum(b.solved for _, b in pairs) - expected
    as_far = sum(chance for total, chance in chances.items() if abs(total - expected) >= abs(excess) - 1e-9)
    return excess, min(1.0, as_far)
