"""The `question` tool, which asks the user through the approval queue, so that any client can answer."""

from typing import Annotated, Any

import msgspec
from msgspec import Meta, Struct, field

from harness_protocol.values import Preview
from harness_server.permissions.access import Consent
from harness_server.tools.tool import Aliases, Context, Output, Pairs, Proposal, Tool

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


class _Option(Struct, frozen=True):
    label: str
    description: str = ""


class _Question(Struct, frozen=True):
    """One entry of `questions`, as Claude Code, Codex and opencode write it."""

    question: str
    options: tuple[_Option | str, ...] = ()
    multi_select: bool = field(default=False, name="multiSelect")
    multiple: bool = False


def _convert(given: dict[str, Any], _: str) -> Pairs:
    """Turns a list of questions into one text. Only a lone question keeps its options as choices."""
    try:
        questions = msgspec.convert(given.get("questions"), list[_Question])
    except msgspec.ValidationError:
        yield from given.items()
        return
    yield from (pair for pair in given.items() if pair[0] != "questions")
    lines = []
    for number, each in enumerate(questions, 1):
        options = [_Option(option) if isinstance(option, str) else option for option in each.options]
        several = " (You may name several.)" if each.multi_select or each.multiple else ""
        lines.append(f"{f'{number}. ' if len(questions) > 1 else ''}{each.question}{several}")
        if len(questions) > 1 or any(option.description for option in options):
            lines += [f"- {option.label}: {option.description}".removesuffix(": ") for option in options]
        if len(questions) == 1:
            yield "choices", [option.label for option in options]
    yield "text", "\n".join(lines)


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
    aliases=Aliases(
        ("AskUserQuestion", "request_user_input"),
        {"question": "text", "options": "choices"},
        ignored=("header", "metadata"),
        convert=_convert,
    ),
)
