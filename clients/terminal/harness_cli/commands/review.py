"""`harness review`: reviews a change in git, for a script or a quick look."""

import os
from typing import get_args

import click

from harness import InvalidParams, Result
from harness.stream import Update
from harness.turn import Approve, OnUpdate
from harness_cli.commands.follow import follow_turn, wait_option
from harness_cli.common import DONE, ERROR, Target, async_command
from harness_cli.input.files import decode
from harness_cli.output.screen import echo_err, print_json, short_id
from harness_protocol.events import BaseEvent
from harness_protocol.values import Effort, Severity

FOUND = 4
_SEVERITIES = get_args(Severity)


@click.command()
@click.argument("instructions", nargs=-1)
@click.option("--uncommitted", is_flag=True, help="Staged, unstaged and untracked changes. The default.")
@click.option("--commit", metavar="REF", help="This commit.")
@click.option("--base", metavar="REF", help="The branch since it left REF, with its uncommitted work.")
@click.option("--branch", metavar="NAME", help="This branch, against --base or the main branch.")
@click.option(
    "--fail-on", type=click.Choice(_SEVERITIES), help="Exit with 4 at a finding of this severity or worse."
)
@click.option("--model", metavar="PROVIDER/MODEL", help="Use this model instead of the default.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--json", "as_json", is_flag=True, help="Print the findings as one JSON object. Never ask.")
@wait_option
@async_command
async def review(
    target: Target,
    instructions: tuple[str, ...],
    uncommitted: bool,
    commit: str | None,
    base: str | None,
    branch: str | None,
    fail_on: str | None,
    model: str | None,
    effort: Effort | None,
    as_json: bool,
    wait: bool,
) -> int:
    """Review uncommitted work, a commit or a branch.

    Exit status: 0 reviewed, 1 not reviewed, 2 bad flags, 3 paused, 4 see --fail-on, 130 cancelled.
    """
    refs = {"--commit": commit, "--base": base, "--branch": branch}
    if uncommitted + (commit is not None) + (base is not None or branch is not None) > 1:
        raise click.UsageError("Give one of --uncommitted, --commit, and --base or --branch.")
    if bad := next((name for name, ref in refs.items() if ref is not None and ref.split() != [ref]), None):
        raise click.UsageError(f"{bad} takes a ref, which is one word.")
    options = [f"{name}={ref}" for name, ref in refs.items() if ref] or ["--uncommitted"] * uncommitted
    words = ["/review", *options, *(["--"] if options and instructions else []), *instructions]
    text, results = decode(os.fsencode(" ".join(words))), list[Result]()

    async def turn(*, approve: Approve | None, on_update: OnUpdate, wait: bool) -> Result:
        def shown(update: Update) -> None:
            if not (as_json and isinstance(update, BaseEvent)):
                on_update(update)

        results.append(await session.run(text, expand=True, approve=approve, on_update=shown, wait=wait))
        return results[0]

    async with target.connect() as client:
        session = await client.create_session(".", model=model, effort=effort)
        try:
            status = await follow_turn(session, turn, as_json=as_json, wait=wait)
        except InvalidParams:
            if (await session.info()).stop_reason is None:
                await session.delete()
            raise
    if status != DONE or not (found := results[0].review):
        return status or ERROR
    if as_json:
        fields = ("session_id", "title", "summary", "findings", "left_out")
        print_json({name: getattr(found, name) for name in fields})
    elif found.findings:
        echo_err(f'To fix one: `harness run --session {short_id(session.id)} "fix finding 1"`.', dim=True)
    failing = _SEVERITIES[: _SEVERITIES.index(fail_on) + 1] if fail_on else ()
    return FOUND if any(each.severity in failing for each in found.findings) else DONE
