"""The `memory` tool, which manages a project's notes and searches them and its past sessions."""

import asyncio
from collections.abc import Mapping
from typing import Any, Literal

from msgspec import Struct

from harness_protocol.errors import HarnessError
from harness_protocol.values import Hit, Note, Preview
from harness_server import memory
from harness_server.memory import Memory
from harness_server.permissions.access import Access, Recall, Remember
from harness_server.store.notes import check_room
from harness_server.tools.files import diffs
from harness_server.tools.tool import OUTPUT_BYTES, Context, Output, Proposal, Tool, ToolError

_EXAMPLES = {
    "save": 'action="save", name="flaky-tests", text="What to remember"',
    "read": 'action="read", name="flaky-tests"',
    "delete": 'action="delete", name="flaky-tests"',
    "search": 'action="search", text="words to find"',
}


class Arguments(Struct, frozen=True):
    action: Literal["save", "read", "search", "list", "delete"]
    name: str = ""
    text: str = ""


class _Change(Struct, frozen=True):
    name: str
    old: Note | None
    text: str | None
    diff: str

    @property
    def fingerprint(self) -> str:
        return self.old.version if self.old else "absent"


def _access(args: Arguments, _: Context) -> Access:
    # A small model puts its query in either field.
    given = {"save": args.name and args.text, "search": args.text or args.name}.get(args.action, args.name)
    if args.action != "list" and not given.strip():
        raise ToolError(f"An argument is missing. Call it like this: {_EXAMPLES[args.action]}.")
    return Remember() if args.action in ("save", "delete") else Recall()


def _memory(ctx: Context) -> Memory:
    assert ctx.memory, "only a session with a memory is offered the tool"
    return ctx.memory


def _plan_change(args: Arguments, ctx: Context) -> _Change:
    """Works out what a save or delete would change, without writing. Does blocking I/O."""
    project, name = _memory(ctx), memory.note_name(args.name)
    text = memory.prepare_note_text(args.name, args.text, ctx.redactor) if args.action == "save" else None
    old = project.notes.get_blocking(project.root, name) if text else project.find(name)
    if not old:
        check_room(len(project.notes.names_blocking(project.root)))
    diff = diffs.unified(f"note {name}", old.text if old else None, text or "", ctx.redactor)
    return _Change(name, old, text, diff)


def _propose(args: Arguments, ctx: Context) -> Proposal:
    if isinstance(ctx.access, Recall):
        return Proposal(Preview("text", f"{args.action} {args.name} {args.text}".rstrip()))
    try:
        change = _plan_change(args, ctx)
    except HarnessError as error:
        raise ToolError(error.message) from error
    # The preview has no path, since a note is not a file that an editor could open.
    return Proposal(Preview("diff", change.diff), change.fingerprint)


async def _write(args: Arguments, ctx: Context) -> Output:
    project, change = _memory(ctx), await asyncio.to_thread(_plan_change, args, ctx)
    if ctx.approved not in (None, change.fingerprint):
        raise ToolError("The note changed after the user approved this. Read it, then call again.")
    version = change.old.version if change.old else None
    await project.notes.swap(project.root, change.name, version, change.text)
    verb = "Deleted" if not change.text else "Replaced" if change.old else "Saved"
    return Output(f"{verb} the note {change.name}.", diff=change.diff)


def _format_hit(hit: Hit) -> str:
    if hit.note:
        return f"Note {hit.note}: {hit.text}"
    said = f"In a session on {hit.time[:10]}, the {hit.author} said: {hit.text}"
    return f"{said}\nThe model answered: {hit.reply}" if hit.reply else said


async def _read(args: Arguments, ctx: Context) -> str:
    project = _memory(ctx)
    if args.action == "read":
        return (await asyncio.to_thread(project.find, memory.note_name(args.name))).text
    if args.action == "search":
        hits = await project.search(args.text or args.name, ctx.redactor)
        return "\n\n".join(map(_format_hit, hits)) or "No note or past session has those words. Try others."
    notes = await project.notes.all(project.root)
    lines = await asyncio.to_thread(memory.index_lines, notes, OUTPUT_BYTES, ctx.redactor)
    more = ["[There are more. Search for them.]"] if len(lines) < len(notes) else []
    return "\n".join([*lines, *more]) or "This project has no notes."


async def _run(args: Arguments, ctx: Context) -> Output:
    try:
        return await _write(args, ctx) if isinstance(ctx.access, Remember) else Output(await _read(args, ctx))
    except HarnessError as error:
        advice = " Read it, then call again." if error.kind == "stale" else ""
        raise ToolError(error.message + advice) from error


def _subject(given: Mapping[str, Any]) -> str:
    return f"{given.get('action', '')} {given.get('name') or given.get('text') or ''}".strip()


TOOL = Tool(
    memory.TOOL_NAME,
    "Short notes for later sessions in this project. Save (name, text) only what will matter again: a "
    "convention, a fix, a dead end. Search (text) also covers past sessions.",
    Arguments,
    _access,
    _propose,
    _run,
    subject=_subject,
    in_bare_sessions=False,
    needs_project=True,
    explain=lambda call, *_: Recall() if call.subject in ("read", "search", "list") else Remember(),
)
