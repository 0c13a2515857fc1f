"""Enforces a turn's limits on steps, tokens, cost and time."""

import shlex
from datetime import UTC, datetime

from msgspec import json, to_builtins
from msgspec.structs import replace

from harness_protocol.errors import HarnessError
from harness_protocol.values import Limits, PauseReason
from harness_server.state import transitions
from harness_server.state.turn import SUBAGENT, Spent, Turn
from harness_server.store.records import Record
from harness_server.store.values import Origin

DEFAULTS = Limits(steps=200)


def effective_limits(settings: Limits, session: Limits) -> Limits:
    return replace(DEFAULTS, **(to_builtins(settings) | to_builtins(session)))


def pause_if_over_limit(turn: Turn, limits: Limits, by_others: Spent) -> Record | None:
    spent = turn.spent + by_others
    minutes = (spent.seconds + (datetime.now(UTC) - turn.clock).total_seconds()) / 60
    caps: list[tuple[PauseReason, str, float, float | None]] = [
        ("step_limit", "steps", spent.steps, limits.steps),
        ("token_limit", "tokens", spent.tokens, limits.tokens),
        ("cost_limit", "cost", spent.cost, limits.cost),
        ("time_limit", "minutes", minutes, limits.minutes),
    ]
    for reason, name, used, cap in caps:
        if cap is not None and used >= cap:
            return transitions.pause(reason, f"The turn reached its limit (limits.{name} = {cap}).")
    if limits.cost is not None and turn.unpriced:
        why = f"limits.cost = {limits.cost} cannot be enforced: {turn.unpriced} has no known price."
        return transitions.pause("cost_limit", f"{why} {_how_to_price(turn.unpriced)}")
    return None


def check_role_limit(turn: Turn, origin: Origin | None) -> None:
    """Raises once a subagent has used its role's `maxTurns`, which ends it and lets its parent go on."""
    if origin and origin.max_steps and turn.spent_before.steps + turn.spent.steps >= origin.max_steps:
        raise HarnessError(
            f"It reached its role's limit (maxTurns: {origin.max_steps}), so its work may be unfinished.",
            kind="step_limit",
        )


def _how_to_price(model: str) -> str:
    if model == SUBAGENT:
        return "Set `prices` for its model, or use `limits.minutes` with an agent that reports no cost."
    provider, _, name = model.partition("/")
    key = shlex.quote(f"providers.{provider}.models.{json.encode(name).decode()}.prices")
    return (
        f"Set one, in dollars for a million tokens (0 for a free model), and resume: "
        f"`harness config set {key} '{{input = IN, output = OUT}}'`."
    )
