"""Asks for the answer to an approval on the terminal, outside the chat."""

from collections.abc import Awaitable, Callable
from typing import get_args

from harness import Answer
from harness.formatting import offered_rule
from harness_cli.input import keyboard
from harness_cli.output.screen import echo_err
from harness_protocol.events import ApprovalRequested
from harness_protocol.values import Scope


def resolve_choice(request: ApprovalRequested, typed: str) -> str:
    """Turns a typed number into that choice of a question. Other text is returned as it is."""
    return {str(number): choice for number, choice in enumerate(request.choices or (), 1)}.get(typed, typed)


def terminal_approver() -> Callable[[ApprovalRequested], Awaitable[Answer]] | None:
    return _ask if keyboard.terminal() else None


class InputClosed(Exception):
    """The terminal's input ended while an approval was waiting for an answer."""

    def __init__(self, request: ApprovalRequested) -> None:
        self.request = request


async def _ask(request: ApprovalRequested) -> Answer:
    if request.choices is not None:
        if (line := await keyboard.ask("Your answer (Enter leaves it to the model):", fresh=True)) is None:
            raise InputClosed(request)
        return Answer(True, text=resolve_choice(request, line) or None)
    more = {
        scope[0]: (f"for the {scope}", Answer(True, scope=scope))
        for scope in get_args(Scope)
        if offered_rule(request, scope)
    }
    if "sandbox-edit" in request.modes:
        more["e"] = "carry it out in sandbox-edit", Answer(True, mode="sandbox-edit")
    answers = dict.fromkeys(("y", "yes"), Answer(True)) | {key: answer for key, (_, answer) in more.items()}
    listed = ", ".join(f"{key}: {label}" for key, (label, _) in more.items())
    question = f"Allow? [y/n] ({listed})" if more else "Allow? [y/n]"
    while (line := await keyboard.ask(question, fresh=True)) is not None:
        word, _, why = line.partition(" ")
        if line.lower() in answers:
            return answers[line.lower()]
        if word.lower().rstrip(",:") in ("n", "no"):
            return Answer(False, why.strip() or None)
        echo_err("Type y to allow, n to deny, or n and a reason for the model.", dim=True)
    raise InputClosed(request)
