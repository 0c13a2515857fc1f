"""The top-level `harness` command: its options, and the subcommands that it loads on demand."""

import os
import re
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib import import_module
from keyword import iskeyword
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
    "review": "commands.review",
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
    "commit": "commands.shipping",
    "push": "commands.shipping",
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
    "machines": "commands.machines",
    "acp": "commands.acp",
    "import": "commands.importing",
    "login": "commands.login",
    "models": "commands.login",
    "config": "commands.config",
    "doctor": "commands.doctor",
    "daemon": "commands.daemon",
    "tour": "tour",
    "completion": "commands.completion",
}
# A first argument like this is a command, however misspelt, and is never sent to a model.
_COMMAND_LIKE = re.compile(r"[\w-]*", re.ASCII)


class _LazyGroup(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_MODULES)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _MODULES:
            return None
        attribute = f"{cmd_name}_" if iskeyword(cmd_name) else cmd_name
        command: click.Command = getattr(import_module(f"harness_cli.{_MODULES[cmd_name]}"), attribute)
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        """Parses `harness [OPTIONS] TASK` as well as `harness [OPTIONS] COMMAND`."""
        with _flag_hints():
            words = self.make_parser(ctx).parse_args(list(args))[1]
            before = args[: len(args) - len(words)]
            if not words or words[0] in _MODULES or ctx.resilient_parsing:
                return super().parse_args(ctx, args)
            if before[-1:] == ["-c"] and re.match(r"[\w.-]+=", words[0]):
                ctx.fail("Here -c is --continue. To change a setting, use `harness config set KEY VALUE`.")
            if before[-1:] != ["--"] and _COMMAND_LIKE.fullmatch(words[0]):
                return super().parse_args(ctx, args)
            ctx.allow_interspersed_args = True
            task = " ".join(click.Command.parse_args(self, ctx, args))
        ctx.args, ctx.params["task"] = [], os.fsencode(task).decode(errors="replace").strip()
        return []

    def invoke(self, ctx: click.Context) -> Any:
        with _flag_hints():
            return super().invoke(ctx)

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name = args[0]
        if name not in _MODULES and not name.startswith("-") and not ctx.resilient_parsing:
            ctx.fail(f"There is no command {name!r}. {_suggestion(args)}")
        return super().resolve_command(ctx, args)


@contextmanager
def _flag_hints() -> Iterator[None]:
    """Names our way when the chat or `harness run` is given another agent's flag."""
    try:
        yield
    except click.NoSuchOption as error:
        from harness_cli.hints import FLAGS

        if error.option_name in FLAGS and error.ctx and error.ctx.command.name in ("harness", "run"):
            error.ctx.fail(f"There is no {error.option_name} here. {FLAGS[error.option_name]}")
        raise


def _suggestion(args: list[str]) -> str:
    from difflib import get_close_matches
    from shlex import quote

    from harness_cli.hints import COMMANDS

    if hint := COMMANDS.get(args[0]):
        guess = [hint]
    else:
        guess = [f"Did you mean `harness {name}`?" for name in get_close_matches(args[0], _MODULES, 1, 0.7)]
    if guess and (len(args) < 3 or any(word.startswith("-") for word in args)):
        return guess[0]
    quoted = quote(" ".join(args)) if args[1:] else f"-- {quote(args[0])}"
    return " ".join([*guess, f"To start a chat with it as the task: harness {quoted}"])


@click.group(
    cls=_LazyGroup,
    invoke_without_command=True,
    subcommand_metavar='["TASK" | COMMAND [ARGS]...]',
    context_settings={"help_option_names": ["-h", "--help"]},
)
@click.option("--url", metavar="URL", help="Use the daemon at this address, with HARNESS_TOKEN.")
@click.option(
    "--folder", metavar="PATH", help="Work in this folder of the daemon's machine, not the current one."
)
@click.option("--continue", "-c", "continue_last", is_flag=True, help="Open this folder's last session.")
@click.option(
    "--resume",
    "-r",
    is_flag=False,
    flag_value="",
    metavar="[ID]",
    help="Open a session by its id or title, or from a list.",
)
@click.option("--model", "-m", metavar="PROVIDER/MODEL", help="Use this model instead of the default.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="What may run without asking.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--add-dir", "add_folders", metavar="PATH", multiple=True, help="Also work in this folder.")
@click.option("--bare", is_flag=True, help="Use no instruction files, skills, hooks or memory.")
@click.option("--worktree", is_flag=True, help="Work in a git worktree, and accept its changes later.")
@click.option("--no-folder", is_flag=True, help="Work in a private scratch folder, with no project.")
@click.version_option(VERSION, message="Harness %(version)s")
@click.pass_context
def harness(
    context: click.Context, /, url: str | None, folder: str | None, task: str = "", **chat: Any
) -> None:
    """A coding agent that lives in a daemon. With no command, it opens a chat in this folder.

    A task in quotes is the chat's first message: harness "fix the tests"
    """
    context.obj = Target(url or os.environ.get("HARNESS_URL") or None, folder=folder)
    if context.invoked_subcommand is None:
        from harness_cli.commands.start import start

        if chat["continue_last"] and chat["resume"] is not None:
            raise click.UsageError("Choose --continue or --resume.")
        existing = chat["continue_last"] or chat["resume"] is not None
        if existing and (chat["bare"] or chat["no_folder"] or chat["worktree"]):
            raise click.UsageError(
                "--bare, --worktree and --no-folder are for a new session, not --continue or --resume."
            )
        context.invoke(start, task=task, **chat)
    elif any(chat.values()) or chat["resume"] is not None:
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
