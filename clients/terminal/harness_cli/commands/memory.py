import click

from harness import Client, Conflict, InvalidParams
from harness_cli.common import client_command, json_option
from harness_cli.input.editor import open_editor
from harness_cli.input.notes import edit_note, find_note, saved_message
from harness_cli.input.piped import piped_input
from harness_cli.output.listings import show_hits, show_notes
from harness_cli.output.screen import echo, echo_err, print_json

name_argument = click.argument("name")


@click.group(invoke_without_command=True)
@json_option
@client_command
async def memory(client: Client, as_json: bool) -> None:
    """List or manage this project's memory notes."""
    await _list(client, as_json)


@memory.command("list")
@json_option
@client_command
async def list_notes(client: Client, as_json: bool) -> None:
    """List the notes, newest first."""
    await _list(client, as_json)


async def _list(client: Client, as_json: bool) -> None:
    notes = await client.memory().notes()
    print_json(notes) if as_json else show_notes(notes, "harness memory edit NAME")


@memory.command()
@name_argument
@json_option
@client_command
async def show(client: Client, name: str, as_json: bool) -> None:
    """Print a memory note."""
    found = await client.memory().read(name)
    print_json(found) if as_json else echo(found.text, end="")


@memory.command()
@name_argument
@click.option("--replace", is_flag=True, help="Overwrite a note of that name.")
@client_command
async def add(client: Client, name: str, replace: bool) -> None:
    """Save piped input as a note. For example: echo "Use tabs" | harness memory add style"""
    if not (text := piped_input(has_prompt=False)).strip():
        raise InvalidParams("Pipe in the note's text, or write it with `harness memory edit NAME`.")
    old = await find_note(client.memory(), name) if replace else None
    try:
        saved = await client.memory().save(name, text, version=old.version if old else None)
    except Conflict as error:
        raise Conflict(f"{error.message} To overwrite it, use --replace.") from error
    echo_err(saved_message(saved, text))


@memory.command()
@name_argument
@client_command
async def edit(client: Client, name: str) -> None:
    """Edit or create a note in your editor."""
    echo_err(await edit_note(client.memory(), name, open_editor))


@memory.command()
@name_argument
@client_command
async def delete(client: Client, name: str) -> None:
    """Delete a memory note."""
    await client.memory().delete(name)
    echo_err(f"Deleted {name}.")


@memory.command(context_settings={"ignore_unknown_options": True})
@click.argument("words", nargs=-1, required=True)
@json_option
@client_command
async def search(client: Client, words: tuple[str, ...], as_json: bool) -> None:
    """Search the project's notes and sessions."""
    hits = await client.memory().search(" ".join(words))
    print_json(hits) if as_json else show_hits(hits)
