"""Puts an approval to the editor, and the editor's answer to the daemon."""

import asyncio
from contextlib import suppress
from typing import cast

from acp import Client as Editor
from acp import RequestError
from acp import schema as acp
from pydantic import ValidationError

from harness import Client, Conflict, HarnessError
from harness import events as ev
from harness.words import revealed
from harness_acp import calls
from harness_acp.markdown import fenced, prose
from harness_acp.transcript import Transcript
from harness_protocol import methods
from harness_protocol.params import VersionsOf
from harness_protocol.values import Scope

# An editor that stops a turn dismisses the question first. Within this time that is what it will have been.
_DISMISSAL_SECONDS = 0.5


async def ask(editor: Editor, client: Client, transcript: Transcript, request: ev.ApprovalRequested) -> None:
    """Whoever answers first wins, so the caller cancels this when the approval is settled."""
    options = _options(request)
    try:
        call = await _call(client, transcript, request)
        chosen = await _choice(editor, transcript.session.id, call, options)
        with suppress(Conflict):
            if chosen == "deny":
                await client.deny(request.approval_id)
            elif chosen and chosen.isdecimal() and request.choices:
                await client.approve(request.approval_id, answer=request.choices[int(chosen)])
            elif chosen:
                await client.approve(request.approval_id, scope=cast(Scope, chosen))
    except HarnessError as error:
        chosen = None
        await transcript.note(f"Error: {error.message}")
    if not chosen:
        await asyncio.sleep(_DISMISSAL_SECONDS)
        name = request.approval_id[:8]
        await transcript.note(f"The call still waits: `harness approve {name}` or `harness deny {name}`.")


async def _choice(
    editor: Editor, session_id: str, call: acp.ToolCallUpdate, options: list[acp.PermissionOption]
) -> str | None:
    """Only an option that was offered is an answer. Anything else leaves the call waiting."""
    with suppress(RequestError, ValidationError):
        answer = await editor.request_permission(session_id=session_id, tool_call=call, options=options)
        chosen = answer.outcome.option_id if isinstance(answer.outcome, acp.AllowedOutcome) else None
        return next((option.option_id for option in options if option.option_id == chosen), None)
    return None


def _options(request: ev.ApprovalRequested) -> list[acp.PermissionOption]:
    if request.choices is not None:
        answers = {str(n): revealed(choice) for n, choice in enumerate(request.choices)} | {
            "once": "You decide"
        }
        return [
            *(
                acp.PermissionOption(option_id=key, name=name, kind="allow_once")
                for key, name in answers.items()
            ),
            acp.PermissionOption(option_id="deny", name="Do not answer", kind="reject_once"),
        ]
    lasting = [
        acp.PermissionOption(
            option_id=offer.scope,
            name=f"Always in this {offer.scope}: {revealed(offer.rule)}",
            kind="allow_always",
        )
        for offer in request.scopes
        if offer.rule
    ]
    return [
        acp.PermissionOption(option_id="once", name="Allow", kind="allow_once"),
        *lasting,
        acp.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
    ]


async def _call(client: Client, transcript: Transcript, request: ev.ApprovalRequested) -> acp.ToolCallUpdate:
    preview, open_call = request.preview, transcript.calls.get(request.call_id)
    shown = [calls.text(fenced(revealed(preview.text), "diff" if preview.kind == "diff" else ""))]
    content: list[calls.Content] = list(shown)
    # An editor's diff view would not show the invisible characters that the preview spells out.
    if preview.kind == "diff" and revealed(plain := preview.text.replace("\r\n", "\n")) == plain:
        # Too large for both versions, or changed since: the preview is what was asked.
        with suppress(HarnessError):
            wanted = VersionsOf(request.session_id, approval_id=request.approval_id)
            file = await client.call(methods.SESSION_VERSIONS, wanted)
            path, theirs = file.path, (await transcript.session.info()).folder
            if theirs and path.startswith(f"{theirs}/"):
                path = transcript.folder + path.removeprefix(theirs)
            content = [
                acp.FileEditToolCallContent(path=path, old_text=file.before, new_text=file.after or "")
            ]
            if open_call:
                open_call.previewed = content
    start = calls.start(
        open_call.event if open_call else ev.ToolCall(request.call_id, request.tool, {}), transcript.folder
    )
    return acp.ToolCallUpdate(
        **start.model_dump(exclude={"session_update"}, exclude_unset=True),
        content=[*content, calls.text(prose(_reason(request)))],
    )


def _reason(request: ev.ApprovalRequested) -> str:
    if request.sandboxed is None:
        return request.reason
    sandbox = "in the sandbox" if request.sandboxed else "with NO sandbox"
    return f"{request.reason}. It would run in {revealed(request.preview.cwd or '.')}, {sandbox}."
