import os
from contextlib import suppress

import click

from harness import Client, HarnessError, InvalidParams, NotFound, Session
from harness.formatting import conflict_lines
from harness_cli.commands.changes import print_diff
from harness_cli.common import DONE, ERROR, client_command, json_option, optional_session, session_command
from harness_cli.input import keyboard
from harness_cli.output.screen import (
    display_path,
    echo,
    echo_err,
    escape_line,
    one_line,
    print_json,
    print_table,
    short_id,
)
from harness_protocol.results import WorktreeOutcome
from harness_protocol.values import SessionInfo


def _with_worktree(client: Client, sessions: list[SessionInfo]) -> list[SessionInfo]:
    """Keeps the sessions whose worktree exists. One that was merged or discarded is gone until next used."""
    return [info for info in sessions if info.worktree and (client.is_remote or os.path.isdir(info.worktree))]


async def _worktree_session(client: Client, session_id: str | None) -> Session:
    if session_id is not None:
        return await client.session(session_id)
    # Of the sessions that share a worktree, use the latest that is not a subagent.
    found = sorted(_with_worktree(client, await client.sessions(".")), key=lambda info: bool(info.parent_id))
    ids = list({info.worktree: info.session_id for info in reversed(found)}.values())
    if not ids:
        raise NotFound("No session of this folder has a worktree. `harness worktree` lists them all.")
    if len(ids) > 1:
        raise InvalidParams(
            f"This folder has {len(ids)} worktrees. Add a session's id: `harness worktree` lists them."
        )
    return await client.session(ids[0])


@click.group(invoke_without_command=True)
@json_option
@client_command
async def worktree(client: Client, as_json: bool) -> None:
    """List the sessions that have a git worktree. Subcommands default to this folder's only one."""
    found = _with_worktree(client, await client.sessions())
    if as_json:
        print_json(found)
    elif not found:
        echo_err("No session has a worktree. Start one with: harness --worktree")
    else:
        rows = [
            (short_id(i.session_id), display_path(i.worktree or ""), one_line(i.title or "", 60))
            for i in found
        ]
        print_table(("ID", "WORKTREE", "TITLE"), rows)


@worktree.command()
@session_command(_worktree_session)
@json_option
async def diff(session: Session, as_json: bool) -> None:
    """Show the changes not yet accepted."""
    found = await session.worktree.diff()
    if as_json:
        print_json(found)
    elif not found.paths:
        echo_err("There is nothing to accept.")
    else:
        print_diff(found.diff)
        for line in conflict_lines(found.conflicts):
            echo_err(line, fg="yellow")


@worktree.command()
@session_command(_worktree_session)
@json_option
async def accept(session: Session, as_json: bool) -> int:
    """Merge the worktree's changes into the project. On a conflict it writes nothing, and exits 1."""
    return _report(await session.worktree.accept(), as_json)


@worktree.command()
@session_command(_worktree_session)
@json_option
async def update(session: Session, as_json: bool) -> int:
    """Merge the project's changes into the worktree. It marks conflicts there, and then exits 1."""
    return _report(await session.worktree.update(), as_json)


@worktree.command()
@session_command(_worktree_session)
@click.option("--yes", is_flag=True, help="Do not ask, even if some changes are not accepted.")
@json_option
async def discard(session: Session, yes: bool, as_json: bool) -> int:
    """Remove the worktree and its unaccepted changes. It can be restored for 7 days."""
    if yes:
        return _report(await session.worktree.discard(), as_json)
    shown = await session.worktree.diff()
    if shown.paths:
        echo_err(f"Not accepted in {short_id(session.id)}:")
        for path in shown.paths:
            echo_err(escape_line(f"  {path}"))
        if not keyboard.is_interactive():
            echo_err("To discard those changes, add --yes.")
            return ERROR
        if not await keyboard.confirm("Discard those changes?"):
            return ERROR
    return _report(await session.worktree.discard(shown.version), as_json)


@worktree.command()
@optional_session
@json_option
@client_command
async def restore(client: Client, session_id: str | None, as_json: bool) -> int:
    """Restore a worktree discarded within 7 days. With none to restore, it exits 1."""
    session = await (_last_discarded(client) if session_id is None else client.session(session_id))
    outcome = await session.worktree.restore()
    status = _report(outcome, as_json)
    return ERROR if outcome.seq is None else status


async def _last_discarded(client: Client) -> Session:
    """Finds the session of this folder whose worktree was discarded last."""
    found: dict[str, Session] = {}
    for info in await client.sessions("."):
        if info.worktree:
            session = await client.session(info.session_id)
            with suppress(HarnessError):
                if until := (await session.worktree.diff()).restorable_until:
                    found.setdefault(until, session)
    if not found:
        raise NotFound(
            "No session of this folder has a discarded worktree. If its session was deleted, "
            "its files are under worktrees/discarded in the Harness home, for 7 days."
        )
    return found[max(found)]


def _report(outcome: WorktreeOutcome, as_json: bool) -> int:
    if as_json:
        print_json(outcome)
    else:
        for path in outcome.paths:
            echo(path)
        echo_err(outcome.message, fg="yellow" if outcome.conflicts else None)
    return ERROR if outcome.conflicts else DONE
