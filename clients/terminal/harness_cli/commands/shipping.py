"""`harness commit` and `harness push`."""

import asyncio
from collections.abc import Awaitable
from contextlib import aclosing, suppress

import click

from harness import HarnessError, InvalidParams, Session
from harness import git_commands as shared
from harness_cli.commands.changes import print_diff
from harness_cli.common import DONE, ERROR, json_option, session_command
from harness_cli.input import keyboard
from harness_cli.input.commit_message import edit_message
from harness_cli.input.editor import open_editor
from harness_cli.output.screen import echo, echo_err, escape_line, print_json
from harness_protocol.events import GitResult
from harness_protocol.notifications import Delta
from harness_protocol.shipping import GIT_ITEM, UnsandboxedCode

_yes = click.option("--yes", is_flag=True, help="Do not ask.")
_allow = click.option(
    "--allow-unsandboxed", is_flag=True, help="Let git's hooks run code that a model may have changed."
)


@click.command()
@session_command()
@click.option("-m", "--message", help="The commit message. By default the model proposes one.")
@click.option(
    "--file",
    "files",
    multiple=True,
    metavar="PATH",
    help="A file to commit, from the repository's top. By default, the session's.",
)
@click.option(
    "--branch", metavar="NAME", help="Put the changes of the session's worktree on this new branch."
)
@_yes
@_allow
@json_option
async def commit(
    session: Session,
    message: str | None,
    files: tuple[str, ...],
    branch: str | None,
    yes: bool,
    allow_unsandboxed: bool,
    as_json: bool,
) -> int:
    """Commit a session's changes, with git's hooks. Whatever else is staged stays staged."""
    preview = await session.git.preview_commit(files or None, new_branch=bool(branch))
    if unknown := [name for name in files if name not in preview.chosen]:
        raise InvalidParams(
            f"{escape_line(unknown[0])} has no change to commit. Name it from the repository's top."
        )
    if not files and (earlier := shared.with_earlier_work(preview)):
        question = shared.earlier_work_question(earlier)
        if yes:
            raise InvalidParams(
                f"{question} --yes does not answer that. Name each file to commit with --file."
            )
        if keyboard.is_interactive() and await keyboard.confirm(question):
            preview = await session.git.preview_commit([*preview.chosen, *earlier], new_branch=bool(branch))
    if preview.diff and not as_json:
        print_diff(preview.diff)
    echo_err("\n".join(shared.commit_lines(preview)))
    if not preview.chosen:
        hint = (
            "--branch NAME takes its worktree's"
            if not branch and (await session.info()).worktree
            else "--file PATH chooses one"
        )
        echo_err(f"No file is chosen. {hint}.")
        return ERROR
    if not _may_ask(yes) or not await _consents(preview.unsandboxed, allow_unsandboxed):
        return ERROR
    try:
        message = (
            message or preview.message or await session.git.propose_message(preview, new_branch=bool(branch))
        )
    except HarnessError as error:
        if yes:
            raise HarnessError(f"{error.message} Give the message with -m.") from error
        echo_err(error.message, fg="yellow")
        message = await keyboard.ask("Commit message:") or ""
    while message and not yes:
        echo_err(f"\n{message}\n")
        answer = await keyboard.ask(
            f"{shared.commit_question(preview, branch)} [y/n/e to edit the message]", fresh=True
        )
        if (answer := (answer or "").lower()) in ("y", "yes"):
            break
        message = await edit_message(message, open_editor) if answer == "e" else ""
    if not message:
        echo_err(shared.NOT_COMMITTED)
        return ERROR
    try:
        work = session.git.commit(preview, message, branch=branch, allow_unsandboxed=True)
        return await _run(session, work, as_json)
    except HarnessError:
        echo_err(f"The message was:\n{message}\n")
        raise


@click.command()
@session_command()
@click.option(
    "--branch",
    metavar="NAME",
    help="The branch to push. The default is the worktree's, or else the current one.",
)
@click.option("--remote", metavar="NAME", help="The remote. The default is the branch's own, or else origin.")
@_yes
@_allow
@json_option
async def push(
    session: Session,
    branch: str | None,
    remote: str | None,
    yes: bool,
    allow_unsandboxed: bool,
    as_json: bool,
) -> int:
    """Push a branch, after asking. It never force-pushes."""
    preview = await session.git.preview_push(branch, remote)
    echo_err("\n".join(shared.push_lines(preview)))
    if not shared.has_news(preview):
        if as_json:
            print_json(None)
        return DONE
    if not _may_ask(yes) or not await _consents(preview.unsandboxed, allow_unsandboxed):
        return ERROR
    if not yes and not await keyboard.confirm(shared.push_question(preview)):
        echo_err(shared.NOT_PUSHED)
        return ERROR
    return await _run(session, session.git.push(preview, allow_unsandboxed=True), as_json)


def _may_ask(yes: bool) -> bool:
    if not yes and not keyboard.is_interactive():
        echo_err("To go ahead, add --yes.")
        return False
    return True


async def _consents(code: UnsandboxedCode | None, allowed: bool) -> bool:
    if not code or allowed:
        return True
    echo_err(f"{code.diff}{shared.unsandboxed_line(code)}", fg="yellow")
    if not keyboard.is_interactive():
        echo_err("To allow that, add --allow-unsandboxed.")
        return False
    return await keyboard.confirm(shared.ALLOW_UNSANDBOXED)


async def _run(session: Session, work: Awaitable[GitResult], as_json: bool) -> int:
    """Shows git's output as it comes, and then the result."""
    shown = ""

    async def follow() -> None:
        nonlocal shown
        with suppress(HarnessError):
            async with aclosing(session.updates((await session.info()).last_seq)) as updates:
                async for update in updates:
                    if isinstance(update, Delta) and update.item_id == GIT_ITEM:
                        echo(update.text, end="", err=True)
                        shown += update.text

    following = asyncio.create_task(follow())
    try:
        result = await work
    finally:
        following.cancel()
        await asyncio.wait([following])
    if as_json:
        print_json(result)
    else:
        # The result repeats what was streamed, or its end if it was long.
        rest = "" if shown.rstrip().endswith(result.output) else result.output.removeprefix(shown.strip())
        gap = "\n" if shown and not shown.endswith("\n") and not rest else ""
        text = gap + f"{rest}\n{result.message}".strip()
        echo_err(text, fg=None if result.status == "ok" else "red")
    return DONE if result.status == "ok" else ERROR
