"""Slash commands that show, undo, rewind and merge a session's file changes."""

import time
from collections.abc import Awaitable, Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TypeVar, cast

from harness import Conflict, InvalidParams
from harness.formatting import conflict_lines, left_out_lines, plural, shorten
from harness.git_commands import branch_and_message
from harness.slash_commands import NO_CHANGES, NOT_DISCARDED, change_worktree, keep_check
from harness_cli.chat import diffs
from harness_cli.chat.chat import Chat
from harness_cli.chat.commands import shipping
from harness_cli.chat.paint import paint, width
from harness_cli.chat.transcript import Running
from harness_cli.input.paths import path_argument
from harness_cli.output import restorations
from harness_cli.output.screen import escape_line
from harness_protocol.values import RewindScope, Uncertain

T = TypeVar("T")

_SCOPES = {
    "both": "The files and the conversation",
    "conversation": "Only the conversation",
    "files": "Only the files",
}
# Enter alone cancels, so that type-ahead cannot take anyone's work.
_UNCERTAIN = {
    "": "Cancel",
    "leave": "Only the rest: leave these files",
    "restore": "Yes, take these back too",
}


async def diff(chat: Chat, which: str) -> None:
    """Show the session's changes; /diff last; /diff all, for all uncommitted work"""
    if which not in ("", "last", "all"):
        raise InvalidParams("/diff takes `last`, `all`, or nothing.")
    if which == "all":
        tree = await chat.session.uncommitted()
        missing = [paint(line, "yellow") for line in left_out_lines(tree.left_out)]
        chat.transcript.block([*diffs.render(tree.diff, names=True), *missing] or ["Nothing is uncommitted."])
        return
    found = await chat.session.diff()
    if which and found.turns:
        found = await chat.session.diff(found.turns[-1].turn_id)
    chat.transcript.block(diffs.render(found.diff, names=True) if found.paths else [NO_CHANGES])


async def check(chat: Chat, command: str) -> None:
    """Keep the model's test command as the project's check; /check COMMAND"""
    chat.transcript.note(await keep_check(chat.session, command), "green")


async def undo(chat: Chat, name: str) -> None:
    """Undo the last turn's file changes; /undo FILE"""
    path = chat.client.absolute(path_argument(name)) if name else None
    await _restore(chat, partial(chat.session.undo, path), "There is nothing to undo.")


async def rewind(chat: Chat, _: str) -> None:
    """Return to before an earlier message; esc esc"""
    session = chat.session
    if not (turns := {str(each.turn): each for each in reversed(await session.turns())}):
        raise InvalidParams("There is no message to rewind to yet.")
    labels = {
        key: f"{key}. {shorten(each.text, width() // 2) or 'An image'} · {restorations.changed_files(each)}"
        for key, each in turns.items()
    }
    if not (chosen := await chat.pick("Rewind to before", labels)):
        return
    if not (picked := await chat.pick(f"Rewind to before turn {chosen}", _SCOPES)):
        return
    action = partial(session.rewind, int(chosen), cast(RewindScope, picked))
    event = await _restore(chat, action, "There are no files to restore.")
    if event and picked != "files":
        chat.restore_draft(event.text)


async def _restore(chat: Chat, action: Callable[..., Awaitable[T | None]], nothing: str) -> T | None:
    """Runs an undo or rewind, and asks first if it would touch what may be someone else's changes."""

    async def attempt(answer: Uncertain, version: str | None = None) -> T | None:
        with _spinner(chat):
            return await action(uncertain=answer, version=version)

    try:
        event = await attempt("ask")
    except Conflict as error:
        if error.kind != "uncertain":
            raise
        heading, *names = restorations.uncertain_lines(error)
        shown = diffs.render(error.data.get("diff", ""), names=True)
        chat.transcript.block([*shown, *([""] if shown else []), paint(heading, "bold"), *map(paint, names)])
        if not (answer := await chat.pick("Take those back too?", _UNCERTAIN)):
            chat.transcript.note("Nothing was changed.")
            return None
        event = await attempt(cast(Uncertain, answer), error.data["version"])
    if not event:
        chat.transcript.note(nothing)
    return event


async def redo(chat: Chat, _: str) -> None:
    """Take back the last undo or rewind"""
    with _spinner(chat):
        if not await chat.session.redo():
            chat.transcript.note("There is nothing to redo.")


@contextmanager
def _spinner(chat: Chat) -> Iterator[None]:
    running = chat.transcript.running
    running["restore"] = Running("Restoring", time.time())
    try:
        yield
    finally:
        running.pop("restore", None)


async def worktree(chat: Chat, action: str) -> None:
    """Show the worktree's changes; accept, update, discard, restore, branch NAME"""
    if action.split()[:1] == ["branch"]:
        branch, text = branch_and_message(action.removeprefix("branch"))
        await shipping.commit(chat, text, branch)
        return
    if action in ("", "diff"):
        found = await chat.session.worktree.diff()
        chat.shown_worktree_version = found.version
        rows = diffs.render(found.diff, names=True) if found.paths else ["There is nothing to accept."]
        chat.transcript.block([*rows, *(paint(line, "yellow") for line in conflict_lines(found.conflicts))])
        return
    confirm = partial(_confirm_discard, chat)
    message = await change_worktree(chat.session, action, chat.shown_worktree_version, confirm)
    if message != NOT_DISCARDED:
        chat.shown_worktree_version = None
    if message:
        chat.transcript.note(message)


async def _confirm_discard(chat: Chat, paths: list[str]) -> bool:
    rows = [paint(f"  {escape_line(path)}") for path in paths]
    chat.transcript.block([paint("Not accepted:", "bold"), *rows])
    question = f"Discard the changes to {plural(len(paths), 'file')}?"
    return await chat.confirm(question, yes="Discard them", no="Keep them")
