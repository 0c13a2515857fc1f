"""Reads a file's whole text before and after a change, for an editor's own diff view."""

import asyncio

import msgspec

from harness_protocol.errors import Conflict, HarnessError, InvalidParams, NotFound
from harness_protocol.limits import KIB, MAX_PAYLOAD
from harness_protocol.results import Versions
from harness_server.agent.gate import Allowed
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import decode
from harness_server.redaction import Redactor
from harness_server.sessions import requests
from harness_server.sessions.changes import diffs
from harness_server.state.session import SessionState
from harness_server.tools.files.content import SNIFF_BYTES, is_binary
from harness_server.tools.tool import ToolError
from harness_server.workspace.checkpoints import CheckpointError, Checkpoints
from harness_server.workspace.checkpoints.values import is_folder

Sides = tuple[bytes | None, bytes | None]


async def proposed(
    state: SessionState, tool_runner: ToolRunner, approval_id: str, path: str | None
) -> tuple[str, Sides]:
    """Returns the path and both versions of an edit that waits for approval."""
    call = requests.waiting_on(state, approval_id)
    if not call or not call.approval:
        raise NotFound(
            f"The approval {approval_id} is not waiting in this session. It may have been answered."
        )
    preview = call.approval.preview
    if path and path not in (preview.path, *preview.paths):
        raise InvalidParams("With `approval_id`, `path` must be one of the `paths` in its preview.")
    if preview.kind != "diff" or not (path := path or preview.path):
        raise InvalidParams(
            "That approval is not for an edit of a file. Read its preview instead.", kind="not_text"
        )
    decision = await tool_runner.evaluate_as_approved(call)
    if not isinstance(decision, Allowed) or not decision.tool.versions:
        raise Conflict("The file or the rules have changed, so this edit cannot run. Deny it.", kind="stale")
    try:
        return path, (await asyncio.to_thread(decision.tool.versions, decision.arguments, decision.context))[
            path
        ]
    except ToolError as error:
        raise InvalidParams(f"{error} Read the approval's preview instead.", kind="not_text") from error


async def made(state: SessionState, checkpoints: Checkpoints, path: str, turn_id: str | None) -> Sides:
    """Returns both versions of a file that the turn, or the whole session, has changed."""
    file_changes = state.file_changes.copy()

    def read(version: str | None) -> bytes | None:
        if not version or is_folder(version):
            return None
        with checkpoints.open(version) as file:
            # One byte too many is enough for `as_text` to refuse it.
            return file.read(MAX_PAYLOAD + 1)

    def sides() -> Sides:
        if not (changes := diffs.shown(file_changes, checkpoints, turn_id, path)):
            raise NotFound(f"{path} is not among those changes.", cli_advice="`harness diff` shows them.")
        return read(changes[0].before), read(changes[0].after)

    try:
        return await asyncio.to_thread(sides)
    except CheckpointError as error:
        raise HarnessError(str(error), kind="checkpoint") from error


def as_text(path: str, sides: Sides, redactor: Redactor) -> Versions:
    if any(data and is_binary(data[:SNIFF_BYTES]) for data in sides):
        raise InvalidParams(f"{path} is not text, so its versions cannot be compared.", kind="not_text")
    # Checked before redacting too, which is slow on a large file.
    if sum(len(data or b"") for data in sides) <= MAX_PAYLOAD:
        before, after = (None if data is None else redactor.redact(decode(data)) for data in sides)
        if len(msgspec.json.encode(result := Versions(path, before, after))) <= MAX_PAYLOAD:
            return result
    raise InvalidParams(
        f"The two versions of {path} are over {MAX_PAYLOAD // KIB} KiB together. Read the diff instead.",
        kind="too_large",
    )
