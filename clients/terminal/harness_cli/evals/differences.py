"""Finds where a replay differs from its recording."""

import difflib
from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

from msgspec import Struct

from harness.formatting import shorten
from harness_cli.evals.cases import Call, CheckRun, Step
from harness_cli.evals.normalise import normalise_output
from harness_protocol.calls import subject


class Difference(Struct, frozen=True):
    """One way that a replay differs. `step` counts the model's replies from 1; None is the final files."""

    step: int | None
    what: str
    diff: str = ""


def compare_steps(
    recorded: Sequence[Step], replayed: Sequence[Step], *, approvals: bool
) -> Iterator[Difference]:
    for number, (then, now) in enumerate(zip_longest(recorded, replayed), 1):
        if then is None or now is None:
            yield Difference(number, "the replay ended before it")
            return
        for old, new in zip(then.calls, now.calls, strict=True):
            if what := _compare_calls(old, new, approvals):
                about = subject(old.arguments).replace("{{project}}/", "")
                name = f"{old.tool} {shorten(about, 60)}".strip()
                yield Difference(number, f"{name}: {what}", _diff(_output(old), _output(new)))
        if diff := _diff(_format_checks(then.checks), _format_checks(now.checks)):
            yield Difference(number, "the checks after it differ", diff)


def compare_files(
    recorded: Mapping[str, str | None], replayed: Mapping[str, str | None]
) -> Iterator[Difference]:
    for path in sorted({*recorded, *replayed}):
        if path not in recorded or path not in replayed:
            yield Difference(None, f"only the {'recording' if path in recorded else 'replay'} changed {path}")
        elif recorded[path] != replayed[path]:
            yield Difference(None, f"{path} differs", _diff(recorded[path] or "", replayed[path] or ""))


def _compare_calls(then: Call, now: Call, approvals: bool) -> str | None:
    if approvals and bool(then.answer) != bool(now.answer):
        return "it asked for approval, and no longer does" if then.answer else "it now asks for approval"
    if then.status != now.status:
        return f"its status was {then.status}, and is now {now.status or 'missing'}"
    return "its output differs" if _output(then) != _output(now) else None


def _output(call: Call) -> str:
    return normalise_output(call.output, call.tool)


def _format_checks(checks: Sequence[CheckRun]) -> str:
    return "\n".join(
        f"{c.name} {'passed' if c.passed else 'failed'}\n{normalise_output(c.output)}" for c in checks
    )


def _diff(then: str, now: str) -> str:
    old, new = then.split("\n"), now.split("\n")
    return "\n".join(difflib.unified_diff(old, new, "recorded", "replayed", lineterm=""))
