"""`harness` with no command: set up if need be, then ask for a task."""

import sys
from functools import partial

import click

from harness import Client
from harness.client import absolute
from harness_cli import keyboard
from harness_cli.common import DONE, Target, asynchronous
from harness_cli.follow import follow
from harness_cli.login import set_up
from harness_cli.run import piped_input
from harness_cli.screen import note
from harness_cli.tour import play
from harness_protocol import methods
from harness_protocol.params import WithEnvironment


@click.command()
@asynchronous
async def start(target: Target) -> int:
    interactive = bool(keyboard.terminal()) and sys.stdin.isatty()
    async with target.connect() as client:
        if not (model := await _model(client)):
            if not interactive:
                note("No model is set and there is no terminal to ask on, so here is the tour.\n")
                return await play()
            note("No model is set yet.")
            options = [
                "Log in: a hosted key, or a local Ollama or llama.cpp server",
                "Take the tour: needs no key",
            ]
            choice = await keyboard.choose("What first?", options)
            if choice != 0:
                return DONE if choice is None else await play()
            await set_up(client)
            model = await _model(client)
        note(f"{model} in {absolute('.')}", dim=True)
        task = await keyboard.ask("Task:", pasted=True) if interactive else piped_input(has_prompt=False)
        if not task or task.isspace():
            note('No task was given. To run one: harness run "fix the failing test"')
            return DONE
        session = await client.create_session()
        return await follow(session, partial(session.run, task))


async def _model(client: Client) -> str | None:
    return (await client.call(methods.PROVIDER_LIST, WithEnvironment(client.env))).model
