import click

import harness
from harness.formatting import escape_invisible, shorten
from harness_cli.common import client_command, json_option
from harness_cli.output.screen import echo, print_json
from harness_protocol.results import SkillInfo
from harness_protocol.values import SKILL_PREFIX


@click.command()
@click.argument("path", metavar="[FOLDER]", default=".")
@json_option
@client_command
async def skills(client: harness.Client, path: str, as_json: bool) -> None:
    """List the skills and command files. It also says why others are left out."""
    found = await client.skills(path)
    if as_json:
        print_json(found)
        return
    for each in found.skills:
        echo(shorten(f"{_as_typed(each)} {each.hint}"), end="", bold=True)
        echo(f"  {shorten(each.description)}")
        echo(f"  {escape_invisible(each.path)}{_audience(each)}", dim=True)
    if not found.skills:
        echo("There are no skills. Write one as .agents/skills/NAME/SKILL.md.")
    for left in found.left_out:
        echo(f"Left out: {escape_invisible(left.path)}: {escape_invisible(left.reason)}.", fg="yellow")
    for note in found.notes:
        echo(f"Note: {escape_invisible(note.path)}: {escape_invisible(note.text)}.", dim=True)


def _as_typed(skill: SkillInfo) -> str:
    from harness_cli.chat.commands import COMMANDS

    if not skill.for_user:
        return skill.name
    return f"/{SKILL_PREFIX}{skill.name}" if skill.name in (*COMMANDS, "init") else f"/{skill.name}"


def _audience(skill: SkillInfo) -> str:
    if skill.for_model:
        return "" if skill.for_user else " (only for the model)"
    return " (only for you)" if skill.for_user else " (for neither you nor the model)"
