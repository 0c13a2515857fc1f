"""The `harness` command."""

import os
import sys
from importlib import import_module

import click

from harness_cli.common import Target
from harness_cli.screen import complain
from harness_protocol import VERSION
from harness_protocol.errors import HarnessError

# Each command's module, imported only when it is used.
_MODULES = {
    "run": "run",
    "attach": "run",
    "sessions": "sessions",
    "approvals": "approvals",
    "approve": "approvals",
    "deny": "approvals",
    "instructions": "instructions",
    "login": "login",
    "models": "login",
    "config": "config",
    "doctor": "doctor",
    "daemon": "daemon",
    "tour": "tour",
}


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"harness_cli.{_MODULES[cmd_name]}"), cmd_name)
        return command


@click.group(
    cls=_Commands, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--url", metavar="URL", help="Use the daemon at this address, with HARNESS_TOKEN.")
@click.version_option(VERSION, message="Harness %(version)s")
@click.pass_context
def harness(context: click.Context, url: str | None) -> None:
    """A coding agent that lives in a daemon. With no command, it asks for a task and runs it."""
    context.obj = Target(url or os.environ.get("HARNESS_URL") or None)
    if context.invoked_subcommand is None:
        from harness_cli.start import start

        context.invoke(start)


def main() -> None:
    for stream in (sys.stdout, sys.stderr):
        stream.reconfigure(errors="replace")  # type: ignore[union-attr]
    try:
        harness(prog_name="harness")
    except HarnessError as error:
        complain(error.message)
        sys.exit(1)
