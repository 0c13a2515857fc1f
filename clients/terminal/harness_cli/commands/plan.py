"""`harness plan`"""

import click

from harness import Client
from harness_cli.common import connected, json_option, latest_session, optional_session, print_json
from harness_cli.output.screen import note, say


@click.command()
@optional_session
@json_option
@connected
async def plan(client: Client, session_id: str | None, as_json: bool) -> None:
    """Print a session's plan as Markdown."""
    view = await (await latest_session(client, session_id)).plan()
    if as_json:
        print_json(view)
    elif view.steps:
        say(view.markdown, end="")
    else:
        note("That session has no plan. /plan in the chat asks for one.")
