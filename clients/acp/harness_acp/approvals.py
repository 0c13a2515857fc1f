"""Sends an approval request to the editor, and the user's answer back to the daemon."""

import asyncio
from contextlib import suppress
from typing import cast

from acp import Client as Editor
from acp import schema as acp
from msgspec.structs import replace

from harness import Client, Conflict, HarnessError
from harness import events as ev
from harness.formatting import escape_invisible, offered_rule, scope_label, shorten
from harness_acp import calls, permission
from harness_acp.markdown import escape_markdown, fenced, inline_code
from harness_acp.transcript import Transcript
from harness_protocol import methods
from harness_protocol.params import VersionsOf
from harness_protocol.values import Mode, Scope

# An editor dismisses the prompt just before it cancels a turn. This is how long to wait for that cancel.
_DISMISSAL_SECONDS = 0.5


async def ask(editor: Editor, client: Client, transcript: Transcript, request: ev.ApprovalRequested) -> None:
    """Asks the editor's user to approve a call. The caller cancels this if another client answers first."""
    if not client.is_owner:
        request = replace(request, scopes=request.scopes[:1], modes=())
    try:
        call = await _call_with_preview(client, transcript, request)
        if permission.shows_everything(transcript.client_name):
            chosen = await permission.request_choice(editor, transcript.session.id, call, _options(request))
        elif request.choices is None:
            chosen = await _ask_by_title(editor, transcript, request, call)
        else:
            chosen = await _offer_each_choice(editor, transcript, request, call)
        with suppress(Conflict):
            if chosen == "deny":
                await client.deny(request.approval_id)
            elif chosen and chosen.isdecimal() and request.choices:
                await client.approve(request.approval_id, answer=request.choices[int(chosen)])
            elif chosen in request.modes:
                await client.approve(request.approval_id, mode=cast(Mode, chosen))
            elif chosen:
                await client.approve(request.approval_id, scope=cast(Scope, chosen))
    except HarnessError as error:
        chosen = None
        await transcript.note(f"Error: {error.message}")
    if not chosen:
        await asyncio.sleep(_DISMISSAL_SECONDS)
        name = request.approval_id[:8]
        await transcript.note(f"The call still waits: `harness approve {name}` or `harness deny {name}`.")


async def _ask_by_title(
    editor: Editor, transcript: Transcript, request: ev.ApprovalRequested, call: acp.ToolCallUpdate
) -> str | None:
    """Asks for approval in an editor that may show only the title or a diff, and one option of each kind."""
    preview, text = request.preview, escape_invisible(request.preview.text)
    has_diff_view = any(isinstance(each, acp.FileEditToolCallContent) for each in call.content or ())
    details = [_reason(request)]
    if rule := offered_rule(request):
        details.append(f"Always allowing it adds the rule {escape_invisible(rule)} for this session.")
    details += (f"Always allowing it carries it out in {mode}." for mode in request.modes[:1])
    # A title may be drawn on one line, so longer text is also sent to the conversation.
    if not has_diff_view and shorten(text) != text:
        await transcript.send_text(f"\n\n{fenced(text, 'diff' if preview.kind == 'diff' else '')}\n\n")
    if call.kind == "execute":
        # Editors draw this title as code.
        call.title = "\n# ".join([text, *(each.replace("\n", " ") for each in details)])
    else:
        full_text = [] if preview.kind == "diff" else [fenced(text)]
        call.title = "\n".join([call.title or "", *full_text, *map(escape_markdown, details)])
    options = [each for each in _options(request) if each.option_id not in ("project", "folder")]
    return await permission.request_choice(editor, transcript.session.id, call, options)


async def _offer_each_choice(
    editor: Editor, transcript: Transcript, request: ev.ApprovalRequested, call: acp.ToolCallUpdate
) -> str | None:
    """Offers a question's answers one by one as yes/no prompts, for editors with one option of each kind."""
    *answers, refusal = _options(request)
    listed = "".join(f"\n{number}. {each.name}" for number, each in enumerate(answers, 1))
    for number, answer in enumerate(answers, 1):
        no = refusal.name if answer is answers[-1] else "Next answer"
        call.title = (
            f"{fenced(escape_invisible(request.preview.text) + listed)}\n"
            f"Allow answers {number}, {inline_code(answer.name)}. Reject: {no.lower()}."
        )
        options = permission.yes_or_no(answer.name, no)
        if (chosen := await permission.request_choice(editor, transcript.session.id, call, options)) != "no":
            return chosen and answer.option_id
    return refusal.option_id


def _options(request: ev.ApprovalRequested) -> list[acp.PermissionOption]:
    if request.choices is not None:
        answers = {str(n): escape_invisible(choice) for n, choice in enumerate(request.choices)}
        answers["once"] = "You decide"
        return [
            *(
                acp.PermissionOption(option_id=key, name=name, kind="allow_once")
                for key, name in answers.items()
            ),
            acp.PermissionOption(option_id="deny", name="Do not answer", kind="reject_once"),
        ]
    always = [
        acp.PermissionOption(
            option_id=offer.scope,
            name=f"Always {scope_label(offer.scope)}: {escape_invisible(offer.rule)}",
            kind="allow_always",
        )
        for offer in request.scopes
        if offer.rule
    ]
    always += (
        acp.PermissionOption(option_id=mode, name=f"Allow, and carry it out in {mode}", kind="allow_always")
        for mode in request.modes
    )
    return [
        acp.PermissionOption(option_id="once", name="Allow", kind="allow_once"),
        *always,
        acp.PermissionOption(option_id="deny", name="Deny", kind="reject_once"),
    ]


async def _file_diff(
    client: Client, transcript: Transcript, request: ev.ApprovalRequested, path: str | None
) -> list[calls.Content]:
    wanted = VersionsOf(request.session_id, approval_id=request.approval_id, path=path)
    file = await client.call(methods.SESSION_VERSIONS, wanted)
    path, daemon_folder = file.path, (await transcript.session.info()).folder
    if daemon_folder and path.startswith(f"{daemon_folder}/"):
        path = transcript.folder + path.removeprefix(daemon_folder)
    diff = acp.FileEditToolCallContent(path=path, old_text=file.before, new_text=file.after or "")
    # ACP's diff cannot tell a deleted file from an emptied one.
    return [diff] if file.after is not None else [diff, calls.text(f"Delete {inline_code(path)}")]


async def _call_with_preview(
    client: Client, transcript: Transcript, request: ev.ApprovalRequested
) -> acp.ToolCallUpdate:
    preview = request.preview
    text = fenced(escape_invisible(preview.text), "diff" if preview.kind == "diff" else "")
    content: list[calls.Content] = [calls.text(text)]
    # An editor's diff view would not show the invisible characters that the preview spells out.
    if preview.kind == "diff" and escape_invisible(plain := preview.text.replace("\r\n", "\n")) == plain:
        # If the file is too large or has changed since, the text preview is shown instead.
        with suppress(HarnessError):
            diffs = [await _file_diff(client, transcript, request, path) for path in preview.paths or [None]]
            content = transcript.previews[request.call_id] = [each for diff in diffs for each in diff]
    shown = None if request.running else transcript.model.calls.get(request.call_id)
    call = shown or calls.from_request(request)
    start = calls.start(call, transcript.folder)
    return acp.ToolCallUpdate(
        **start.model_dump(exclude={"session_update"}, exclude_unset=True),
        content=[*content, calls.text(escape_markdown(_reason(request)))],
    )


def _reason(request: ev.ApprovalRequested) -> str:
    if request.sandboxed is None:
        return request.reason
    sandbox = "in the sandbox" if request.sandboxed else "with NO sandbox"
    return f"{request.reason}. It would run in {escape_invisible(request.preview.cwd or '.')}, {sandbox}."
