"""Asks the editor's user a question, in a form that the editor will show whole.

ACP leaves it to the editor what to show. CodeCompanion shows a call's title but not its text content, labels
each option by its kind and not by its name, and binds one key to each kind.
"""

from contextlib import suppress

from acp import Client as Editor
from acp import RequestError
from acp import schema as acp
from pydantic import ValidationError

# By `clientInfo.name`: editors known to show a call's content, and every option under its own name.
_SHOW_EVERYTHING = ("zed",)


def shows_everything(editor_name: str) -> bool:
    return editor_name in _SHOW_EVERYTHING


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
