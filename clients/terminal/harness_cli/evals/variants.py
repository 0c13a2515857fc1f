"""Loads variants: the named sets of settings that eval tasks run under."""

from pathlib import Path
from typing import Annotated, Literal

from msgspec import Meta, Struct, structs, to_builtins

from harness_cli.input.files import read_toml
from harness_protocol.limits import MAX_INSTRUCTIONS
from harness_protocol.values import Check, Effort, Limits, RuleText, distinct

# Without the sandbox a check cannot be hidden, so there is no full-access.
EvalMode = Literal["read-only", "ask", "sandbox-edit"]

DEFAULT_LIMITS = Limits(steps=30, minutes=10)


class Variant(Struct, frozen=True, omit_defaults=True, forbid_unknown_fields=True):
    """The settings for an eval run. Without `model` or `effort`, the user's settings apply."""

    name: str = ""
    model: str | None = None
    mode: EvalMode = "sandbox-edit"
    effort: Effort | None = None
    limits: Limits = Limits()
    tools: tuple[str, ...] | None = None
    checks: tuple[Check, ...] = ()
    deny: tuple[RuleText, ...] = ()
    ask: tuple[RuleText, ...] = ()
    instructions: Annotated[str, Meta(max_length=MAX_INSTRUCTIONS)] | None = None

    def __post_init__(self) -> None:
        distinct(self.checks)

    @property
    def effective_limits(self) -> Limits:
        return structs.replace(DEFAULT_LIMITS, **to_builtins(self.limits))


def load_variant(path: Path) -> Variant:
    variant = read_toml(path, Variant)
    return structs.replace(variant, name=variant.name or path.stem)
