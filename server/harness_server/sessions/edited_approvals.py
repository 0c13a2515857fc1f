"""Checks and stores the user's own version of a proposed edit, which comes with their answer."""

import asyncio
from collections.abc import Mapping

from harness_protocol.errors import Conflict, HarnessError, InvalidParams
from harness_server.agent.gate import STALE, Allowed, Refused
from harness_server.agent.tool_runner import ToolRunner
from harness_server.state.turn import OpenCall
from harness_server.tools.files import user_text
from harness_server.tools.tool import ToolError
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints

NOT_AN_EDIT = "`edited` goes with `allow`, and only to an edit that `session/versions` can show."
_UNSAVED = "The editor could not save a file of this edit. Save or revert it there. The approval still waits."


async def save(
    call: OpenCall, texts: Mapping[str, str], tool_runner: ToolRunner, checkpoints: Checkpoints
) -> dict[str, str] | None:
    """Returns the version of each file that differs from the proposal, or None if the approval is stale.

    The contents go to the checkpoints and not to the log, since they may hold secrets.
    """
    # Once the approval is settled, a refusal of the write would drop the user's version.
    if await tool_runner.save_buffers([call]):
        raise InvalidParams(_UNSAVED, kind="unsaved")
    decision = await tool_runner.evaluate_as_approved(call)
    if decision is STALE:
        return None
    if isinstance(decision, Refused):
        raise Conflict("The rules have changed, so this edit cannot run. Deny it.", kind="stale")
    assert isinstance(decision, Allowed)
    try:
        return await asyncio.to_thread(_save, decision, texts, checkpoints)
    except CheckpointError as error:
        raise HarnessError(f"{error}. The approval still waits.", kind="checkpoint") from error


def _save(allowed: Allowed, texts: Mapping[str, str], checkpoints: Checkpoints) -> dict[str, str]:
    try:
        files = allowed.tool.versions(allowed.arguments, allowed.context) if allowed.tool.versions else {}
    except ToolError as error:
        raise InvalidParams(f"{error} {NOT_AN_EDIT}", kind="not_text") from error
    if not files:
        raise InvalidParams(NOT_AN_EDIT)
    versions = {}
    for path, text in texts.items():
        if (proposed := files.get(path, (None, None))[1]) is None:
            raise InvalidParams(f"This edit does not write {path}. `edited` takes the paths in its preview.")
        try:
            data = user_text.encode(text, proposed, allowed.context.redactor)
        except ToolError as error:
            raise InvalidParams(f"Your version of {path} was not written: {error}") from error
        if data != proposed:
            versions[path] = checkpoints.save(data, 0)
    return versions
