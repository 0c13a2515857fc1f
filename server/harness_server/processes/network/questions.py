"""How the proxy asks a person whether a command may reach a host."""

from collections.abc import Awaitable, Callable

from msgspec import Struct


class HostQuestion(Struct, frozen=True):
    # The id of the tool call or check that started the command.
    call_id: str
    command: str
    cwd: str
    # What is asked about, as a person reads it: "example.com", or "PyPI (pypi.org, files.pythonhosted.org)".
    hosts: str
    reason: str
    # The allow rules that a lasting answer adds.
    grants: tuple[str, ...]


class HostAnswer(Struct, frozen=True):
    allowed: bool
    # For the model, if not allowed: who refused or that nobody answered, and any reason that they gave.
    explanation: str = ""
    # It allows only the command that the question showed.
    once: bool = False


# Raises an approval and waits for its answer. Cancelling it withdraws the approval.
AskHost = Callable[[HostQuestion], Awaitable[HostAnswer]]
