"""The slash commands. Each one's docstring is its line in the menu."""

import difflib
import inspect
import os
import time
from collections.abc import Callable, Coroutine
from functools import partial
from importlib.resources import files
from pathlib import Path
from typing import Any, cast, get_args

from harness import HarnessError, InvalidParams, SessionInfo
from harness.mcp_words import mcp_command
from harness.words import MODES, conflict_lines, spending, step_line
from harness_cli.chat import diffs, export
from harness_cli.chat.chat import PAGE, Chat
from harness_cli.chat.paint import lines, paint
from harness_cli.chat.transcript import Running, Transcript
from harness_cli.config import parse_value, show_settings
from harness_cli.memory import edit_note, show_hits, show_notes
from harness_cli.permissions import show_permissions
from harness_cli.screen import near, short
from harness_cli.sessions import row, show_context
from harness_cli.traces.commands import only_turn, show_trace
from harness_protocol import methods
from harness_protocol.params import InSession, ListModels, Params, Revoke, SetSettings, Where
from harness_protocol.values import SLASH_COMMAND, Effort, InstructionFile, Mode

Command = Callable[[Chat, str], Coroutine[Any, Any, None]]
COMMANDS: dict[str, Command] = {}


def command(function: Command) -> Command:
    COMMANDS[function.__name__.strip("_")] = function
    return function


def descriptions() -> dict[str, str]:
    return {name: function.__doc__ or "" for name, function in COMMANDS.items()}


def find(text: str) -> Callable[[Chat], Coroutine[Any, Any, None]] | None:
    """None for a message, such as one that starts with a path."""
    if not (match := SLASH_COMMAND.fullmatch(text)):
        return None
    function = COMMANDS.get(match[1])
    # A command that takes nothing calls its second parameter `_`.
    if not function or (match[2] and "_" in inspect.signature(function).parameters):
        function = partial(_not_ours, match[1])
    return lambda chat: function(chat, match[2] or "")


async def _not_ours(name: str, chat: Chat, rest: str) -> None:
    text = f"/{name} {rest}".rstrip()
    await chat.ready.wait()
    if name in COMMANDS:
        chat.put_back(text)
        raise InvalidParams(f"/{name} takes nothing after it.")
    try:
        # The menu may be behind the files.
        return await chat.send(text, "queue", typed=rest, expand=True)
    except InvalidParams as error:
        if error.kind != "unknown_command":
            raise
    near_names = difflib.get_close_matches(name, chat.commands, 1)
    raise InvalidParams(
        f"There is no /{name}. " + (f"Did you mean /{near_names[0]}?" if near_names else "See /help.")
    )


async def shell(chat: Chat, text: str) -> None:
    transcript, chat.unused = chat.transcript, False
    transcript.running["own"] = Running(f"! {text}", time.time())
    try:
        await chat.session.shell(text)
    finally:
        transcript.running.pop("own", None)


@command
async def help_(chat: Chat, _: str) -> None:
    """Show the keys and commands"""
    rows = [paint(f"/{name:13}", "cyan") + paint(words) for name, words in chat.commands.items()]
    chat.transcript.block([*lines(_text("help.txt")), "", *rows])


@command
async def new(chat: Chat, _: str) -> None:
    """Start a new session"""
    await chat.join(await chat.create(), new=True)


@command
async def resume(chat: Chat, wanted: str) -> None:
    """Switch to another session"""
    if session_id := wanted or await pick_session(chat):
        await chat.join(await chat.client.session(session_id))


async def pick_session(chat: Chat) -> str | None:
    current = chat.footer.info and chat.footer.info.session_id
    found = {
        info.session_id: _label(info)
        for info in await chat.client.sessions(limit=1000, top_level=True)
        if info.session_id != current
    }
    if not found:
        raise InvalidParams("There is no other session.")
    return await chat.pick("Sessions", found)


@command
async def agents(chat: Chat, _: str) -> None:
    """Open a subagent, or go back to its parent"""
    if parent_id := (await chat.session.info()).parent_id:
        await chat.join(await chat.client.session(parent_id))
        return
    found = {info.session_id: _label(info) for info in await chat.session.children()}
    if not found:
        raise InvalidParams("This session has no subagents. Ask the agent to delegate something.")
    if session_id := await chat.pick("Subagents", found):
        await chat.join(await chat.client.session(session_id))
        chat.transcript.note("This is a subagent. /agents goes back to its parent.")


def _label(info: SessionInfo) -> str:
    name, state, active, _, folder, title = row(info)
    return f"{title or 'untitled'} · {folder} · {state} · {active} · {name}"


@command
async def model(chat: Chat, name: str) -> None:
    """Change this session's model"""
    if not name:
        provider = (await chat.session.info()).model.partition("/")[0]
        listed = await chat.client.call(methods.MODEL_LIST, ListModels(chat.client.env, provider))
        if not listed.models:
            raise InvalidParams(f"{provider} lists no models. Name one: /model provider/model")
        name = await chat.pick("Models", {each.model: each.model for each in listed.models}) or ""
    if name:
        await chat.session.configure(model=name)


@command
async def mode(chat: Chat, name: str) -> None:
    """Change what runs without asking"""
    if chosen := name or await chat.pick(
        "Modes", {mode: f"{mode:14}{words}" for mode, words in MODES.items()}
    ):
        await chat.session.configure(mode=cast(Mode, chosen))


@command
async def effort(chat: Chat, name: str) -> None:
    """Change how hard the model thinks"""
    if chosen := name or await chat.pick("Effort", {level: level for level in get_args(Effort)}):
        await chat.session.configure(effort=cast(Effort, chosen))


@command
async def plan(chat: Chat, task: str) -> None:
    """Plan a task first; or show the plan"""
    if task:
        await chat.send(f"/plan {task}", "queue", typed=task, expand=True)
        return
    rows = [paint(step_line(n, step)) for n, step in enumerate((await chat.session.plan()).steps, 1)]
    chat.transcript.block(rows or ["There is no plan. /plan TASK explores, and then proposes one."])


@command
async def go(chat: Chat, _: str) -> None:
    """Carry on with a paused turn"""
    await chat.session.resume()


@command
async def compact(chat: Chat, _: str) -> None:
    """Summarise, to make room"""
    await chat.client.call(methods.SESSION_COMPACT, InSession(chat.session.id))


@command
async def context(chat: Chat, _: str) -> None:
    """Show what fills the window"""
    use = await chat.session.context()
    with chat.display.captured(chat.transcript.block):
        show_context(use)


@command
async def cost(chat: Chat, _: str) -> None:
    """Show tokens and cost"""
    chat.transcript.block([paint(spending(await chat.session.info()))])


@command
async def trace(chat: Chat, which: str) -> None:
    """Show each step's time and cost; /trace all"""
    if which not in ("", "all") and not (which.isdecimal() and len(which) < 10):
        raise InvalidParams("/trace takes `all`, a turn's number, or nothing.")
    found = only_turn(await chat.session.trace(), int(which) if which.isdecimal() else None)
    with chat.display.captured(chat.transcript.block):
        show_trace(found, whole=bool(which))


@command
async def diff(chat: Chat, which: str) -> None:
    """Show the session's changes; /diff last"""
    found = await chat.session.diff()
    if which and found.turns:
        found = await chat.session.diff(found.turns[-1].turn_id)
    chat.transcript.block(diffs.numbered(found.diff, names=True) if found.paths else ["No changes."])


@command
async def undo(chat: Chat, _: str) -> None:
    """Put back the last turn's files"""
    if not await chat.session.undo():
        chat.transcript.note("There is nothing to undo.")


@command
async def redo(chat: Chat, _: str) -> None:
    """Take back the last undo"""
    if not await chat.session.redo():
        chat.transcript.note("There is nothing to redo.")


@command
async def worktree(chat: Chat, action: str) -> None:
    """Show its changes; accept, update, discard"""
    tree = chat.session.worktree
    if action not in ("", "diff", "accept", "update", "discard"):
        raise InvalidParams("After /worktree, write accept, update, discard or nothing.")
    if action in ("", "diff"):
        found = await tree.diff()
        rows = diffs.numbered(found.diff, names=True) if found.paths else ["There is nothing to accept."]
        chat.transcript.block([*rows, *(paint(line, "yellow") for line in conflict_lines(found.conflicts))])
        return
    if action == "discard" and (await tree.diff()).paths:
        choices = {"keep": "Keep them", "lose": "Discard them"}
        if await chat.pick("Lose the changes that were not accepted?", choices) != "lose":
            return
    outcome = await {"accept": tree.accept, "update": tree.update, "discard": tree.discard}[action]()
    if outcome.seq is None:
        chat.transcript.note(outcome.message)


@command
async def fork(chat: Chat, _: str) -> None:
    """Go on in a copy of this session"""
    original, chat.unused = chat.session.id, False
    await chat.join(await chat.session.fork())
    chat.transcript.note(f"This is a copy. /resume {short(original)} returns to the original.")


@command
async def rename(chat: Chat, title: str) -> None:
    """Give the session a title"""
    if not title:
        raise InvalidParams("Give the title: /rename Fix the login page")
    await chat.session.configure(title=title)


@command
async def export_(chat: Chat, name: str) -> None:
    """Save the session as Markdown"""
    path, text = (
        Path(os.path.expanduser(name or f"harness-{short(chat.session.id)}.md")),
        await export.as_markdown(chat.session),
    )
    try:
        with path.open("x", encoding="utf-8") as file:
            file.write(text)
    except OSError as error:
        raise HarnessError(
            f"Cannot write {path}: {error.strerror}. Name another file: /export FILE"
        ) from error
    chat.transcript.note(f"Saved {path}.")


@command
async def older(chat: Chat, _: str) -> None:
    """Show earlier history"""
    if not (events := await chat.session.events(before=chat.oldest, limit=5 * PAGE)):
        raise InvalidParams("There is nothing earlier.")
    chat.oldest = events[0].seq
    chat.transcript.block([paint(f"── earlier: events {events[0].seq:,} to {events[-1].seq:,} ──", "dim")])
    past = Transcript(chat.display.show, chat.me, folded=chat.transcript.folded)
    for event in events:
        past.event(event)
    chat.transcript.block([paint("── back to now ──", "dim")])


@command
async def mcp(chat: Chat, rest: str) -> None:
    """Show MCP servers; /mcp NAME; /mcp enable|disable NAME [TOOL]"""
    chat.transcript.block(lines(await mcp_command(chat.session, rest)))


@command
async def permissions(chat: Chat, rest: str) -> None:
    """Show rules; /permissions revoke ID"""
    if rest:
        grant = await chat.client.call(
            methods.GRANT_REVOKE, Revoke(rest.removeprefix("revoke").strip() or "?")
        )
        chat.transcript.note(f"Revoked {grant.rule}.")
        return
    here = await chat.client.call(methods.PERMISSIONS_GET, Where(session_id=chat.session.id))
    grants = (await chat.client.call(methods.GRANT_LIST, Params())).grants
    mine = [each for each in grants if each.root == here.root and each.session_id in (None, chat.session.id)]
    with chat.display.captured(chat.transcript.block):
        show_permissions(here, mine, "/permissions revoke")


@command
async def instructions(chat: Chat, rest: str) -> None:
    """List them; N opens one; reload"""
    if rest == "reload":
        await chat.session.reload_instructions()
        chat.transcript.note("Reloaded.")
        return
    found = await _instruction_files(chat)
    if not rest:
        rows = [
            paint(f"{number:2}  {near(each.path)}") + paint(f"  {each.bytes:,} B, {_fate(each)}", "dim")
            for number, each in enumerate(found, 1)
        ]
        chat.transcript.block(rows or ["There are no instruction files. /init writes one."])
    elif not rest.isdecimal() or not 1 <= int(rest[:9]) <= len(found):
        raise InvalidParams("Give a number from the list that /instructions shows, or `reload`.")
    elif chat.client.is_remote:
        raise InvalidParams("That file is on the daemon's machine. Edit it there, then /instructions reload.")
    else:
        await chat.display.edit(Path(found[int(rest) - 1].path))


async def _instruction_files(chat: Chat) -> tuple[InstructionFile, ...]:
    return (await chat.client.instructions((await chat.session.info()).folder)).files


def _fate(file: InstructionFile) -> str:
    return file.status.replace("_", " ") + (f": {file.reason}" if file.reason else "")


@command
async def memory(chat: Chat, rest: str) -> None:
    """List notes; show, edit, delete, search"""
    if not (folder := (await chat.session.info()).folder):
        raise InvalidParams("This session has no folder, so it has no notes.")
    project = chat.client.memory(folder)
    match rest.split(None, 1):
        case [] | ["list"]:
            notes = await project.notes()
            with chat.display.captured(chat.transcript.block):
                show_notes(notes, "/memory edit NAME")
        case ["show", name]:
            chat.transcript.block(lines((await project.read(name)).text.rstrip()))
        case ["edit", name]:
            chat.transcript.note(await edit_note(project, name, chat.display.edit))
        case ["delete", name]:
            await project.delete(name)
            chat.transcript.note(f"Deleted {name}.")
        case ["search", words]:
            hits = await project.search(words)
            with chat.display.captured(chat.transcript.block):
                show_hits(hits)
        case _:
            raise InvalidParams("After /memory, write show NAME, edit NAME, delete NAME or search WORDS.")


@command
async def settings(chat: Chat, rest: str) -> None:
    """Show them; KEY VALUE; unset KEY"""
    key, _, value = rest.partition(" ")
    if key == "unset" and not value.strip():
        raise InvalidParams("Name the setting: /settings unset limits.steps")
    if key == "unset":
        view = await chat.client.call(methods.SETTINGS_SET, SetSettings({value.strip(): None}))
    elif value.strip(" ="):
        view = await chat.client.call(
            methods.SETTINGS_SET, SetSettings({key: parse_value(value.strip(" ="))})
        )
    else:
        view = await chat.client.call(methods.SETTINGS_GET, Params())
    with chat.display.captured(chat.transcript.block):
        show_settings(view, value.strip() if key == "unset" else key, defaults=True)
    if key.startswith("instructions") and value:
        chat.transcript.note("It applies to new sessions, or here after /instructions reload.")


@command
async def quit_(chat: Chat, _: str) -> None:
    """Leave; a turn goes on without you"""
    chat.display.app.exit()


def _text(name: str) -> str:
    return files(__package__).joinpath(name).read_text("utf-8").strip()
