"""`harness approvals`, `approve` and `deny`: list and answer pending approvals."""

import functools
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import suppress
from typing import Any, get_args

import click
import msgspec

from harness import Client
from harness.formatting import offered_rule
from harness_cli.common import ERROR, Target, async_command, json_option
from harness_cli.input.approval import resolve_choice
from harness_cli.machines import LOCAL, WAIT_SECONDS, Machines
from harness_cli.output.preview import show_request
from harness_cli.output.screen import (
    display_path,
    echo,
    echo_err,
    escape_line,
    one_line,
    print_error,
    print_json,
    short_id,
    warn,
)
from harness_protocol.errors import HarnessError, InvalidParams, NotFound
from harness_protocol.events import ApprovalRequested
from harness_protocol.values import Mode, Scope, SessionInfo

approval_argument = click.argument("approval_id", metavar="ID")
timeout_option = click.option(
    "--timeout",
    "seconds",
    type=click.FloatRange(0, 3600, min_open=True),
    default=WAIT_SECONDS,
    metavar="SECONDS",
    help="How long to wait for a saved machine.",
)
# Each request, with its session and, for a subagent's, the parent.
Pending = list[tuple[ApprovalRequested, SessionInfo, SessionInfo | None]]


@click.command()
@json_option
@timeout_option
@async_command
async def approvals(target: Target, as_json: bool, seconds: float) -> int | None:
    """List pending approvals. It covers all sessions and all saved machines."""
    machines, listed, failed = Machines(target, seconds), [], []
    async for name, answer in _list_pending(machines):
        if isinstance(answer, HarnessError):
            failed.append(name)
            warn(f"{name} is left out. {one_line(str(answer.message), 300)}")
            continue
        for request, info, parent in answer:
            listed.append(msgspec.to_builtins(request) | ({"machine": name} if name else {}))
            if not as_json:
                _show(name, request, info, parent)
    if as_json:
        print_json(listed)
    elif listed:
        echo_err("Answer with `harness approve ID` or `harness deny ID`.")
    else:
        echo_err(f"Nothing waits for approval{' on the machines that answered' if failed else ''}.")
    return ERROR if failed else None


async def _list_pending(machines: Machines) -> AsyncIterator[tuple[str, Pending | HarnessError]]:
    """Yields each machine's name and approvals. The name is empty where there is only one."""

    async def read(client: Client) -> Pending:
        pending = []
        for request in await client.approvals():
            # A session may be deleted between the calls.
            with suppress(NotFound):
                info = await (await client.session(request.session_id)).info()
                parent = await (await client.session(info.parent_id)).info() if info.parent_id else None
                pending.append((request, info, parent))
        return pending

    if machines.several:
        async for answer in machines.ask_all([LOCAL, *machines.saved], read):
            yield answer
    else:
        async with machines.target.connect() as client:
            yield "", await read(client)


def _show(machine: str, request: ApprovalRequested, info: SessionInfo, parent: SessionInfo | None) -> None:
    echo(escape_line(f"{machine}:{short_id(request.approval_id)}".removeprefix(":")), end="", bold=True)
    folder = info.folder or "."
    if info.folder and machine in ("", LOCAL):
        folder = display_path(folder)
    where = "" if folder == "." else f" ({folder})"
    kind = "subagent" if parent else "session"
    echo(escape_line(f"  {kind} {short_id(info.session_id)}: {one_line(info.title or '', 60)}{where}"))
    if parent:
        echo(escape_line(f"  for session {short_id(parent.session_id)}: {one_line(parent.title or '', 60)}"))
    try:
        show_request(request, err=False)
    except (ValueError, OverflowError):
        warn("the rest of that approval cannot be read.")
    echo()


async def _find_machine(machines: Machines, prefix: str) -> str:
    """Returns the one machine that has an approval with this id."""
    matches, silent = [], []
    async for name, answer in machines.ask_all([LOCAL, *machines.saved], Client.approvals):
        if isinstance(answer, HarnessError):
            silent.append(name)
        elif any(each.approval_id.startswith(prefix) for each in answer):
            matches.append(name)
    if len(matches) > 1:
        choices = " or ".join(f"{name}:{prefix}" for name in sorted(matches))
        raise InvalidParams(f"Several machines have such an approval. Write {choices}.", kind="ambiguous")
    if silent:
        raise InvalidParams(
            f"{', '.join(sorted(silent))} did not answer, and may have an approval {prefix}. "
            f"Name the machine, as in {(matches or silent)[0]}:{prefix}.",
            kind="ambiguous",
        )
    # The local daemon says whether the id is unknown or already answered.
    return matches[0] if matches else LOCAL


def on_its_machine(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
    """Turns a coroutine that takes a client and an id into a click callback that takes `[MACHINE:]ID`."""

    @functools.wraps(command)
    async def connected(target: Target, /, approval_id: str, seconds: float, **rest: Any) -> int | None:
        machines = Machines(target, seconds)
        name, _, prefix = approval_id.rpartition(":")
        if not machines.several:
            async with target.connect() as client:
                return await command(client, approval_id, **rest)
        async with machines.connect(name or await _find_machine(machines, prefix)) as client:
            return await command(client, prefix, **rest)

    return timeout_option(async_command(connected))


@click.command()
@approval_argument
@click.option(
    "--scope",
    type=click.Choice(get_args(Scope)),
    default="once",
    help="Also allow similar calls from now on. `folder` allows one folder, for the session.",
)
@click.option("--mode", type=click.Choice(["sandbox-edit"]), help="For a plan: carry it out in this mode.")
@click.option("--answer", metavar="TEXT", help="For a question: a choice's number, or your own words.")
@on_its_machine
async def approve(
    client: Client, approval_id: str, scope: Scope, answer: str | None, mode: Mode | None
) -> int | None:
    """Approve a pending call, or answer a question."""
    rule = None
    for request in await client.approvals() if answer or scope != "once" else ():
        if request.approval_id.startswith(approval_id):
            answer, rule = answer and resolve_choice(request, answer), offered_rule(request, scope)
    if await client.approve(approval_id, scope=scope, answer=answer, mode=mode) == "stale":
        print_error("Not run: its target changed after the preview was made. The model may ask again.")
        return ERROR
    echo_err("Answered." if answer else "Allowed.")
    if mode:
        echo_err(f"The mode is now {mode}.")
    if rule and scope != "once":
        echo_err(escape_line(f"Added for the {'project' if scope == 'project' else 'session'}: {rule}"))
    return None


@click.command()
@approval_argument
@click.option("--reason", help="A reason for the model, or what to do instead.")
@on_its_machine
async def deny(client: Client, approval_id: str, reason: str | None) -> None:
    """Deny a pending call. The turn continues without it."""
    await client.deny(approval_id, reason)
    echo_err("Denied.")
