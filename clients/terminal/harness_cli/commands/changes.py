"""`harness diff`, `undo`, `redo` and `rewind`: show and revert a session's file changes."""

import os
import sys
from collections.abc import Awaitable, Callable
from functools import partial

import click

from harness import Client, Conflict, NotFound, Session
from harness import events as ev
from harness.formatting import plural
from harness_cli.common import (
    ERROR,
    client_command,
    json_option,
    optional_session,
    resolve_session,
    session_command,
)
from harness_cli.input import keyboard
from harness_cli.output import restorations
from harness_cli.output.preview import diff_colour
from harness_cli.output.screen import echo, echo_err, print_json
from harness_cli.traces.render import select_turn
from harness_protocol.values import RewindScope, Uncertain

_ANSWERS: dict[str, Uncertain] = {"y": "restore", "yes": "restore", "o": "leave", "only": "leave"}

yes_option = click.option("--yes", is_flag=True, help="Also undo changes that may be someone else's.")


@click.command()
@session_command()
@click.option("--turn", type=int, metavar="N", help="Only this turn; -1 is the last that changed files.")
@json_option
async def diff(session: Session, turn: int | None, as_json: bool) -> None:
    """Show what a session changed. The default is this folder's latest session."""
    found = await session.diff(None if turn is None else await _turn_id(session, turn))
    if as_json:
        print_json(found)
    elif not found.paths:
        echo_err("No changes.")
    else:
        print_diff(found.diff)


async def _turn_id(session: Session, number: int) -> str:
    if number >= 0:
        (turn,) = select_turn(await session.trace(), number).turns
        if turn.copied:
            raise NotFound(
                f"Turn {number} came before the fork. Its changes are in the original session's diff."
            )
        return turn.turn_id
    changing = (await session.diff()).turns
    if -number > len(changing):
        raise NotFound(f"There is no turn {number}: {plural(len(changing), 'turn')} changed files.")
    return changing[number].turn_id


def print_diff(text: str) -> None:
    if sys.stdout.isatty():
        for line in text.removesuffix("\n").split("\n"):
            echo(line.removesuffix("\r"), fg=diff_colour(line))
    else:
        # Piped output is not escaped, so that `git apply` accepts it.
        sys.stdout.write(text)


@click.command()
@optional_session
@click.option("--path", type=click.Path(), metavar="FILE", help="Only this file or folder.")
@click.option("--turn", type=int, metavar="N", help="This turn, as `harness rewind` lists them.")
@yes_option
@json_option
@client_command
async def undo(
    client: Client, session_id: str | None, path: str | None, turn: int | None, yes: bool, as_json: bool
) -> int | None:
    """Undo the last turn that changed files. Run it again to go further back."""
    if path == "":
        raise click.UsageError("--path is empty. Name a file, or leave it out to undo the whole turn.")
    session = await resolve_session(client, session_id)
    turn_id = None if turn is None else await _turn_id(session, turn)
    action = partial(session.undo, path and client.absolute(path), turn_id=turn_id)
    return await _restore(action, "undo", yes, as_json)


@click.command()
@session_command()
@json_option
async def redo(session: Session, as_json: bool) -> None:
    """Reverse the last undo or rewind."""
    _report(await session.redo(), "redo", as_json)


@click.command()
@session_command()
@click.option("--turn", type=click.IntRange(1), metavar="N", help="Return to just before this turn.")
@click.option("--files-only", is_flag=True, help="Keep the conversation as it is.")
@click.option("--conversation-only", is_flag=True, help="Keep the files as they are.")
@yes_option
@json_option
async def rewind(
    session: Session, turn: int | None, files_only: bool, conversation_only: bool, yes: bool, as_json: bool
) -> int | None:
    """Return files and conversation to before a turn. Without --turn, list the turns."""
    if files_only and conversation_only:
        raise click.UsageError("To rewind both the files and the conversation, give neither option.")
    if turn is None:
        if files_only or conversation_only or yes:
            raise click.UsageError("Give --turn N too. `harness rewind` with no option lists the turns.")
        turns = await session.turns()
        print_json(turns) if as_json else restorations.print_turns(turns, session.id)
        return None
    scope: RewindScope = "files" if files_only else "conversation" if conversation_only else "both"
    return await _restore(partial(session.rewind, turn, scope), "rewind", yes, as_json)


async def _restore(
    action: Callable[..., Awaitable[ev.FilesRestored | None]], verb: str, yes: bool, as_json: bool
) -> int | None:
    """Runs an undo or rewind, and asks first if it would touch what may be someone else's changes."""
    try:
        event = await action(uncertain="restore" if yes else "ask")
    except Conflict as error:
        if error.kind != "uncertain":
            raise
        interactive = not as_json and bool(keyboard.terminal()) and os.isatty(0)
        restorations.print_uncertain(error, with_diff=interactive)
        if not interactive:
            echo_err("Nothing was changed. To take those back too, add --yes.")
            return ERROR
        typed = await keyboard.ask("Take those back too? [y]es, [o]nly the rest, or [c]ancel:", fresh=True)
        if not (answer := _ANSWERS.get((typed or "").lower())):
            echo_err("Nothing was changed.")
            return ERROR
        event = await action(uncertain=answer, version=error.data["version"])
    _report(event, verb, as_json)
    return None


def _report(event: ev.FilesRestored | None, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(event)
    elif event:
        restorations.print_report(event)
    else:
        echo_err(f"There is nothing to {verb}.")
