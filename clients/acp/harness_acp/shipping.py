"""`/commit` and `/push` in an editor, which shows what they would do and then asks."""

import asyncio
from collections.abc import Coroutine
from typing import Any

from harness import HarnessError, InvalidParams
from harness import git_commands as shared
from harness_acp.markdown import fenced, inline_code
from harness_acp.thread import Thread
from harness_protocol.shipping import UnsandboxedCode


async def run_commit_command(thread: Thread, message: str, branch: str | None = None) -> None:
    git, say = thread.session.git, thread.transcript.send_text
    preview = await git.preview_commit(new_branch=bool(branch))
    if earlier := shared.with_earlier_work(preview):
        question = inline_code(shared.earlier_work_question(earlier))
        if await thread.confirm(question, "Include it", "Leave those files out"):
            preview = await git.preview_commit([*preview.chosen, *earlier], new_branch=bool(branch))
    parts = preview.diff and fenced(preview.diff, "diff"), fenced("\n".join(shared.commit_lines(preview)))
    await say("\n\n".join(filter(None, parts)) + "\n\n")
    if not preview.chosen:
        await thread.transcript.note(
            "No file is chosen. `harness commit --file PATH` commits any that has changed."
        )
        return
    command = f"/worktree branch {branch} MESSAGE" if branch else "/commit MESSAGE"
    try:
        message = message or preview.message or await git.propose_message(preview, new_branch=bool(branch))
    except HarnessError as error:
        raise HarnessError(f"{error.message} To give your own: {command}") from error
    await say(f"{fenced(message)}\n\nFor another message, cancel and write {inline_code(command)}.\n\n")
    if await _agrees(thread, shared.commit_question(preview, branch), "Commit", preview.unsandboxed):
        await _run(thread, git.commit(preview, message, branch=branch, allow_unsandboxed=True))
    else:
        await thread.transcript.note(shared.NOT_COMMITTED)


async def run_push_command(thread: Thread, rest: str) -> None:
    if len(words := rest.split()) > 2:
        raise InvalidParams("Write /push, /push BRANCH or /push BRANCH REMOTE.")
    preview = await thread.session.git.preview_push(*words)
    await thread.transcript.send_text(fenced("\n".join(shared.push_lines(preview))) + "\n\n")
    if not shared.has_news(preview):
        return
    if await _agrees(thread, shared.push_question(preview), "Push", preview.unsandboxed):
        await _run(thread, thread.session.git.push(preview, allow_unsandboxed=True))
    else:
        await thread.transcript.note(shared.NOT_PUSHED)


async def _run(thread: Thread, work: Coroutine[Any, Any, object]) -> None:
    task = thread.git_task = asyncio.create_task(work)
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()


async def _agrees(thread: Thread, question: str, yes: str, code: UnsandboxedCode | None) -> bool:
    if code:
        parts = code.diff and fenced(code.diff, "diff"), inline_code(shared.unsandboxed_line(code))
        await thread.transcript.send_text("\n\n".join(filter(None, parts)) + "\n\n")
        if not await thread.confirm(shared.ALLOW_UNSANDBOXED, "Allow it", "Cancel"):
            return False
    return bool(await thread.confirm(inline_code(question), yes, "Cancel"))
