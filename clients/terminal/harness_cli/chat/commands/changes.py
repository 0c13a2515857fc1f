"""The files that the session changed."""

from harness import InvalidParams
from harness.words import conflict_lines
from harness_cli.chat import diffs
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint


async def diff(chat: Chat, which: str) -> None:
    """Show the session's changes; /diff last"""
    if which not in ("", "last"):
        raise InvalidParams("/diff takes `last`, or nothing.")
    found = await chat.session.diff()
    if which and found.turns:
        found = await chat.session.diff(found.turns[-1].turn_id)
    chat.transcript.block(diffs.numbered(found.diff, names=True) if found.paths else ["No changes."])


async def undo(chat: Chat, _: str) -> None:
    """Put back the last turn's files"""
    if not await chat.session.undo():
        chat.transcript.note("There is nothing to undo.")


async def redo(chat: Chat, _: str) -> None:
    """Take back the last undo"""
    if not await chat.session.redo():
        chat.transcript.note("There is nothing to redo.")


async def worktree(chat: Chat, action: str) -> None:
    """Show its changes; accept, update, discard"""
    tree = chat.session.worktree
    if action not in ("", "diff", "accept", "update", "discard"):
        raise InvalidParams("After /worktree, write accept, update, discard or nothing.")
    if action in ("", "diff"):
        found = await tree.diff()
        rows = diffs.numbered(found.diff, names=True) if found.paths else ["There is nothing to accept."]
        chat.transcript.block([*rows, *(paint(line, "yellow") for line in conflict_lines(found.conflicts))])
        return
    if action == "discard" and (await tree.diff()).paths:
        choices = {"keep": "Keep them", "lose": "Discard them"}
        if await chat.pick("Lose the changes that were not accepted?", choices) != "lose":
            return
    outcome = await {"accept": tree.accept, "update": tree.update, "discard": tree.discard}[action]()
    if outcome.seq is None:
        chat.transcript.note(outcome.message)
