"""`harness sessions`."""

import sys
from contextlib import redirect_stderr
from pathlib import Path

import click

from harness import Client, SessionInfo
from harness import events as ev
from harness.formatting import dollars
from harness_cli.commands.follow import events_option, follow, wait_option
from harness_cli.common import connected, every_event, json_option, print_json
from harness_cli.output.progress import Progress
from harness_cli.output.screen import complain, note, one_line, say, short, table, when
from harness_protocol.results import ContextUse

session_argument = click.argument("session_id", metavar="ID")


@click.group(invoke_without_command=True)
@click.option("--here", is_flag=True, help="Only those of the current folder.")
@click.option("--limit", type=click.IntRange(1), help="How many. The default is 20, or all with --json.")
@json_option
@connected
async def sessions(client: Client, here: bool, limit: int | None, as_json: bool) -> None:
    """List sessions, newest first, or act on one."""
    shown = limit or (None if as_json else 20)
    found = await client.sessions("." if here else None, limit=shown and shown + 1)
    if as_json:
        print_json(found[:shown])
    elif not found:
        note('No sessions yet. Start one with: harness run "your task"')
    else:
        table(("ID", "STATUS", "ACTIVE", "COST", "FOLDER", "TITLE"), [row(info) for info in found[:shown]])
        if shown and len(found) > shown:
            note("There are more: use --limit.", dim=True)


def row(info: SessionInfo) -> tuple[str, ...]:
    return (
        short(info.session_id),
        (info.verdict or info.status) if info.stop_reason in (None, "done") else info.stop_reason or "",
        when(info.updated),
        "?" if info.cost is None else dollars(info.cost),
        one_line(Path(info.folder).name, 24) if info.folder else "-",
        one_line("↳ " * bool(info.parent_id) + (info.title or ""), 60),
    )


@sessions.command()
@session_argument
@events_option
@connected
async def show(client: Client, session_id: str, as_json: bool) -> None:
    """Print a whole session."""
    session, progress = await client.session(session_id), Progress(messages=True)
    async for event in every_event(session):
        if as_json:
            print_json(event, indent=None)
            continue
        # Here the progress is the output that was asked for.
        with redirect_stderr(sys.stdout):
            progress(event)
            if isinstance(event, ev.TurnEnded) and event.error:
                complain(event.error.message)


@sessions.command()
@session_argument
@events_option
@wait_option
@connected
async def resume(client: Client, session_id: str, as_json: bool, wait: bool) -> int | None:
    """Go on with a paused turn, and follow it."""
    session = await client.session(session_id)
    info = await session.info()
    if info.status == "idle":
        note(f'Nothing is paused. To go on: harness run --session {short(session.id)} "your message"')
        return None
    if info.stop_reason in ("awaiting_human", "awaiting_child"):
        return await follow(session, session.follow, as_json=as_json, wait=wait)
    await session.resume()
    return await follow(session, session.follow, as_json=as_json, wait=wait, after=info.last_seq)


@sessions.command()
@session_argument
@connected
async def cancel(client: Client, session_id: str) -> None:
    """End a session's turn and withdraw its waiting messages."""
    await (await client.session(session_id)).cancel()


@sessions.command()
@session_argument
@connected
async def compact(client: Client, session_id: str) -> None:
    """Summarise a session's conversation, to make room in the model's window."""
    Progress()(await (await client.session(session_id)).compact())


@sessions.command()
@session_argument
@json_option
@connected
async def context(client: Client, session_id: str, as_json: bool) -> None:
    """Show what fills the model's window."""
    use = await (await client.session(session_id)).context()
    print_json(use) if as_json else show_context(use)


def show_context(use: ContextUse) -> None:
    rows = [*use.parts.items(), ("total", use.total)]
    whole = use.window or use.total
    table(
        ("PART", " TOKENS", "SHARE"), [(n.replace("_", " "), f"{t:7,}", f"{t / whole:5.0%}") for n, t in rows]
    )
    if use.window:
        say(f"The window is {use.window:,} tokens, and compaction starts past {use.compacts_at:,}.")
    else:
        say("The window's size is not known. Set `context_window` for the model.")


@sessions.command()
@session_argument
@connected
async def reload(client: Client, session_id: str) -> None:
    """Read a session's instruction files again."""
    found = await (await client.session(session_id)).reload_instructions()
    Progress()(ev.Instructions(found.files, found.warnings, found.text))
    note("Reloaded.")


@sessions.command()
@session_argument
@click.argument("title")
@connected
async def rename(client: Client, session_id: str, title: str) -> None:
    """Give a session a title."""
    await (await client.session(session_id)).configure(title=title)


@sessions.command()
@session_argument
@click.argument("folder", default=".")
@connected
async def move(client: Client, session_id: str, folder: str) -> None:
    """Point a session at the new place of its folder. The default is the current folder."""
    session = await client.session(session_id)
    info = await session.configure(folder=client.absolute(folder))
    note(f"{short(session.id)} now works in {info.folder}.")
    if info.stop_reason == "interrupted":
        note(f"To go on with its turn: harness sessions resume {short(session.id)}")


@sessions.command()
@session_argument
@click.option("--at", "seq", type=click.IntRange(1), metavar="SEQ", help="Copy only up to this event.")
@connected
async def fork(client: Client, session_id: str, seq: int | None) -> None:
    """Copy a session, and print the copy's id."""
    say((await (await client.session(session_id)).fork(seq)).id)


@sessions.command()
@session_argument
@connected
async def delete(client: Client, session_id: str) -> None:
    """Remove a session for good. The project's files stay as they are."""
    session = await client.session(session_id)
    title = (await session.info()).title
    await session.delete()
    note(f"Deleted {short(session.id)}: {title or 'untitled'}")
