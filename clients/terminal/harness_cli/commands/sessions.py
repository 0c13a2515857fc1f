import sys
from contextlib import redirect_stderr
from typing import get_args

import click

from harness import Client, Session
from harness import events as ev
from harness_cli.commands.follow import events_option, follow_turn, wait_option
from harness_cli.common import all_events, client_command, json_option, session_command
from harness_cli.output.listings import session_row, show_context, show_found_session
from harness_cli.output.progress import Progress
from harness_cli.output.screen import echo, echo_err, print_json, print_table, short_id
from harness_protocol.rewinds import Rewinds
from harness_protocol.search import SessionGroup


@click.group(invoke_without_command=True)
@click.option("--here", is_flag=True, help="Only those of the current folder.")
@click.option("--limit", type=click.IntRange(1), help="How many. The default is 20, or all with --json.")
@json_option
@client_command
async def sessions(client: Client, here: bool, limit: int | None, as_json: bool) -> None:
    """List sessions, newest first."""
    shown = limit or (None if as_json else 20)
    found = await client.sessions("." if here else None, limit=shown and shown + 1)
    if as_json:
        print_json(found[:shown])
    elif not found:
        echo_err('No sessions yet. Start one with: harness run "your task"')
    else:
        rows = [session_row(info) for info in found[:shown]]
        print_table(("ID", "STATUS", "ACTIVE", "COST", "FOLDER", "TITLE"), rows)
        if shown and len(found) > shown:
            echo_err("There are more: use --limit.", dim=True)


@sessions.command()
@click.argument("words", nargs=-1)
@click.option("--here", is_flag=True, help="Only those of the current folder.")
@click.option("--status", type=click.Choice(get_args(SessionGroup)), help="Only those in this state.")
@click.option("--limit", type=click.IntRange(1), help="How many. The default is 20, or all with --json.")
@json_option
@client_command
async def search(
    client: Client,
    words: tuple[str, ...],
    here: bool,
    status: SessionGroup | None,
    limit: int | None,
    as_json: bool,
) -> None:
    """Search all sessions' text. Those that need you come first."""
    shown = limit or (None if as_json else 20)
    # Words that were quoted for the shell stay together.
    query = " ".join(f'"{word}"' if " " in word and '"' not in word else word for word in words)
    found = await client.search(query, "." if here else None, status=status, limit=shown and shown + 1)
    if as_json:
        print_json(found[:shown])
        return
    for result in found[:shown]:
        show_found_session(result)
    if not found:
        echo_err("No session matches.")
    elif shown and len(found) > shown:
        echo_err("There are more: use --limit.", dim=True)


@sessions.command()
@session_command(required=True)
@events_option
async def show(session: Session, as_json: bool) -> None:
    """Print a session's whole transcript."""
    if as_json:
        async for event in all_events(session):
            print_json(event, indent=None)
        return
    progress, events = Progress(messages=True, history=True), [event async for event in all_events(session)]
    rewinds = Rewinds().fold(events)
    for event in events:
        if isinstance(event, ev.TurnStarted) and rewinds.dropped(event.seq):
            echo("── The next turn was rewound: the model no longer has it. ──", fg="yellow")
        # Here the progress lines are the command's output, so they go to stdout.
        with redirect_stderr(sys.stdout):
            progress(event)
    for message in progress.model.queued.values():
        echo(f"> {message.text} (queued)", bold=True)


@sessions.command()
@session_command(required=True)
@events_option
@wait_option
async def resume(session: Session, as_json: bool, wait: bool) -> int | None:
    """Resume a paused turn, and follow it."""
    info = await session.info()
    if info.status == "idle":
        echo_err(f'Nothing is paused. To go on: harness run --session {short_id(session.id)} "your message"')
        return None
    if info.stop_reason in ("awaiting_human", "awaiting_child"):
        return await follow_turn(session, session.follow, as_json=as_json, wait=wait)
    await session.resume()
    return await follow_turn(session, session.follow, as_json=as_json, wait=wait, after=info.last_seq)


@sessions.command()
@session_command(required=True)
async def cancel(session: Session) -> None:
    """Cancel the turn and any queued messages."""
    await session.cancel()


@sessions.command()
@session_command(required=True)
async def compact(session: Session) -> None:
    """Summarise the conversation to free context."""
    Progress()(await session.compact())


@sessions.command()
@session_command(required=True)
@json_option
async def context(session: Session, as_json: bool) -> None:
    """Show what fills a session's context window."""
    use = await session.context()
    print_json(use) if as_json else show_context(use)


@sessions.command()
@session_command(required=True)
async def reload(session: Session) -> None:
    """Read a session's instruction files again."""
    found = await session.reload_instructions()
    Progress()(ev.Instructions(found.files, found.warnings, found.text))
    echo_err("Reloaded.")


@sessions.command()
@session_command(required=True)
@click.argument("title")
async def rename(session: Session, title: str) -> None:
    """Give a session a title."""
    await session.configure(title=title)


@sessions.command()
@click.argument("session_id", metavar="ID")
@click.argument("folder", default=".")
@client_command
async def move(client: Client, session_id: str, folder: str) -> None:
    """Update a session's folder after it has moved. The default is the current folder."""
    session = await client.session(session_id)
    info = await session.configure(folder=client.absolute(folder))
    echo_err(f"{short_id(session.id)} now works in {info.folder}.")
    if info.stop_reason == "interrupted":
        echo_err(f"To continue its turn: harness sessions resume {short_id(session.id)}")


@sessions.command()
@session_command(required=True)
@click.option("--at", "seq", type=click.IntRange(1), metavar="SEQ", help="Copy only up to this event.")
async def fork(session: Session, seq: int | None) -> None:
    """Copy a session, and print the copy's id."""
    echo((await session.fork(seq)).id)


@sessions.command()
@session_command(required=True)
async def delete(session: Session) -> None:
    """Delete a session permanently. The project's files stay as they are."""
    title = (await session.info()).title
    await session.delete()
    echo_err(f"Deleted {short_id(session.id)}: {title or 'untitled'}")
