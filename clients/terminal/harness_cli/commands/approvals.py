"""`harness approvals`, `approve` and `deny`: list and answer pending approvals."""

from typing import get_args

import click

from harness import Client
from harness.formatting import offered_rule
from harness_cli.common import ERROR, client_command, json_option
from harness_cli.input.approval import resolve_choice
from harness_cli.output.preview import show_request
from harness_cli.output.screen import (
    display_path,
    echo,
    echo_err,
    escape_line,
    one_line,
    print_error,
    print_json,
    short_id,
)
from harness_protocol.values import Mode, Scope

approval_argument = click.argument("approval_id", metavar="ID")


@click.command()
@json_option
@client_command
async def approvals(client: Client, as_json: bool) -> None:
    """List the calls that are waiting for approval, in all sessions."""
    pending = await client.approvals()
    if as_json:
        print_json(pending)
        return
    for request in pending:
        info = await (await client.session(request.session_id)).info()
        echo(short_id(request.approval_id), end="", bold=True)
        folder = display_path(info.folder) if info.folder else "."
        where = "" if folder == "." else f" ({escape_line(folder)})"
        echo(f"  session {short_id(info.session_id)}: {one_line(info.title or '', 60)}{where}")
        show_request(request, err=False)
        echo()
    echo_err(
        "Answer with `harness approve ID` or `harness deny ID`." if pending else "Nothing waits for approval."
    )


@click.command()
@approval_argument
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope)),
    default="once",
    help="Also allow similar calls from now on. `folder` allows one folder, for the session.",
)
@click.option("--mode", type=click.Choice(["sandbox-edit"]), help="For a plan: carry it out in this mode.")
@click.option("--answer", metavar="TEXT", help="For a question: a choice's number, or your own words.")
@client_command
async def approve(
    client: Client, approval_id: str, scope: Scope, answer: str | None, mode: Mode | None
) -> int | None:
    """Approve a pending call, or answer a question."""
    rule = None
    for request in await client.approvals() if answer or scope != "once" else ():
        if request.approval_id.startswith(approval_id):
            answer, rule = answer and resolve_choice(request, answer), offered_rule(request, scope)
    if await client.approve(approval_id, scope=scope, answer=answer, mode=mode) == "stale":
        print_error("Not run: its target changed after the preview was made. The model may ask again.")
        return ERROR
    echo_err("Answered." if answer else "Allowed.")
    if mode:
        echo_err(f"The mode is now {mode}.")
    if rule and scope != "once":
        echo_err(escape_line(f"Added for the {'project' if scope == 'project' else 'session'}: {rule}"))
    return None


@click.command()
@approval_argument
@click.option("--reason", help="A reason for the model, or what to do instead.")
@client_command
async def deny(client: Client, approval_id: str, reason: str | None) -> None:
    """Deny a pending call. The turn continues without it."""
    await client.deny(approval_id, reason)
    echo_err("Denied.")
