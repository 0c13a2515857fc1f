"""Slash commands that show, undo and merge a session's file changes."""

from functools import partial

from harness import InvalidParams
from harness.formatting import conflict_lines, plural
from harness.slash_commands import NOT_DISCARDED, change_worktree
from harness_cli.chat import diffs
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint
from harness_cli.output.screen import escape_line


async def diff(chat: Chat, which: str) -> None:
    """Show the session's changes; /diff last"""
    if which not in ("", "last"):
        raise InvalidParams("/diff takes `last`, or nothing.")
    found = await chat.session.diff()
    if which and found.turns:
        found = await chat.session.diff(found.turns[-1].turn_id)
    chat.transcript.block(diffs.render(found.diff, names=True) if found.paths else ["No changes."])


async def undo(chat: Chat, _: str) -> None:
    """Undo the last turn's file changes"""
    if not await chat.session.undo():
        chat.transcript.note("There is nothing to undo.")


async def redo(chat: Chat, _: str) -> None:
    """Reapply the changes that were last undone"""
    if not await chat.session.redo():
        chat.transcript.note("There is nothing to redo.")


async def worktree(chat: Chat, action: str) -> None:
    """Show the worktree's changes; accept, update, discard, restore"""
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
