"""Presents an approval as a permission request, and sends the chosen option to the daemon."""

from contextlib import suppress
from typing import cast

from acp import schema as acp
from msgspec.structs import replace

from harness import Client, Conflict, HarnessError
from harness import events as ev
from harness.formatting import (
    escape_invisible,
    escape_preview,
    escape_prose,
    offered_rule,
    scope_label,
    shorten,
)
from harness_acp import calls
from harness_acp.markdown import escape_markdown, fenced, inline_code
from harness_acp.quirks import Quirks
from harness_acp.transcript import Transcript
from harness_protocol import methods
from harness_protocol.params import VersionsOf
from harness_protocol.values import Mode, Scope

# The option with which the user types a question's answer as their next message.
OWN_WORDS = "own_words"


async def present(
    client: Client, transcript: Transcript, request: ev.ApprovalRequested, quirks: Quirks
) -> tuple[acp.ToolCallUpdate, list[acp.PermissionOption]]:
    """Builds the call and the options of a permission request, in a form that the editor shows whole."""
    if not client.is_owner:
        request = replace(request, scopes=request.scopes[:1], modes=())
    call, options = await _call_with_preview(client, transcript, request), _options(request)
    if quirks.shows_every_option:
        return call, options
    await _move_to_title(transcript, request, call)
    by_kind = {each.kind: each for each in reversed(options) if each.option_id not in ("project", "folder")}
    return call, [each for each in options if each in by_kind.values()]


async def resolve(client: Client, request: ev.ApprovalRequested, chosen: str) -> None:
    with suppress(Conflict):
        if chosen == "deny":
            await client.deny(request.approval_id)
        elif chosen.isdecimal() and request.choices:
            await client.approve(request.approval_id, answer=request.choices[int(chosen)])
        elif chosen in request.modes:
            await client.approve(request.approval_id, mode=cast(Mode, chosen))
        else:
            await client.approve(request.approval_id, scope=cast(Scope, chosen))


async def _move_to_title(
    transcript: Transcript, request: ev.ApprovalRequested, call: acp.ToolCallUpdate
) -> None:
    """Puts all that the user must know into the title, for an editor that may show only that or a diff."""
    preview, text = request.preview, escape_preview(request)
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


def _options(request: ev.ApprovalRequested) -> list[acp.PermissionOption]:
    if request.choices is not None:
        answers = {str(n): escape_prose(choice) for n, choice in enumerate(request.choices)}
        answers |= {OWN_WORDS: "Answer in my own words", "once": "You decide"}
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
    info = await transcript.session.info()
    path, daemon_folder = file.path, info.worktree or info.folder
    if daemon_folder and path.startswith(f"{daemon_folder}/"):
        path = transcript.folder + path.removeprefix(daemon_folder)
    diff = acp.FileEditToolCallContent(path=path, old_text=file.before, new_text=file.after or "")
    # ACP's diff cannot tell a deleted file from an emptied one.
    return [diff] if file.after is not None else [diff, calls.text(f"Delete {inline_code(path)}")]


async def _call_with_preview(
    client: Client, transcript: Transcript, request: ev.ApprovalRequested
) -> acp.ToolCallUpdate:
    preview = request.preview
    text = fenced(escape_preview(request), "diff" if preview.kind == "diff" else "")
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
