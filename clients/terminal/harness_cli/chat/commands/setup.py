"""Slash commands for MCP servers, permissions, instruction files, memory notes and settings."""

from pathlib import Path

from harness import InvalidParams
from harness.slash_commands import run_mcp_command
from harness_cli.chat.chat import Chat
from harness_cli.chat.paint import paint, paint_lines
from harness_cli.input.notes import edit_note
from harness_cli.input.settings import parse_value
from harness_cli.output.listings import show_hits, show_notes, show_permissions, show_settings
from harness_cli.output.screen import display_path
from harness_protocol import methods
from harness_protocol.params import Params, Revoke, SetSettings, Where
from harness_protocol.values import InstructionFile


async def mcp(chat: Chat, rest: str) -> None:
    """Show MCP servers; /mcp NAME; /mcp enable|disable NAME [TOOL]"""
    chat.transcript.block(paint_lines(await run_mcp_command(chat.session, rest)))


async def permissions(chat: Chat, rest: str) -> None:
    """Show permission rules; /permissions revoke ID"""
    match rest.split():
        case ["revoke", grant_id]:
            grant = await chat.client.call(methods.GRANT_REVOKE, Revoke(grant_id))
            chat.transcript.note(f"Revoked {grant.rule}.")
            return
        case [_, *_]:
            raise InvalidParams("After /permissions, write revoke GRANT or nothing.")
    here = await chat.client.call(methods.PERMISSIONS_GET, Where(session_id=chat.session.id))
    grants = (await chat.client.call(methods.GRANT_LIST, Params())).grants
    relevant = [g for g in grants if g.root == here.root and g.session_id in (None, chat.session.id)]
    with chat.display.capture(chat.transcript.block):
        show_permissions(here, relevant, "/permissions revoke")


async def instructions(chat: Chat, rest: str) -> None:
    """List instruction files; N opens one; reload"""
    if rest == "reload":
        await chat.session.reload_instructions()
        chat.transcript.note("Reloaded.")
        return
    found = await _instruction_files(chat)
    if not rest:
        rows = [
            paint(f"{number:2}  {display_path(each.path)}")
            + paint(f"  {each.bytes:,} B, {_file_status(each)}", "dim")
            for number, each in enumerate(found, 1)
        ]
        chat.transcript.block(rows or ["There are no instruction files. /init writes one."])
    elif rest not in map(str, range(1, len(found) + 1)):
        raise InvalidParams("Give a number from the list that /instructions shows, or `reload`.")
    elif chat.client.is_remote:
        raise InvalidParams("That file is on the daemon's machine. Edit it there, then /instructions reload.")
    else:
        await chat.display.edit(Path(found[int(rest) - 1].path))


async def _instruction_files(chat: Chat) -> tuple[InstructionFile, ...]:
    return (await chat.client.instructions((await chat.session.info()).folder)).files


def _file_status(file: InstructionFile) -> str:
    return file.status.replace("_", " ") + (f": {file.reason}" if file.reason else "")


async def memory(chat: Chat, rest: str) -> None:
    """List memory notes; show, edit, delete, search"""
    if not (folder := (await chat.session.info()).folder):
        raise InvalidParams("This session has no folder, so it has no notes.")
    project = chat.client.memory(folder)
    match rest.split(None, 1):
        case [] | ["list"]:
            notes = await project.notes()
            with chat.display.capture(chat.transcript.block):
                show_notes(notes, "/memory edit NAME")
        case ["show", name]:
            chat.transcript.block(paint_lines((await project.read(name)).text.rstrip()))
        case ["edit", name]:
            chat.transcript.note(await edit_note(project, name, chat.display.edit))
        case ["delete", name]:
            await project.delete(name)
            chat.transcript.note(f"Deleted {name}.")
        case ["search", words]:
            hits = await project.search(words)
            with chat.display.capture(chat.transcript.block):
                show_hits(hits)
        case _:
            raise InvalidParams("After /memory, write show NAME, edit NAME, delete NAME or search WORDS.")


async def settings(chat: Chat, rest: str) -> None:
    """Show settings; KEY VALUE; unset KEY"""
    key, _, value = rest.partition(" ")
    if key == "unset" and not value.strip():
        raise InvalidParams("Name the setting: /settings unset limits.steps")
    if key == "unset":
        view = await chat.client.call(methods.SETTINGS_SET, SetSettings({value.strip(): None}))
    elif text := value.strip(" ="):
        view = await chat.client.call(methods.SETTINGS_SET, SetSettings({key: parse_value(text)}))
    else:
        view = await chat.client.call(methods.SETTINGS_GET, Params())
    with chat.display.capture(chat.transcript.block):
        show_settings(view, value.strip() if key == "unset" else key, defaults=True)
    if key.startswith("instructions") and value:
        chat.transcript.note("It applies to new sessions, or here after /instructions reload.")
