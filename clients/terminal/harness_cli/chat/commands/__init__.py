"""The chat's table of slash commands. Each one's docstring is its line in the menu."""

import difflib
import inspect
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.resources import files
from typing import Any

from harness import InvalidParams
from harness.git_commands import YIELDING, has_own_command
from harness_cli import hints
from harness_cli.chat.chat import Chat
from harness_cli.chat.commands import changes, folders, info, jobs, sessions, setup, shipping, turns
from harness_cli.chat.paint import paint, paint_lines
from harness_cli.chat.wrapping import wrap
from harness_protocol.values import SLASH_COMMAND

Command = Callable[[Chat, str], Coroutine[Any, Any, None]]


async def _help(chat: Chat, _: str) -> None:
    """Show the keys and commands"""
    keys = files(__package__).joinpath("help.txt").read_text("utf-8").strip()
    rows = [
        paint(f"/{name:12}  ", "cyan") + paint(description) for name, description in chat.commands.items()
    ]
    chat.transcript.block(wrap([*paint_lines(keys), "", *rows]))


async def _quit(chat: Chat, _: str) -> None:
    """Quit the chat; a running turn continues"""
    chat.display.app.exit()


# The commands, in the menu's order.
COMMANDS: dict[str, Command] = {
    "help": _help,
    "new": sessions.new,
    "clear": sessions.clear,
    "resume": sessions.resume,
    "agents": sessions.agents,
    "jobs": jobs.jobs,
    "model": turns.model,
    "mode": turns.mode,
    "effort": turns.effort,
    "plan": turns.plan,
    "go": turns.go,
    "compact": turns.compact,
    "context": turns.context,
    "status": info.status,
    "cost": turns.cost,
    "usage": info.usage,
    "trace": turns.trace,
    "diff": changes.diff,
    "check": changes.check,
    "undo": changes.undo,
    "rewind": changes.rewind,
    "redo": changes.redo,
    "worktree": changes.worktree,
    "commit": shipping.commit,
    "push": shipping.push,
    "fork": sessions.fork,
    "rename": sessions.rename,
    "move": sessions.move,
    "add-dir": folders.add,
    "remove-dir": folders.remove,
    "copy": info.copy,
    "export": sessions.export,
    "older": sessions.older,
    "mcp": setup.mcp,
    "permissions": setup.permissions,
    "instructions": setup.instructions,
    "skills": info.skills,
    "memory": setup.memory,
    "settings": setup.settings,
    "config": setup.settings,
    "quit": _quit,
    "exit": _quit,
}


def descriptions() -> dict[str, str]:
    return {name: function.__doc__ or "" for name, function in COMMANDS.items()}


def find(text: str) -> Callable[[Chat], Coroutine[Any, Any, None]] | None:
    """Returns the handler for a typed slash command, or None if the text is a message or a path."""
    if not (match := SLASH_COMMAND.fullmatch(text)):
        return None
    function = COMMANDS.get(match[1])
    # A command that takes no argument names its second parameter `_`.
    if not function or (match[2] and "_" in inspect.signature(function).parameters):
        function = partial(_send_to_daemon, match[1])
    elif match[1] in YIELDING:
        function = partial(_prefer_skill, match[1])
    return lambda chat: function(chat, match[2] or "")


async def _prefer_skill(name: str, chat: Chat, rest: str) -> None:
    await chat.ready.wait()
    if await has_own_command(chat.session, name):
        await chat.send(f"/{name} {rest}".rstrip(), "queue", typed=rest, expand=True)
    else:
        await COMMANDS[name](chat, rest)


async def _send_to_daemon(name: str, chat: Chat, rest: str) -> None:
    text = f"/{name} {rest}".rstrip()
    await chat.ready.wait()
    if name in COMMANDS:
        chat.restore_draft(text)
        raise InvalidParams(f"/{name} takes nothing after it.")
    try:
        # The menu may be out of date, so the daemon decides whether the command exists.
        return await chat.send(text, "queue", typed=rest, expand=True)
    except InvalidParams as error:
        if error.kind != "unknown_command":
            raise
    if hint := hints.SLASH_COMMANDS.get(name):
        raise InvalidParams(f"There is no /{name}. {hint}")
    similar = difflib.get_close_matches(name, chat.commands, 1)
    raise InvalidParams(
        f"There is no /{name}. " + (f"Did you mean /{similar[0]}?" if similar else "See /help.")
    )
