"""Sends ACP's permission request, which is its one way to have the user choose."""

from contextlib import suppress

from acp import Client as Editor
from acp import RequestError
from acp import schema as acp
from pydantic import ValidationError


def yes_or_no(yes: str, no: str) -> list[acp.PermissionOption]:
    """Builds a pair of permission options with these labels and the ids "yes" and "no"."""
    return [
        acp.PermissionOption(option_id="yes", name=yes, kind="allow_once"),
        acp.PermissionOption(option_id="no", name=no, kind="reject_once"),
    ]


async def request_choice(
    editor: Editor, session_id: str, call: acp.ToolCallUpdate, options: list[acp.PermissionOption]
) -> str | None:
    """Sends a permission request, and returns the chosen option's id, or None if none offered was chosen."""
    with suppress(RequestError, ValidationError):
        answer = await editor.request_permission(session_id=session_id, tool_call=call, options=options)
        chosen = answer.outcome.option_id if isinstance(answer.outcome, acp.AllowedOutcome) else None
        return next((option.option_id for option in options if option.option_id == chosen), None)
    return None
