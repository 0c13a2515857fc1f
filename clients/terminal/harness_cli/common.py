"""What the commands share: which daemon they mean, and how they run."""

import asyncio
import functools
import json
import sys
from collections.abc import Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import click
import msgspec

import harness
from harness_cli.screen import note

Args = ParamSpec("Args")

DONE, ERROR, PAUSED, CANCELLED = 0, 1, 3, 130

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
optional_session = click.argument("session_id", metavar="[ID]", required=False)


@dataclass
class Target:
    url: str | None
    home: Path | None = None
    folder: str | None = None

    def connect(self, *, start: bool = True) -> AbstractAsyncContextManager[harness.Client]:
        return harness.connect(
            self.url, home=self.home, folder=self.folder, name="terminal", start=start, on_notice=note
        )


def _set_on_target(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value and option.name:
        setattr(context.obj, option.name, value)


def asynchronous(
    command: Callable[Concatenate[Target, Args], Coroutine[Any, Any, int | None]],
) -> Callable[..., None]:
    """Makes a click callback of a coroutine that returns the exit status."""

    # Also here, so that they work after the command's name as well as before.
    @click.option("--url", hidden=True, expose_value=False, callback=_set_on_target)
    @click.option("--folder", hidden=True, expose_value=False, callback=_set_on_target)
    @click.pass_obj
    @functools.wraps(command)
    def callback(target: Target, /, *args: Args.args, **kwargs: Args.kwargs) -> None:
        # A group's own work is for when no subcommand is named.
        if click.get_current_context().invoked_subcommand:
            return
        try:
            status = asyncio.run(command(target, *args, **kwargs))
        except KeyboardInterrupt:
            status = CANCELLED
        sys.exit(status or DONE)

    return callback


def connected(
    command: Callable[Concatenate[harness.Client, Args], Coroutine[Any, Any, int | None]],
) -> Callable[..., None]:
    """Like `asynchronous`, for a coroutine that takes a client."""

    @functools.wraps(command)
    async def with_client(target: Target, /, *args: Args.args, **kwargs: Args.kwargs) -> int | None:
        async with target.connect() as client:
            return await command(client, *args, **kwargs)

    return asynchronous(with_client)


async def latest_session(client: harness.Client, session_id: str | None) -> harness.Session:
    """The session that is named, or else the current folder's latest."""
    if session_id is None:
        if not (latest := await client.sessions(".", limit=1, top_level=True)):
            raise harness.NotFound("This folder has no session. `harness sessions` lists them all.")
        session_id = latest[0].session_id
    return await client.session(session_id)


def print_json(value: object, *, indent: int | None = 2) -> None:
    # ASCII only, so that no character can act on a terminal or pass for a line's end.
    print(json.dumps(msgspec.to_builtins(value), indent=indent), flush=True)
