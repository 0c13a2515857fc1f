"""The top-level `harness` command: its options, and the subcommands that it loads on demand."""

import os
import sys
from contextlib import suppress
from importlib import import_module
from typing import Any, NoReturn, get_args

import click

from harness_cli.common import Target
from harness_cli.output.screen import print_error
from harness_protocol import VERSION
from harness_protocol.errors import HarnessError
from harness_protocol.values import Effort, Mode

# Each command's module, imported only when it is used.
_MODULES = {
    "run": "commands.run",
    "attach": "commands.run",
    "sessions": "commands.sessions",
    "approvals": "commands.approvals",
    "approve": "commands.approvals",
    "deny": "commands.approvals",
    "plan": "commands.plan",
    "jobs": "commands.jobs",
    "diff": "commands.changes",
    "undo": "commands.changes",
    "redo": "commands.changes",
    "rewind": "commands.changes",
    "worktree": "commands.worktree",
    "trace": "commands.traces",
    "usage": "commands.traces",
    "permissions": "commands.permissions",
    "trust": "commands.permissions",
    "hooks": "commands.hooks",
    "instructions": "commands.instructions",
    "skills": "commands.skills",
    "memory": "commands.memory",
    "mcp": "commands.mcp",
    "eval": "commands.evals",
    "evolve": "commands.evolve",
    "web": "commands.devices",
    "pair": "commands.devices",
    "devices": "commands.devices",
    "acp": "commands.acp",
    "login": "commands.login",
    "models": "commands.login",
    "config": "commands.config",
    "doctor": "commands.doctor",
    "daemon": "commands.daemon",
    "tour": "tour",
    "completion": "commands.completion",
}
# Other agents' names for our commands, to suggest the right one.
_FOREIGN_NAMES = {"exec": "run", "resume": "attach", "help": "--help"}


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        command: click.Command = getattr(import_module(f"harness_cli.{_MODULES[cmd_name]}"), cmd_name)
        return command

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in _MODULES and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {name!r}. {_suggestion(args)}")
        return super().resolve_command(ctx, args)


def _suggestion(args: list[str]) -> str:
    from difflib import get_close_matches
    from shlex import quote

    if meant := _FOREIGN_NAMES.get(args[0]) or next(
        iter(get_close_matches(args[0], _MODULES, 1, 0.75)), None
    ):
        return f"Did you mean `harness {meant}`?"
    return f"To run it as a task: harness run {quote(' '.join(args))}"


@click.group(
    cls=_LazyGroup, invoke_without_command=True, context_settings={"help_option_names": ["-h", "--help"]}
)
@click.option("--url", metavar="URL", help="Use the daemon at this address, with HARNESS_TOKEN.")
@click.option(
    "--folder", metavar="PATH", help="Work there, on the daemon's machine, not in the current folder."
)
@click.option("--continue", "-c", "continue_last", is_flag=True, help="Open this folder's last session.")
@click.option("--model", metavar="PROVIDER/MODEL", help="The model, instead of the one that is set.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="What may run without asking.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--bare", is_flag=True, help="Use no instruction files, skills, hooks or memory.")
@click.option("--worktree", is_flag=True, help="Work in a git worktree, and accept its changes later.")
@click.option("--no-folder", is_flag=True, help="Work in a private scratch folder, with no project.")
@click.version_option(VERSION, message="Harness %(version)s")
@click.pass_context
def harness(context: click.Context, /, url: str | None, folder: str | None, **chat: Any) -> None:
    """A coding agent that lives in a daemon. With no command, it opens a chat in this folder."""
    context.obj = Target(url or os.environ.get("HARNESS_URL") or None, folder=folder)
    if context.invoked_subcommand is None:
        from harness_cli.commands.start import start

        if chat["continue_last"] and (chat["bare"] or chat["no_folder"] or chat["worktree"]):
            raise click.UsageError(
                "--bare, --worktree and --no-folder are for a new session, not --continue."
            )
        context.invoke(start, **chat)
    elif any(chat.values()):
        raise click.UsageError(
            f"Those flags are the chat's. Put `{context.invoked_subcommand}` before its own."
        )


def main() -> None:
    for name in ("stdout", "stderr"):
        if stream := getattr(sys, name):
            stream.reconfigure(errors="replace")
        else:
            setattr(sys, name, open(os.devnull, "w"))  # noqa: SIM115
    try:
        harness(prog_name="harness")
    except HarnessError as error:
        _fail(error.message)
    except OSError as error:
        _fail(f"{error.filename or 'Cannot write the output'}: {error.strerror}. Sessions are not affected.")


def _fail(message: str) -> NoReturn:
    with suppress(OSError):
        print_error(message)
    # A normal exit would try once more to flush what could not be written.
    os._exit(1)
