import os
import sys
from collections import deque

import click
import msgspec

from harness import Disconnected
from harness.formatting import plural
from harness_cli.commands import service
from harness_cli.common import ERROR, Target, async_command, json_option, stop_daemon
from harness_cli.output.screen import echo, echo_err, print_json
from harness_protocol import methods
from harness_protocol.home import DAEMON_COMMAND, Home
from harness_protocol.params import Params, TailLog
from harness_protocol.results import DaemonStatus


@click.group()
def daemon() -> None:
    """Start, stop or inspect the daemon. Other commands start it when they need it."""


@daemon.command()
def run() -> None:
    """Run the daemon in the foreground. Use this under a supervisor."""
    os.execv(sys.executable, DAEMON_COMMAND)


@daemon.command()
@async_command
async def start(target: Target) -> None:
    """Start the daemon in the background."""
    async with target.connect() as client:
        _describe(await client.call(methods.DAEMON_STATUS, Params()))


@daemon.command()
@async_command
async def stop(target: Target) -> None:
    """Stop the daemon. Turns and approvals resume at its next start."""
    try:
        async with target.connect(start=False) as client:
            await stop_daemon(client, Home.locate())
    except Disconnected:
        if target.url or Home.locate().is_locked():
            raise
        echo_err("The daemon is not running.")
        return
    echo_err("Stopped.")


@daemon.command()
@json_option
@async_command
async def status(target: Target, as_json: bool) -> int | None:
    """Show whether the daemon is running. Exits with 1 if not."""
    try:
        async with target.connect(start=False) as client:
            found = await client.call(methods.DAEMON_STATUS, Params())
    except Disconnected:
        if target.url:
            raise
        print_json({"running": False}) if as_json else echo("The daemon is not running.")
        return ERROR
    print_json({"running": True, **msgspec.structs.asdict(found)}) if as_json else _describe(found)
    return None


@daemon.command()
@click.option("--lines", "-n", type=click.IntRange(1), default=50, show_default=True, help="How many lines.")
@async_command
async def log(target: Target, lines: int) -> None:
    """Print the end of the daemon's log."""
    if target.url:
        async with target.connect() as client:
            echo((await client.call(methods.DAEMON_LOG, TailLog(lines))).text, end="")
        return
    # Read the file directly, because the log matters most when the daemon will not start.
    with Home.locate().log.open(encoding="utf-8", errors="replace") as file:
        echo("".join(deque(file, lines)), end="")


daemon.add_command(service.install)
daemon.add_command(service.uninstall)


def _describe(status: DaemonStatus) -> None:
    echo(f"Harness {status.version} is running, as process {status.pid}.")
    echo(f"socket: {status.socket}")
    if status.url:
        echo(f"url: {status.url}")
    turns, approvals = plural(status.running_sessions, "turn"), plural(status.pending_approvals, "approval")
    echo(f"{turns} running, {approvals} waiting")
