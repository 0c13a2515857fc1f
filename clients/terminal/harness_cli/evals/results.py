"""The result of one attempt at an eval task, and the totals of many."""

from collections.abc import Sequence
from typing import Literal

from msgspec import Struct

from harness_protocol.values import Failure, Usage


class TaskResult(Struct, frozen=True, kw_only=True):
    """The result of one attempt. An `error` outcome counts neither way, and `seconds` excludes the check."""

    task: str
    attempt: int
    outcome: Literal["solved", "unsolved", "error"]
    session_id: str
    model: str
    stop_reason: str
    steps: int
    usage: Usage
    cost: float | None
    seconds: float
    check_output: str = ""
    error: Failure | None = None


class Totals(Struct, frozen=True):
    """Sums over eval attempts. Those that ended in an error count only in `errors`."""

    solved: int
    attempts: int
    errors: int
    steps: int
    tokens: int
    cost: float | None
    seconds: float


def totals(results: Sequence[TaskResult]) -> Totals:
    judged = [result for result in results if result.outcome != "error"]
    costs = [result.cost for result in judged if result.cost is not None]
    return Totals(
        solved=sum(result.outcome == "solved" for result in judged),
        attempts=len(judged),
        errors=len(results) - len(judged),
        steps=sum(result.steps for result in judged),
        tokens=sum(result.usage.input_tokens + result.usage.output_tokens for result in judged),
        cost=sum(costs) if len(costs) == len(judged) else None,
        seconds=round(sum(result.seconds for result in judged), 2),
    )
