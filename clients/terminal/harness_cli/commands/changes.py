"""`harness diff`, `undo` and `redo`: show and revert a session's file changes."""

import sys

import click

from harness import NotFound, Session
from harness import events as ev
from harness.formatting import plural
from harness_cli.common import json_option, session_command
from harness_cli.output.preview import diff_colour
from harness_cli.output.screen import display_path, echo, echo_err, print_json
from harness_cli.traces.render import select_turn


@click.command()
@session_command()
@click.option("--turn", type=int, metavar="N", help="Only this turn; -1 is the last that changed files.")
@json_option
async def diff(session: Session, turn: int | None, as_json: bool) -> None:
    """Show what a session changed; by default, this folder's latest."""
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
@session_command()
@json_option
async def undo(session: Session, as_json: bool) -> None:
    """Undo the file changes of a session's last turn that made any. Run it again to go further back."""
    _report(await session.undo(), "undo", as_json)


@click.command()
@session_command()
@json_option
async def redo(session: Session, as_json: bool) -> None:
    """Reapply the changes that were last undone."""
    _report(await session.redo(), "redo", as_json)


def _report(event: ev.Undone | ev.Redone | None, verb: str, as_json: bool) -> None:
    if as_json:
        print_json(event)
    elif not event:
        echo_err(f"There is nothing to {verb}.")
    else:
        for path in event.restored:
            echo(f"{'removed ' if path in event.removed else 'restored'}  {display_path(path)}")
        for path, reason in event.left.items():
            echo(f"left      {display_path(path)}: {reason}", fg="yellow")
        if verb == "undo" and event.restored:
            echo_err("`harness redo` takes this back.", dim=True)
