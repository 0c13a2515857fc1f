import os
import stat

import click

from harness_cli.common import Target, async_command


@click.command()
@click.option("--login", is_flag=True, help="Run `harness login`. Editors use this flag to sign in.")
@click.option("--worktree", is_flag=True, help="Start each new session in a git worktree of its own.")
@async_command
async def acp(target: Target, login: bool, worktree: bool) -> None:
    """Serve an editor. It speaks the Agent Client Protocol on stdin and stdout."""
    if login:
        from harness_cli.commands.login import set_up_provider

        async with target.connect() as client:
            await set_up_provider(client)
        return
    modes = [os.fstat(descriptor).st_mode for descriptor in (0, 1)]
    if not all(stat.S_ISFIFO(mode) or stat.S_ISSOCK(mode) for mode in modes):
        raise click.UsageError("An editor starts this, on pipes. Add `harness acp` to yours as an agent.")
    from harness_acp.bridge import Bridge
    from harness_acp.serve import serve

    await serve(Bridge(target.connect, target.folder, remote=bool(target.url), worktree=worktree))
