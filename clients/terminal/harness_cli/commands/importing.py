"""`harness import`, and the offer of it at the first start."""

import sys
import textwrap
from collections import defaultdict
from pathlib import Path
from shutil import get_terminal_size
from typing import get_args

import click

from harness import Client, HarnessError, InvalidParams
from harness_cli.common import ERROR, client_command, json_option
from harness_cli.input import keyboard
from harness_cli.output.screen import echo, echo_err, escape_line, print_json
from harness_protocol import methods
from harness_protocol.importing import ImportItem, ImportPlan, OtherAgent
from harness_protocol.params import ApplyImport, PreviewImport

_AGENTS = {"claude": "Claude Code", "codex": "Codex"}
# What is asked about comes last, next to the question.
_SECTIONS = {
    "as_is": ("Works as it is", "=", None),
    "present": ("Here already", "=", None),
    "left_out": ("Left out", "-", "yellow"),
    "new": ("To bring", "+", "green"),
}
_LABELS = {"mcp": "MCP server", "setting": "", "rule": ""}


@click.command("import")
@click.argument("agent", type=click.Choice(get_args(OtherAgent)), required=False)
@click.option("--yes", "-y", is_flag=True, help="Import without asking.")
@click.option("--dry-run", is_flag=True, help="Only show what it would import.")
@json_option
@client_command
async def import_(
    client: Client, agent: OtherAgent | None, yes: bool, dry_run: bool, as_json: bool
) -> int | None:
    """Import your Claude Code or Codex set-up. It shows what it found, and asks first.

    Their files are not changed, and no sign-in is copied. With --json, it imports only if given --yes.
    """
    request = PreviewImport(client.absolute(), client.env, agent)
    plan = await client.call(methods.IMPORT_PREVIEW, request)
    if as_json:
        print_json(await _apply(client, request, plan) if yes and not dry_run else plan)
        return None
    _show(plan)
    if not plan.items:
        echo_err(f"There is nothing to import in {' or '.join(map(_short, plan.searched))}.")
    elif not plan.digest:
        echo_err("There is nothing new to bring.")
    elif not dry_run:
        if not yes and not (keyboard.terminal() and sys.stdin.isatty()):
            raise InvalidParams(
                "Nothing was imported: there is no terminal to ask on. To accept it, add --yes."
            )
        return None if await _confirm_and_apply(client, request, plan, yes=yes) else ERROR
    return None


async def offer_import(client: Client) -> None:
    """Offers the import, if it has not been offered before and there is something to bring."""
    request = PreviewImport(client.absolute(), client.env)
    try:
        plan = await client.call(methods.IMPORT_OFFER, request)
    except HarnessError:
        # Neither broken settings nor an older daemon may keep the chat from opening.
        return
    if not plan.digest:
        return
    agents = dict.fromkeys(_AGENTS.get(item.agent, item.agent) for item in plan.items if item.status == "new")
    echo_err(f"You have a set-up for {' and '.join(agents)}.")
    if await keyboard.confirm("See what Harness can bring from it?"):
        _show(plan)
        await _confirm_and_apply(client, request, plan, yes=False)
    else:
        echo_err("`harness import` does it at any time.")


async def _confirm_and_apply(client: Client, request: PreviewImport, plan: ImportPlan, *, yes: bool) -> bool:
    if not (yes or await keyboard.confirm("Import it?")):
        echo_err("Nothing was imported. `harness import` asks again.")
        return False
    await _apply(client, request, plan)
    echo_err("Imported. It applies to new sessions.")
    if any(item.kind == "mcp" and item.status == "new" for item in plan.items):
        echo_err("`harness mcp` shows whether each server starts, or needs you to sign in.")
    return True


async def _apply(client: Client, request: PreviewImport, plan: ImportPlan) -> ImportPlan:
    if not plan.digest:
        return plan
    accepted = ApplyImport(request.folder, request.env, request.agent, digest=plan.digest)
    return await client.call(methods.IMPORT_APPLY, accepted)


def _show(plan: ImportPlan) -> None:
    for status, (heading, mark, colour) in _SECTIONS.items():
        by_source = defaultdict(list)
        for item in (each for each in plan.items if each.status == status):
            by_source[item.source].append(item)
        if by_source:
            echo(heading, bold=True)
        for source, items in by_source.items():
            echo(f"  {_short(source)}", dim=True)
            for line in _lines(items):
                echo(_wrap(f"{mark} {escape_line(line)}"), fg=colour)
        if by_source:
            echo()


def _lines(items: list[ImportItem]) -> list[str]:
    """Gives each item a line, which it shares with others of its kind that have the same detail."""
    groups: dict[tuple[str, str, str], list[str]] = defaultdict(list)
    for item in items:
        # A rule's name starts with its action.
        label, _, name = item.name.partition(" ") if item.kind == "rule" else ("", "", item.name)
        # The name of what is left out may say what it is, as "a Stop hook" does.
        if item.status != "left_out" or " " not in item.name:
            label = label or _LABELS.get(item.kind, item.kind)
        groups[label, item.kind, item.detail].append(name)
    return [
        f"{label} {', '.join(names)}".strip() + (f": {detail}" if detail else "")
        for (label, _, detail), names in groups.items()
    ]


def _short(path: str) -> str:
    home = f"{Path.home()}/"
    return escape_line(f"~/{path.removeprefix(home)}" if path.startswith(home) else path)


def _wrap(line: str) -> str:
    if not sys.stdout.isatty():
        return f"    {line}"
    width = max(40, get_terminal_size().columns - 1)
    return textwrap.fill(
        line, width, initial_indent=" " * 4, subsequent_indent=" " * 6, break_on_hyphens=False
    )
