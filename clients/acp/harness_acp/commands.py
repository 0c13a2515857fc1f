"""The slash commands that the bridge offers in an editor. Each one's docstring is its line in the menu."""

import asyncio
from collections.abc import Awaitable, Callable, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any

from acp import schema as acp

from harness import Forbidden, HarnessError, InvalidParams
from harness.folder_commands import add_folder, remove_folder
from harness.formatting import conflict_lines, escape_invisible, left_out_lines, plural, shorten
from harness.git_commands import YIELDING, branch_and_message, has_own_command
from harness.slash_commands import (
    NO_CHANGES,
    NOT_DISCARDED,
    change_worktree,
    describe_skills,
    describe_status,
    describe_usage,
    keep_check,
    run_mcp_command,
)
from harness_acp.jobs import run_jobs_command
from harness_acp.markdown import fenced, inline_code
from harness_acp.message import Block, Message, from_blocks
from harness_acp.shipping import run_commit_command, run_push_command
from harness_acp.thread import Thread
from harness_acp.undo import run_rewind_command, run_undo_command
from harness_protocol import methods
from harness_protocol.params import Params
from harness_protocol.values import SLASH_COMMAND, SlashCommand

Action = Callable[[Thread, str], Awaitable[acp.StopReason | None]]


@dataclass(frozen=True)
class Command:
    action: Action
    # Describes the argument. Empty if the command takes none, and in brackets if it is optional.
    hint: str
    # The command is offered only to a role that may call this.
    needs: methods.Method[Any, Any]


_COMMANDS: dict[str, Command] = {}
# The arguments that are left to a viewer or an approver.
_READ_ONLY_HINTS = {"worktree": "diff"}
# The chat's commands that are the editor's job here.
_LEFT_TO_EDITOR = {
    "new": "Start a new thread in your editor, or use /clear.",
    "resume": "Open the session from your editor's list of threads.",
    "copy": "Copy the reply from your editor's panel.",
    **dict.fromkeys(("exit", "quit"), "Close the thread in your editor. /stop cancels a running turn."),
}


async def _menu(thread: Thread) -> acp.AvailableCommandsUpdate:
    available = [
        SlashCommand(name, each.action.__doc__ or "", _hint(thread, name))
        for name, each in _COMMANDS.items()
        if thread.client.may(each.needs)
    ]
    with suppress(HarnessError):
        reserved = _COMMANDS.keys() - YIELDING
        own = {
            each.name: each for each in await thread.session.commands(reserved) if each.name not in reserved
        }
        available = [*(each for each in available if each.name not in own), *own.values()]
    menu = [
        acp.AvailableCommand(
            name=each.name,
            description=shorten(each.description),
            input=acp.AvailableCommandInput(acp.UnstructuredCommandInput(hint=each.hint))
            if each.hint
            else None,
        )
        for each in available
    ]
    return acp.AvailableCommandsUpdate(available_commands=menu)


def _hint(thread: Thread, name: str) -> str:
    if name == "jobs" and not thread.session.jobs.may_preview:
        return f"[output NUMBER [--follow]{' | stop NUMBER' if thread.session.jobs.may_stop else ''}]"
    return _COMMANDS[name].hint if thread.client.is_owner else _READ_ONLY_HINTS.get(name, "")


def _offered(thread: Thread) -> list[str]:
    return [each.name for each in thread.menu.available_commands] if thread.menu else []


async def send_menu(thread: Thread) -> None:
    thread.menu = await _menu(thread)
    await thread.send(thread.menu)
    # Zed misses a menu that comes while it is still building its view, and then refuses every command.
    for seconds in (0.5, 3):
        await asyncio.sleep(seconds)
        await thread.send(thread.menu)


async def run(thread: Thread, blocks: Sequence[Block]) -> acp.StopReason:
    """Runs an editor's prompt: a slash command of the bridge, or else a message for the daemon."""
    message = from_blocks(blocks, thread.folder, {*_COMMANDS, *_LEFT_TO_EDITOR, *_offered(thread)})
    async with thread.outbox.prompt():
        cancels = thread.cancels
        is_ready = not thread.open_files or await thread.open_files.before_prompt(message.paths)
        if not is_ready or thread.cancels != cancels:
            return "cancelled"
        return await _run(thread, message)


async def _run(thread: Thread, message: Message) -> acp.StopReason:
    call = SLASH_COMMAND.fullmatch(message.text.strip())
    if call and call[1] in _LEFT_TO_EDITOR and call[1] not in _offered(thread):
        await thread.transcript.note(_LEFT_TO_EDITOR[call[1]])
        return "end_turn"
    is_skill = (
        call
        and call[1] in YIELDING
        and thread.client.is_owner
        and await has_own_command(thread.session, call[1])
    )
    if not call or is_skill or not (command := _COMMANDS.get(call[1])):
        outcome = await thread.prompt(message)
        # The turn may have saved a skill.
        if (menu := await _menu(thread)) != thread.menu:
            thread.menu = menu
            await thread.send(menu)
        return outcome
    if not thread.client.may(command.needs):
        raise Forbidden(f"/{call[1]} needs the {command.needs.role} role, which this device does not have.")
    if bool(call[2]) != bool(command.hint) and not command.hint.startswith("["):
        raise InvalidParams(f"/{call[1]} takes {command.hint or 'nothing'} after it.")
    thread.follow()
    rest = call[2] or ""
    # An editor's link to a file arrives as an @mention.
    rest = next((path for path in message.paths if rest.strip() == f"@{path}"), rest)
    stop_reason = await command.action(thread, rest)
    await thread.catch_up()
    return stop_reason or "end_turn"


def _command(
    hint: str = "", needs: methods.Method[Any, Any] = methods.SESSION_CONFIGURE
) -> Callable[[Action], Action]:
    def register(action: Action) -> Action:
        _COMMANDS[action.__name__.replace("_", "-")] = Command(action, hint, needs)
        return action

    return register


@_command(needs=methods.SESSION_SUBSCRIBE)
async def go(thread: Thread, _: str) -> acp.StopReason:
    """Show what you missed, and carry on with the turn"""
    return await thread.resume()


@_command(needs=methods.SESSION_CANCEL)
async def stop(thread: Thread, _: str) -> None:
    """Cancel the turn, wherever it was started"""
    idle = (await thread.session.info()).status == "idle"
    await thread.session.cancel()
    await thread.transcript.note("No turn is running." if idle else "Cancelled.")


@_command("the folder's new absolute path")
async def move(thread: Thread, folder: str) -> None:
    """Update the session's folder after it has moved"""
    info = await thread.session.configure(folder=folder)
    paused = " /go carries on with the turn." if info.stop_reason == "interrupted" else ""
    await thread.transcript.note(f"The session now works in {info.folder}.{paused}")


@_command("[PATH]")
async def add_dir(thread: Thread, path: str) -> None:
    """Let this session use a folder outside the project, or list those added"""
    if message := await add_folder(thread.session, path):
        await thread.transcript.note(message)


@_command("an added folder")
async def remove_dir(thread: Thread, path: str) -> None:
    """Take an added folder back"""
    await remove_folder(thread.session, path)


@_command()
async def compact(thread: Thread, _: str) -> acp.StopReason:
    """Summarise the conversation to free up context"""
    return await thread.compact()


@_command("[all]", methods.SESSION_DIFF)
async def diff(thread: Thread, which: str) -> None:
    """Show the session's changes, or all uncommitted work"""
    if which.strip() == "all":
        tree = await thread.session.uncommitted()
        parts = [tree.diff and fenced(tree.diff, "diff"), *map(inline_code, left_out_lines(tree.left_out))]
        await thread.transcript.send_text("\n\n".join(filter(None, parts)) or "Nothing is uncommitted.")
        return
    if which.strip():
        raise InvalidParams("/diff takes `all`, or nothing.")
    found = await thread.session.diff()
    await thread.transcript.send_text(fenced(found.diff, "diff") if found.paths else NO_CHANGES)


@_command("[COMMAND]")
async def check(thread: Thread, command: str) -> None:
    """Keep the model's test command, or another, as the project's check"""
    await thread.transcript.note(await keep_check(thread.session, command))


@_command("[FILE]")
async def undo(thread: Thread, file: str) -> None:
    """Undo the last turn's file changes, or the last change to one file"""
    await run_undo_command(thread, file)


@_command("[N [files | conversation]]")
async def rewind(thread: Thread, rest: str) -> None:
    """List the turns, or return the files and the conversation to just before one"""
    await run_rewind_command(thread, rest)


@_command()
async def redo(thread: Thread, _: str) -> None:
    """Take back the last undo or rewind"""
    if not await thread.session.redo():
        await thread.transcript.note("There is nothing to redo.")


@_command("diff, accept, update, discard, restore or branch NAME", methods.WORKTREE_DIFF)
async def worktree(thread: Thread, action: str) -> None:
    """Review the changes of a session that works in a git worktree"""
    if action.split()[:1] == ["branch"]:
        branch, text = branch_and_message(action.removeprefix("branch"))
        await run_commit_command(thread, text, branch)
        return
    if action == "diff":
        found = await thread.session.worktree.diff()
        thread.shown_worktree_version = found.version
        text = fenced(found.diff, "diff") if found.paths else "There is nothing to accept."
        await thread.transcript.send_text(text)
        if found.conflicts:
            await thread.transcript.note("\n".join(conflict_lines(found.conflicts)))
        return
    confirm = partial(_confirm_discard, thread)
    message = await change_worktree(thread.session, action, thread.shown_worktree_version, confirm)
    if message != NOT_DISCARDED:
        thread.shown_worktree_version = None
    if message:
        await thread.transcript.note(message)


async def _confirm_discard(thread: Thread, paths: list[str]) -> bool:
    names = fenced(escape_invisible("\n".join(paths)))
    await thread.transcript.send_text(f"These changes are not accepted:\n\n{names}\n\n")
    question = f"Discard the changes to {plural(len(paths), 'file')}, {inline_code(', '.join(paths))}"
    return bool(await thread.confirm(question, "Discard them", "Keep them"))


@_command("[MESSAGE]", methods.GIT_COMMIT)
async def commit(thread: Thread, message: str) -> None:
    """Commit the session's changes"""
    await run_commit_command(thread, message)


@_command("[BRANCH [REMOTE]]", methods.GIT_PUSH)
async def push(thread: Thread, rest: str) -> None:
    """Push the branch, after showing what goes where"""
    await run_push_command(thread, rest)


@_command("provider/model")
async def model(thread: Thread, name: str) -> None:
    """Change to a model that the selector does not list"""
    await thread.transcript.note(f"The model is {(await thread.session.configure(model=name)).model}.")


@_command("[NAME | enable NAME [TOOL] | disable NAME [TOOL]]")
async def mcp(thread: Thread, rest: str) -> None:
    """Show the MCP servers' health, or turn one or its tools on or off"""
    await thread.transcript.send_text(fenced(await run_mcp_command(thread.session, rest)))


@_command("[output NUMBER [--follow] | stop NUMBER | open NUMBER [--port N]]", methods.JOB_LIST)
async def jobs(thread: Thread, rest: str) -> acp.StopReason:
    """List the background jobs, or show one's output, stop it or open its port"""
    return await run_jobs_command(thread, rest)


@_command(needs=methods.SESSION_GET)
async def status(thread: Thread, _: str) -> None:
    """Show the session's folder, model, mode and context, and how to open it in a terminal"""
    await thread.transcript.send_text(fenced(await describe_status(thread.client, thread.session)))


@_command(needs=methods.USAGE_GET)
async def usage(thread: Thread, _: str) -> None:
    """Show tokens and cost: here, today and for 30 days"""
    await thread.transcript.send_text(fenced(await describe_usage(thread.client, thread.session)))


@_command()
async def skills(thread: Thread, _: str) -> None:
    """List the skills and command files"""
    await thread.transcript.send_text(fenced(await describe_skills(thread.session, _offered(thread))))


@_command()
async def config(thread: Thread, _: str) -> None:
    """Show your settings"""
    import tomlkit

    view = await thread.client.call(methods.SETTINGS_GET, Params())
    await thread.transcript.send_text(fenced(f"# {view.path}\n{tomlkit.dumps(view.values)}", "toml"))
    await thread.transcript.note("To change one, edit that file or run `harness config set KEY VALUE`.")


@_command()
async def clear(thread: Thread, _: str) -> None:
    """Make the model forget the conversation; the files stay"""
    # Only the editor can start a session in its place, so this one is rewound.
    if turns := await thread.session.turns():
        await thread.session.rewind(turns[0].turn, "conversation")
    else:
        await thread.transcript.note("There is nothing to clear.")
