"""Slash commands that commit and push a session's work."""

import asyncio
import time
from collections.abc import Coroutine
from typing import Any, TypeVar

from harness import HarnessError, InvalidParams
from harness import git_commands as shared
from harness_cli.chat import diffs
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint, paint_lines
from harness_cli.chat.transcript import Running
from harness_cli.chat.wrapping import wrap
from harness_cli.input.commit_message import edit_message
from harness_cli.output.screen import escape_line
from harness_protocol.shipping import GIT_ITEM, CommitPreview, UnsandboxedCode

T = TypeVar("T")


async def commit(chat: Chat, message: str, branch: str | None = None) -> None:
    """Commit the session's changes; /commit MESSAGE"""
    git, new_branch = chat.session.git, bool(branch)
    preview = await git.preview_commit(new_branch=new_branch)
    _show(chat, preview)
    if not preview.chosen and not branch and (await chat.session.info()).worktree:
        chat.transcript.note(
            "The worktree's changes are not in the project. /worktree branch NAME commits them."
        )
    if not preview.files:
        return
    message, proposed = message or preview.message or "", False
    while True:
        if preview.chosen and not message and not proposed:
            message, proposed = await _propose(chat, preview, new_branch), True
        if message:
            chat.transcript.block(wrap([paint("Message:", "bold"), *paint_lines(message)]))
        # Enter alone cancels, so that type-ahead cannot commit.
        choices = {"": "Cancel", **({"commit": "Commit"} if message and preview.chosen else {})}
        choices |= {"edit": "Edit the message", "files": "Choose the files"}
        match await chat.pick(shared.commit_question(preview, branch), choices):
            case "commit" if await _consents(chat, preview.unsandboxed):
                break
            case "edit":
                message = await edit_message(message, chat.display.edit)
            case "files":
                preview = await git.preview_commit(await _choose_files(chat, preview), new_branch=new_branch)
                _show(chat, preview)
            case _:
                chat.transcript.note(shared.NOT_COMMITTED)
                return
    try:
        await _running(
            chat, "Committing", git.commit(preview, message, branch=branch, allow_unsandboxed=True)
        )
    except HarnessError:
        chat.restore_draft(f"/worktree branch {branch} {message}" if branch else f"/commit {message}")
        raise


async def push(chat: Chat, rest: str) -> None:
    """Push the branch, after showing what goes where; /push BRANCH [REMOTE]"""
    if len(words := rest.split()) > 2:
        raise InvalidParams("Write /push, /push BRANCH or /push BRANCH REMOTE.")
    preview = await chat.session.git.preview_push(*words)
    chat.transcript.block(wrap([paint(line) for line in shared.push_lines(preview)]))
    if not shared.has_news(preview):
        return
    if await chat.confirm(shared.push_question(preview), yes="Push", no="Cancel") and await _consents(
        chat, preview.unsandboxed
    ):
        await _running(chat, "Pushing", chat.session.git.push(preview, allow_unsandboxed=True))
    else:
        chat.transcript.note(shared.NOT_PUSHED)


def _show(chat: Chat, preview: CommitPreview) -> None:
    diff = [*diffs.render(preview.diff, names=True), ""] if preview.diff else []
    chat.transcript.block([*diff, *wrap([paint(line) for line in shared.commit_lines(preview)])])


async def _propose(chat: Chat, preview: CommitPreview, new_branch: bool) -> str:
    try:
        return (
            await _running(
                chat, "Writing a message", chat.session.git.propose_message(preview, new_branch=new_branch)
            )
            or ""
        )
    except HarnessError as error:
        chat.transcript.note(error.message, "yellow")
        return ""


async def _choose_files(chat: Chat, preview: CommitPreview) -> list[str]:
    chosen = set(preview.chosen)
    while True:
        rows = {
            each.path: f"[{'x' if each.path in chosen else ' '}] {escape_line(each.path)}"
            for each in preview.files
        }
        if not (picked := await chat.pick("Add or remove a file", {"": "Done", **rows})):
            return sorted(chosen)
        chosen ^= {picked}


async def _consents(chat: Chat, code: UnsandboxedCode | None) -> bool:
    if not code:
        return True
    diff = diffs.render(code.diff, names=True) if code.diff else []
    chat.transcript.block([*diff, *wrap([paint(shared.unsandboxed_line(code), "yellow")])])
    return await chat.confirm(shared.ALLOW_UNSANDBOXED, yes="Allow it", no="Cancel")


async def _running(chat: Chat, label: str, work: Coroutine[Any, Any, T]) -> T | None:
    """Shows a spinner while `work` runs. Returns None if Escape stops it, as it does a `!` command."""
    running, task = chat.transcript.running, asyncio.create_task(work)
    running[GIT_ITEM], earlier, chat.shell_task = Running(label, time.time()), chat.shell_task, task
    try:
        await asyncio.wait([task])
    finally:
        running.pop(GIT_ITEM, None)
        chat.shell_task = earlier
    return None if task.cancelled() else task.result()
