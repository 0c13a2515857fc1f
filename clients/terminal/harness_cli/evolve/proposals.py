"""Asks the model to propose one change to the project that would prevent a recurring failure."""

from collections.abc import Callable
from importlib.resources import files
from typing import Annotated, Literal, TypeVar

import msgspec
from msgspec import Meta, Struct

from harness import Check, Client, HarnessError
from harness_cli.evals.variants import Variant
from harness_cli.evolve.failures import RecurringFailure, describe
from harness_protocol.values import RuleText

T = TypeVar("T")

ATTEMPTS = 3
_CASES_SHOWN = 6
_INSTRUCTIONS_SHOWN = 6000


class Proposal(Struct, frozen=True):
    """A change that the model proposes. No kind adds an allow rule, sets a mode or removes anything."""

    kind: Literal["instruction", "skill", "check", "deny", "ask"]
    text: Annotated[str, Meta(max_length=3000)]
    why: Annotated[str, Meta(max_length=1000)] = ""
    name: Annotated[str, Meta(pattern=r"^([a-z][a-z0-9-]{0,39})?\Z")] = ""
    when: Annotated[str, Meta(max_length=200)] = ""

    def __post_init__(self) -> None:
        if not self.text.strip() or "\0" in self.text:
            raise ValueError("`text` is empty, or not text")
        if self.kind != "skill" and ("\n" in self.text.strip() or len(self.text) > 300):
            raise ValueError("`text` must be one line, of up to 300 characters")
        if self.kind in ("skill", "check") and not self.name:
            raise ValueError(f"A {self.kind} needs a `name`")
        if self.kind == "skill" and not self.when.strip():
            raise ValueError("A skill needs `when`")
        if self.kind in ("deny", "ask"):
            msgspec.convert(self.text, RuleText)

    def applied_to(self, base: Variant) -> Variant:
        match self.kind:
            case "instruction":
                return msgspec.structs.replace(base, instructions=self.text)
            case "skill":
                return msgspec.structs.replace(base, instructions=f"{self.when}:\n{self.text}")
            case "check":
                return msgspec.structs.replace(base, checks=(Check(self.name, self.text),))
        return msgspec.structs.replace(base, **{self.kind: (self.text,)})


async def propose(
    client: Client,
    failure: RecurringFailure,
    instructions: str,
    model: str | None,
    validate: Callable[[Proposal], T],
) -> tuple[Proposal, T]:
    """Asks the model for a proposal, and asks again with the reason whenever `validate` raises ValueError."""
    session = await client.create_session(None, model=model, bare=True, tools=[])
    await session.configure(title="evolve: a proposal")
    message = _build_prompt(failure, instructions)
    for _ in range(ATTEMPTS):
        result = await session.run(message)
        if result.stop_reason != "done":
            await session.cancel()
            why = result.error.message if result.error else result.message or result.stop_reason
            raise HarnessError(f"The model gave no proposal. {why}")
        try:
            text = result.text
            proposal = msgspec.json.decode(text[max(0, text.find("{")) : text.rfind("}") + 1], type=Proposal)
            return proposal, validate(proposal)
        except (msgspec.DecodeError, ValueError) as error:
            problem = str(error)
            message = f"That cannot be used: {problem}. Answer again, with one JSON object as described."
    raise HarnessError(
        f"The model gave no usable proposal in {ATTEMPTS} tries ({problem}). Try a stronger one with --model."
    )


def _build_prompt(failure: RecurringFailure, instructions: str) -> str:
    lines = [
        describe(case.entry)
        + (f"\n  then this worked: {describe(case.next_success)}" if case.next_success else "")
        for case in failure.first_per_session[:_CASES_SHOWN]
    ]
    template = files(__package__).joinpath("propose.txt").read_text("utf-8")
    cases = "\n".join(lines).replace("</", "<\\/")
    return template.format(cases=cases, instructions=instructions[-_INSTRUCTIONS_SHOWN:] or "None.")
