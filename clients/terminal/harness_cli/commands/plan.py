import click

from harness import Client
from harness_cli.common import client_command, json_option, optional_session, resolve_session
from harness_cli.output.screen import echo, echo_err, print_json


@click.command()
@optional_session
@json_option
@client_command
async def plan(client: Client, session_id: str | None, as_json: bool) -> None:
    """Print a session's plan as Markdown."""
    view = await (await resolve_session(client, session_id)).plan()
    if as_json:
        print_json(view)
    elif view.steps:
        echo(view.markdown, end="")
    else:
        echo_err("That session has no plan. /plan in the chat asks for one.")
