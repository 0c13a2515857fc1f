"""`harness machines`: save other daemons, for `harness approvals` to ask too."""

from contextlib import suppress

import click

import harness
from harness_cli.common import Target, async_command, json_option
from harness_cli.machines import Machines, bounded
from harness_cli.output.screen import echo_err, one_line, print_json, print_table, warn
from harness_protocol import methods
from harness_protocol.errors import HarnessError, Unauthorized
from harness_protocol.params import Params


@click.group(invoke_without_command=True)
@json_option
@async_command
async def machines(target: Target, as_json: bool) -> None:
    """List the other daemons that `approvals` covers."""
    known = Machines(target)

    async def greet(client: harness.Client) -> str:
        return (
            "owner" if client.is_owner else "approver" if client.may(methods.APPROVAL_RESOLVE) else "viewer"
        )

    rows = []
    for name, answer in sorted([each async for each in known.ask_all(known.saved, greet)]):
        role, problem = (None, str(answer.message)) if isinstance(answer, HarnessError) else (answer, None)
        url = None
        with suppress(HarnessError):
            url = known.url(name)
        rows.append({"name": name, "url": url, "role": role, "problem": problem})
    if as_json:
        print_json(rows)
    elif rows:
        table = [tuple(one_line(cell or "", 200) for cell in row.values()) for row in rows]
        print_table(("NAME", "ADDRESS", "ROLE", ""), table)
    else:
        echo_err("No machine is saved. Run `harness pair` on one, and `harness machines add NAME LINK` here.")


@machines.command()
@click.argument("name")
@click.argument("link")
@async_command
async def add(target: Target, name: str, link: str) -> None:
    """Save a machine. LINK is what `harness pair` printed there."""
    known = Machines(target)
    known.check_new(name)
    url, _, code = link.rpartition("#code=")
    if not url:
        raise click.UsageError("Give the whole link that `harness pair` printed on that machine.")
    async with bounded(30):
        known.save(name, url, await harness.claim(url, code))
    echo_err(f"Saved {name}. `harness approvals` now lists its approvals too.")


@machines.command()
@click.argument("name")
@click.option("--force", is_flag=True, help="Forget it even if its token cannot be revoked.")
@async_command
async def remove(target: Target, name: str, force: bool) -> None:
    """Revoke a machine's token, and forget it."""
    known = Machines(target)
    if name in known.saved:
        try:
            async with known.connect(name) as client:
                await client.call(methods.DEVICE_LEAVE, Params())
        except Unauthorized:
            pass  # It has been revoked already.
        except HarnessError as error:
            if not force:
                raise HarnessError(
                    f"{name} is still saved, as its token could not be ended. "
                    f"{one_line(str(error.message), 300)} --force forgets it anyway."
                ) from error
            warn("its token still works. End it on that machine, with `harness devices revoke`.")
    known.forget(name)
    echo_err(f"Removed {name}.")
