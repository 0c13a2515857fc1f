"""Helpers that the subcommands share: choosing a daemon, running async commands and finding sessions."""

import asyncio
import functools
import re
import sys
from collections.abc import AsyncIterator, Awaitable, Callable, Coroutine
from contextlib import AbstractAsyncContextManager
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Concatenate, ParamSpec

import click

import harness
from harness import local_daemon
from harness_cli.output.screen import echo_err
from harness_protocol import methods
from harness_protocol.events import Event
from harness_protocol.home import Home
from harness_protocol.limits import MAX_REDACTED
from harness_protocol.params import Params, Redact, Stop

Args = ParamSpec("Args")

DONE, ERROR, PAUSED, CANCELLED = 0, 1, 3, 130

json_option = click.option("--json", "as_json", is_flag=True, help="Print JSON.")
optional_session = click.argument("session_id", metavar="[ID]", required=False)


@dataclass
class Target:
    """The daemon that a command connects to, and the folder that it works in."""

    url: str | None
    home: Path | None = None
    folder: str | None = None
    last_notice: str = ""

    def connect(
        self, name: str = "terminal", *, start: bool = True
    ) -> AbstractAsyncContextManager[harness.Client]:
        return harness.connect(
            self.url, home=self.home, folder=self.folder, name=name, start=start, on_notice=self._notify
        )

    def _notify(self, message: str) -> None:
        self.last_notice = message
        echo_err(message)


def _set_on_target(context: click.Context, option: click.Parameter, value: str | None) -> None:
    if value and option.name:
        setattr(context.obj, option.name.removeprefix("target_"), value)


def async_command(
    command: Callable[Concatenate[Target, Args], Coroutine[Any, Any, int | None]],
) -> Callable[..., None]:
    """Turns a coroutine that takes a `Target` and returns an exit status into a click callback."""

    # These options are repeated so that they also work after the command's name. They are prefixed because
    # parameters of one name share a value, and a command may have a `folder` or `url` of its own.
    @click.option("--url", "target_url", hidden=True, expose_value=False, callback=_set_on_target)
    @click.option("--folder", "target_folder", hidden=True, expose_value=False, callback=_set_on_target)
    @click.pass_obj
    @functools.wraps(command)
    def callback(target: Target, /, *args: Args.args, **kwargs: Args.kwargs) -> None:
        # A group's callback does its own work only when no subcommand is named.
        if click.get_current_context().invoked_subcommand:
            return
        try:
            status = asyncio.run(command(target, *args, **kwargs))
        except KeyboardInterrupt:
            status = CANCELLED
        sys.exit(status or DONE)

    return callback


def client_command(
    command: Callable[Concatenate[harness.Client, Args], Coroutine[Any, Any, int | None]],
) -> Callable[..., None]:
    """Turns a coroutine that takes a connected client into a click callback."""

    @functools.wraps(command)
    async def with_client(target: Target, /, *args: Args.args, **kwargs: Args.kwargs) -> int | None:
        async with target.connect() as client:
            return await command(client, *args, **kwargs)

    return async_command(with_client)


async def resolve_session(client: harness.Client, session_id: str | None) -> harness.Session:
    """Finds the session with this id or prefix, or else the current folder's latest."""
    if session_id is None:
        if not (latest := await client.sessions(".", limit=1, top_level=True)):
            raise harness.NotFound("This folder has no session. `harness sessions` lists them all.")
        session_id = latest[0].session_id
    return await client.session(session_id)


async def find_session(client: harness.Client, wanted: str) -> harness.Session:
    """Finds the session with this id or prefix, or else the latest with this title."""
    try:
        return await client.session(wanted)
    except (harness.NotFound, harness.InvalidParams):
        for info in await client.sessions(limit=1000, top_level=True):
            if (info.title or "").casefold() == wanted.casefold():
                return await client.session(info.session_id)
        raise


def session_command(
    find: Callable[[harness.Client, str | None], Awaitable[harness.Session]] = resolve_session,
    *,
    required: bool = False,
) -> Callable[[Callable[..., Awaitable[int | None]]], Callable[..., None]]:
    """Turns a coroutine that takes a session into a click callback whose first argument is its ID."""

    def decorate(command: Callable[..., Awaitable[int | None]]) -> Callable[..., None]:
        @functools.wraps(command)
        async def with_session(client: harness.Client, /, session_id: str | None, **rest: Any) -> int | None:
            return await command(await find(client, session_id), **rest)

        argument = click.argument("session_id", metavar="ID") if required else optional_session
        return argument(client_command(with_session))

    return decorate


async def all_events(session: harness.Session) -> AsyncIterator[Event]:
    """Yields all of a session's stored events, reading a page at a time."""
    after = 0
    while page := await session.events(after=after):
        after = page[-1].seq
        for event in page:
            yield event


async def stop_daemon(client: harness.Client, home: Home) -> None:
    """Stops the daemon, and waits for a local one to exit so that the next can take the lock."""
    pid = (await client.call(methods.DAEMON_STATUS, Params())).pid
    await client.call(methods.DAEMON_STOP, Stop())
    if not client.is_remote:
        await asyncio.to_thread(local_daemon.wait_until_stopped, home, pid)


async def redact(client: harness.Client, session_id: str, text: str) -> str:
    """Has the daemon redact a session's secrets from text of any length."""
    # Long text is split at a newline where possible, since a secret seldom spans lines.
    parts = re.findall(rf"(?s).{{1,{MAX_REDACTED}}}\Z|.{{1,{MAX_REDACTED - 1}}}\n|.{{{MAX_REDACTED}}}", text)
    results = [await client.call(methods.SESSION_REDACT, Redact(session_id, part)) for part in parts]
    return "".join(result.text for result in results)
