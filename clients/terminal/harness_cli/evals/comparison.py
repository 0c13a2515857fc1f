"""Compares two sets of results, task by task."""

from collections import defaultdict
from collections.abc import Sequence
from math import comb
from typing import Literal

from msgspec import Struct

from harness_cli.evals.results import TaskResult, Totals, totals

SIGNIFICANCE = 0.05


class Comparison(Struct, frozen=True):
    """Over the `tasks` that were judged on both sides. `verdict`, `gained` and `lost` speak of the second.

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
    every = {
        name: tuple(totals([r for r in side if r.task == name]) for side in (first, second)) for name in names
    }
    pairs = {name: (a, b) for name, (a, b) in every.items() if a.attempts and b.attempts}
    change = {name: b.solved * a.attempts - a.solved * b.attempts for name, (a, b) in pairs.items()}
    excess, p_value = _test(list(pairs.values()))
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


def _test(pairs: Sequence[tuple[Totals, Totals]]) -> tuple[float, float]:
    """An exact permutation test within each task. With one attempt a side, it is the sign test.

    Gives how many more the second side solved than its share, and the p-value of that.
    """
    chances, share = {0: 1.0}, 0.0
    for a, b in pairs:
        attempts, solved = a.attempts + b.attempts, a.solved + b.solved
        share += solved * b.attempts / attempts
        widened: dict[int, float] = defaultdict(float)
        for dealt in range(min(solved, b.attempts) + 1):
            ways = comb(solved, dealt) * comb(attempts - solved, b.attempts - dealt)
            odds = ways / comb(attempts, b.attempts)
            for total, chance in chances.items():
                widened[total + dealt] += chance * odds
        chances = widened
    excess = sum(b.solved for _, b in pairs) - share
    as_far = sum(chance for total, chance in chances.items() if abs(total - share) >= abs(excess) - 1e-9)
    return excess, min(1.0, as_far)
