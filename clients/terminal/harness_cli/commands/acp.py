import os
import stat

import click

from harness_cli.common import Target, async_command


@click.command()
@click.option("--login", is_flag=True, help="Do as `harness login` does. Editors call it this way.")
@async_command
async def acp(target: Target, login: bool) -> None:
    """Serve an editor over the Agent Client Protocol, on stdin and stdout."""
    if login:
        from harness_cli.commands.login import set_up_provider

        async with target.connect() as client:
            await set_up_provider(client)
        return
    modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise click.UsageError("An editor starts this, on pipes. Add `harness acp` to yours as an agent.")
    from harness_acp.serve import serve

    await serve(target.connect, target.folder)
