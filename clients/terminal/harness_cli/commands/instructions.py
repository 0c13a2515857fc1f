import os
from collections.abc import Sequence
from pathlib import PurePath

import click

import harness
from harness.formatting import escape_invisible
from harness_cli.common import client_command, json_option
from harness_cli.output.screen import echo, print_json
from harness_protocol.results import Explanation
from harness_protocol.values import InstructionFile

_HEADINGS = {"user": "Yours", "project": "The project's", "below": "Below the folder"}
_COLOURS = {"read": "green", "cut": "yellow", "on_touch": "cyan"}
_WIDEST_NAME = 48


@click.command()
@click.argument("path", metavar="[FOLDER]", required=False)
@click.option("--no-folder", is_flag=True, help="For a session that has no folder.")
@json_option
@client_command
async def instructions(client: harness.Client, path: str | None, no_folder: bool, as_json: bool) -> None:
    """Show which instruction files apply. It also says why others are left out.

    Without a FOLDER, it takes the current one.
    """
    if no_folder and path is not None:
        raise click.UsageError("Give a FOLDER or --no-folder, not both.")
    found = await client.instructions(None if no_folder else path or ".")
    if as_json:
        print_json(found)
    else:
        _show(found)


def _show(found: Explanation) -> None:
    echo(f"Instructions for {found.folder or 'a session with no folder'}", bold=True)
    if found.root != found.folder:
        echo(f"The project's root is {found.root}")
    trees = {
        scope: _tree([file for file in found.files if file.scope == scope], found.root)
        for scope in dict.fromkeys(file.scope for file in found.files)
    }
    width = min(_WIDEST_NAME, max((len(name) for rows in trees.values() for name, _ in rows), default=0))
    for scope, rows in trees.items():
        echo(f"\n{_HEADINGS.get(scope, scope)}", bold=True)
        for name, file in rows:
            echo(f"{name:{width}}  {f'{file.bytes:,} B' if file.bytes else '-':>9}  ", end="")
            echo(file.status.replace("_", " "), end="", fg=_COLOURS.get(file.status))
            echo(f": {file.reason}" if file.reason else "")
    if found.text:
        echo(f"\nA session opens with {len(found.text.encode()):,} bytes of instructions.")
    elif found.files:
        echo("\nA session opens with no instructions.")
    else:
        echo("\nThere are no instruction files. Write an AGENTS.md to give sessions standing rules.")
    if found.warnings:
        echo()
    for warning in found.warnings:
        echo(f"warning: {warning}", fg="yellow")


def _tree(files: Sequence[InstructionFile], root: str | None) -> list[tuple[str, InstructionFile]]:
    """Lays out instruction files as a tree, with imports under their importer. Returns (label, file) rows."""
    listed = {file.path for file in files}
    children: dict[str | None, list[InstructionFile]] = {}
    for file in files:
        children.setdefault(file.imported_by if file.imported_by in listed else None, []).append(file)

    def branch(parent: str | None, margin: str) -> list[tuple[str, InstructionFile]]:
        rows, siblings = [], children.pop(parent, [])
        for file in siblings:
            twig, stem = ("└─ ", "   ") if file is siblings[-1] else ("├─ ", "│  ")
            rows += [(margin + twig + _name(file, root), file), *branch(file.path, margin + stem)]
        return rows

    return branch(None, "")


def _name(file: InstructionFile, root: str | None) -> str:
    path, user_home = PurePath(file.path), os.path.expanduser("~")
    if root and file.scope != "user" and path.is_relative_to(root):
        return escape_invisible(str(path.relative_to(root)))
    name = f"~/{path.relative_to(user_home)}" if path.is_relative_to(user_home) else file.path
    return escape_invisible(name)
