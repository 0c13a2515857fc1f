import click

from harness import Session
from harness_cli.common import json_option, session_command
from harness_cli.output.screen import echo, echo_err, print_json


@click.command()
@session_command()
@json_option
async def plan(session: Session, as_json: bool) -> None:
    """Print a session's plan as Markdown."""
    view = await session.plan()
    if as_json:
        print_json(view)
    elif view.steps:
        echo(view.markdown, end="")
    else:
        echo_err("That session has no plan. /plan in the chat asks for one.")
