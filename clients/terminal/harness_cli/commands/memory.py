"""`harness memory`."""

import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

import click
import webencodings

from harness import Client, Conflict, HarnessError, InvalidParams, Memory, NotFound
from harness_cli.common import client_command, json_option, print_json
from harness_cli.input.editor import open_editor
from harness_cli.input.piped import piped_input
from harness_cli.output.screen import echo, echo_err, format_time, one_line, print_table, short_id
from harness_protocol.values import Hit, Note, NoteInfo

name_argument = click.argument("name")


@click.group(invoke_without_command=True)
@json_option
@client_command
async def memory(client: Client, as_json: bool) -> None:
    """List this project's notes, change one, or search them and past sessions."""
    await _list(client, as_json)


@memory.command("list")
@json_option
@client_command
async def list_notes(client: Client, as_json: bool) -> None:
    """List the notes, the latest first."""
    await _list(client, as_json)


async def _list(client: Client, as_json: bool) -> None:
    notes = await client.memory().notes()
    print_json(notes) if as_json else show_notes(notes, "harness memory edit NAME")


def show_notes(notes: list[NoteInfo], writing: str) -> None:
    if notes:
        rows = [(each.name, format_time(each.updated), one_line(each.first_line, 70)) for each in notes]
        print_table(("NAME", "CHANGED", "FIRST LINE"), rows)
    else:
        echo_err(f"This project has no notes. Ask the model to remember something, or use `{writing}`.")


@memory.command()
@name_argument
@json_option
@client_command
async def show(client: Client, name: str, as_json: bool) -> None:
    """Print a note."""
    found = await client.memory().read(name)
    print_json(found) if as_json else echo(found.text, end="")


@memory.command()
@name_argument
@click.option("--replace", is_flag=True, help="Overwrite a note of that name.")
@client_command
async def add(client: Client, name: str, replace: bool) -> None:
    """Save piped input as a note, as in: echo "Use tabs" | harness memory add style"""
    if not (text := piped_input(has_prompt=False)).strip():
        raise InvalidParams("Pipe in the note's text, or write it with `harness memory edit NAME`.")
    old = await _existing(client.memory(), name) if replace else None
    try:
        echo_err(_saved(await client.memory().save(name, text, version=old.version if old else None), text))
    except Conflict as error:
        raise Conflict(f"{error.message} To overwrite it, use --replace.") from error


@memory.command()
@name_argument
@client_command
async def edit(client: Client, name: str) -> None:
    """Change a note in your editor, or write a new one."""
    echo_err(await edit_note(client.memory(), name, open_editor))


async def edit_note(project: Memory, name: str, editor: Callable[[Path], Awaitable[None]]) -> str:
    """Says what became of it. If what was typed cannot be saved, its file stays."""
    old = await _existing(project, name)
    before = text = old.text if old else ""
    handle, path = tempfile.mkstemp(".md", "harness-note-")
    with open(handle, "wb") as file:
        file.write(before.encode())
    try:
        try:
            await editor(Path(path))
        finally:
            text = _read(path)
        if text == before:
            return "Nothing was changed."
        said = _saved(await project.save(name, text, version=old.version if old else None), text)
        before = text
        return said
    except HarnessError as error:
        if text == before or not text.strip():
            raise
        again = f"harness memory add --replace {shlex.quote(name)} < {shlex.quote(path)}"
        message = f"{error.message} Your text is kept in {path}. When it is right, save it with: {again}"
        raise HarnessError(message, kind=error.kind) from error
    finally:
        if text == before or not text.strip():
            os.unlink(path)


def _read(path: str) -> str:
    text: str = webencodings.decode(Path(path).read_bytes(), "utf-8")[0]
    return text


@memory.command()
@name_argument
@client_command
async def delete(client: Client, name: str) -> None:
    """Delete a note."""
    await client.memory().delete(name)
    echo_err(f"Deleted {name}.")


@memory.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True)
@json_option
@client_command
async def search(client: Client, words: tuple[str, ...], as_json: bool) -> None:
    """Search the notes and this project's sessions."""
    hits = await client.memory().search(" ".join(words))
    print_json(hits) if as_json else show_hits(hits)


def show_hits(hits: list[Hit]) -> None:
    for hit in hits:
        source = (
            f"note {hit.note}" if hit.note else f"session {short_id(hit.session_id or '')}, the {hit.author}"
        )
        echo(f"{source} · {format_time(hit.time)}", bold=True)
        echo(f"  {hit.text}")
        if hit.reply:
            echo(f"  → {hit.reply}", dim=True)
    if not hits:
        echo_err("No note or session of this project has those words.")


async def _existing(project: Memory, name: str) -> Note | None:
    try:
        return await project.read(name)
    except NotFound:
        return None


def _saved(saved: Note, text: str) -> str:
    hidden = saved.text.count("[REDACTED:") > text.count("[REDACTED:")
    return f"Saved {saved.name}{', with its secrets redacted' if hidden else ''}."
