"""`/undo` and `/rewind` in an editor, with the question about changes that someone else may have made."""

import os
from collections.abc import Awaitable
from functools import partial
from typing import Protocol, TypeVar, cast, get_args

from harness import Conflict, InvalidParams
from harness import events as ev
from harness.formatting import escape_invisible, plural, shorten
from harness_acp.markdown import fenced, inline_code
from harness_acp.thread import Thread
from harness_protocol.results import RewindPoint
from harness_protocol.values import RewindScope, Uncertain

E = TypeVar("E", bound=ev.FilesRestored, covariant=True)

_NAMES_SHOWN = 3
_USAGE = "`/rewind N` returns to just before turn N. Add `files` or `conversation` to take back only that."


class Restore(Protocol[E]):
    def __call__(self, *, uncertain: Uncertain, version: str | None = None) -> Awaitable[E | None]: ...


async def run_undo_command(thread: Thread, file: str) -> None:
    path = await _daemon_path(thread, file) if file else None
    nothing = f"There is nothing to undo in {inline_code(file)}." if file else "There is nothing to undo."
    await _restore(thread, partial(thread.session.undo, path), nothing)


async def run_rewind_command(thread: Thread, rest: str) -> None:
    match rest.split():
        case []:
            await _list_turns(thread)
        case [number, *scope] if number.isdecimal() and " ".join(scope) in ("", *get_args(RewindScope)):
            await _rewind(thread, int(number), cast(RewindScope, "".join(scope) or "both"))
        case _:
            raise InvalidParams("Write /rewind, /rewind N, /rewind N files or /rewind N conversation.")


async def _list_turns(thread: Thread) -> None:
    if turns := await thread.session.turns():
        listing = fenced(escape_invisible("\n".join(map(_describe, turns))))
        await thread.transcript.send_text(f"{listing}\n\n{_USAGE}")
    else:
        await thread.transcript.note("There are no turns to rewind.")


async def _rewind(thread: Thread, turn: int, scope: RewindScope) -> None:
    rewind = partial(thread.session.rewind, turn, scope)
    event = await _restore(thread, rewind, "There are no changes to files to take back.")
    if event and event.restore != "files":
        # ACP cannot fill the editor's input.
        await thread.catch_up()
        await thread.transcript.send_text(f"Your message was:\n\n{fenced(event.text)}")


async def _restore(thread: Thread, restore: Restore[E], nothing_to_do: str) -> E | None:
    """Runs an undo or rewind, whose event then reports it."""
    try:
        event = await restore(uncertain="ask")
    except Conflict as conflict:
        if conflict.kind != "uncertain":
            raise
        if not (answer := await _ask(thread, conflict.data["paths"], conflict.data["diff"])):
            await thread.transcript.note("Nothing was taken back.")
            return None
        event = await restore(uncertain=answer, version=conflict.data["version"])
    if not event:
        await thread.transcript.note(nothing_to_do)
    return event


async def _ask(thread: Thread, paths: list[str], diff: str) -> Uncertain | None:
    """Asks two yes-or-no questions, since some editors show only one option of each kind."""
    names, changes = fenced(escape_invisible("\n".join(paths))), fenced(escape_invisible(diff), "diff")
    await thread.transcript.send_text(
        "Someone else may have made these changes, since Harness could not see who wrote them:"
        f"\n\n{names}\n\n{changes if diff else ''}\n\n"
    )
    files = f"{plural(len(paths), 'file')}, {inline_code(', '.join(map(os.path.basename, paths)))}"
    answer = await thread.confirm(f"Also take back the changes to {files}", "Take them back", "Leave them")
    if answer is not False:
        return "restore" if answer else None
    return "leave" if await thread.confirm("Take back only the rest", "Only the rest", "Cancel") else None


async def _daemon_path(thread: Thread, file: str) -> str:
    """Resolves a file's name in the folder where the session works."""
    info = await thread.session.info()
    name = file.strip().removeprefix(f"{thread.folder}/")
    return os.path.normpath(os.path.join(info.worktree or info.folder or "", name))


def _describe(point: RewindPoint) -> str:
    names = [os.path.basename(path) for path in point.paths[:_NAMES_SHOWN]]
    names += ["…"] if point.files > len(names) else []
    changed = f"{plural(point.files, 'file')}{', undone' if point.undone else ''}: {', '.join(names)}"
    heading = f"{point.turn:>3}  {shorten(point.text, 70)}"
    return f"{heading}\n     {changed if point.files else 'no files changed'}"
