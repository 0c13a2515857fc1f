"""`harness` with no command: sets up a model if none is set, then opens the chat."""

from functools import partial
from typing import Any

import click

from harness import Client, Session
from harness_cli.commands.follow import follow_turn
from harness_cli.common import DONE, Target, async_command, resolve_session
from harness_cli.input import keyboard
from harness_cli.input.piped import piped_input
from harness_cli.output.screen import echo_err
from harness_protocol import methods
from harness_protocol.params import WithEnvironment


@click.command()
@async_command
async def start(target: Target, /, continue_last: bool, no_folder: bool, **options: Any) -> int:
    async def create(client: Client) -> Session:
        return await client.create_session(None if no_folder else ".", **options)

    async def latest(client: Client) -> Session:
        session = await resolve_session(client, None)
        if changes := {name: options[name] for name in ("model", "mode", "effort") if options[name]}:
            await session.configure(**changes)
        return session

    async with target.connect() as client:
        needs_model = not continue_last and not options["model"] and not await _model(client)
        if needs_model and (status := await _first_run(client)) is not None:
            return status
        if not keyboard.is_interactive():
            if not (task := piped_input(has_prompt=False)).strip():
                echo_err('The chat needs a terminal. Without one, use: harness run "fix the failing test"')
                return DONE
            session = await (latest(client) if continue_last else create(client))
            return await follow_turn(session, partial(session.run, task))

    from harness_cli.chat.launch import open_chat

    await open_chat(target, create, (lambda chat: latest(chat.client)) if continue_last else None)
    return DONE


async def _first_run(client: Client) -> int | None:
    """Offers login or the tour on a first run. Returns an exit status, or None once a model is set."""
    from harness_cli.commands.login import set_up_provider
    from harness_cli.tour import run_tour

    if not keyboard.is_interactive():
        echo_err("No model is set and there is no terminal to ask on, so here is the tour.\n")
        return await run_tour()
    echo_err("No model is set yet.")
    options = ["Log in: a hosted key, or a local Ollama or llama.cpp server", "Take the tour: needs no key"]
    choice = await keyboard.choose("What first?", options)
    if choice != 0:
        return DONE if choice is None else await run_tour()
    await set_up_provider(client)
    return None


async def _model(client: Client) -> str | None:
    return (await client.call(methods.PROVIDER_LIST, WithEnvironment(client.env))).model
