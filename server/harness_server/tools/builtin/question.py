"""The `question` tool, which asks the user through the approval queue, so that any client can answer."""

from typing import Annotated

from msgspec import Meta, Struct

from harness_protocol.values import Preview
from harness_server.permissions.access import Consent
from harness_server.tools.tool import Context, Output, Proposal, Tool

_ACCESS = Consent("the model has a question")

Choice = Annotated[str, Meta(min_length=1, max_length=300)]


class Arguments(Struct, frozen=True):
    text: Annotated[str, Meta(min_length=1, max_length=4000)]
    choices: Annotated[tuple[Choice, ...], Meta(max_length=9)] = ()


def _propose(args: Arguments, _: Context) -> Proposal:
    choices = tuple(dict.fromkeys(" ".join(choice.split()) for choice in args.choices if choice.strip()))
    return Proposal(Preview("text", args.text), choices=choices, title="Answer a question")


async def _run(_: Arguments, ctx: Context) -> Output:
    return Output(f"The user answered: {ctx.answer}" if ctx.answer else "The user leaves it to you. Go on.")


TOOL = Tool(
    "question",
    "Ask the user, only for a decision that you cannot make or look up.",
    Arguments,
    lambda args, ctx: _ACCESS,
    _propose,
    _run,
    verb="Question:",
    output="hidden",
    uses_folder=False,
    explain=lambda *_: _ACCESS,
)
