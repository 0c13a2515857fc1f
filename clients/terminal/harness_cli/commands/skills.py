"""`harness skills`."""

import click

import harness
from harness.formatting import in_short, revealed
from harness_cli.common import connected, json_option, print_json
from harness_cli.output.screen import say
from harness_protocol.results import SkillInfo


@click.command()
@click.argument("path", metavar="[FOLDER]", default=".")
@json_option
@connected
async def skills(client: harness.Client, path: str, as_json: bool) -> None:
    """List the skills and command files that a session in FOLDER has, and why others are left out."""
    found = await client.skills(path)
    if as_json:
        print_json(found)
        return
    for each in found.skills:
        say(in_short(f"{'/' * each.for_user}{each.name} {each.hint}"), end="", bold=True)
        say(f"  {in_short(each.description)}")
        say(f"  {revealed(each.path)}{_who(each)}", dim=True)
    if not found.skills:
        say("There are no skills. Write one as .agents/skills/NAME/SKILL.md.")
    for left in found.left_out:
        say(f"Left out: {revealed(left.path)}: {revealed(left.reason)}.", fg="yellow")


def _who(skill: SkillInfo) -> str:
    if skill.for_model:
        return "" if skill.for_user else " (only for the model)"
    return " (only for you)" if skill.for_user else " (for neither you nor the model)"
