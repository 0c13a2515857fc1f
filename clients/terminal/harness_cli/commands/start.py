"""`harness` with no command: sets up a model if none is set, then opens the chat."""

from functools import partial
from typing import Any

import click

from harness import Client, Session
from harness_cli.commands.follow import follow_turn
from harness_cli.commands.importing import offer_import
from harness_cli.common import DONE, Target, async_command, find_session, redact, resolve_session
from harness_cli.input import keyboard
from harness_cli.input.piped import piped_input
from harness_cli.output.screen import echo_err
from harness_protocol import methods
from harness_protocol.params import WithEnvironment


@click.command()
@async_command
async def start(
    target: Target, /, continue_last: bool, resume: str | None, no_folder: bool, task: str, **options: Any
) -> int:
    """`resume` is a session's id or title, or empty to choose from a list."""
    existing, interactive = continue_last or resume is not None, keyboard.is_interactive()

    async def create(client: Client) -> Session:
        return await client.create_session(None if no_folder else ".", **options)

    async def reopen(client: Client, wanted: str | None) -> Session:
        session = await (find_session(client, wanted) if wanted else resolve_session(client, None))
        changes = {name: options[name] for name in ("model", "mode", "effort") if options[name]}
        if added := [client.absolute(each) for each in options["add_folders"]]:
            changes["add_folders"] = added
        if changes:
            await session.configure(**changes)
        return session

    if resume == "" and not interactive:
        raise click.UsageError("With no terminal, --resume needs an ID. `harness sessions` lists them.")
    async with target.connect() as client:
        if interactive and not (client.is_remote or options["bare"]):
            await offer_import(client)
        needs_model = not existing and not options["model"] and not await _model(client)
        # A script that gives a task gets an error, and not the tour.
        if needs_model and (interactive or not task) and (status := await _first_run(client)) is not None:
            return status
        if not interactive:
            piped = piped_input(has_prompt=bool(task))
            if not (task + piped).strip():
                echo_err('The chat needs a terminal. Without one, use: harness run "fix the failing test"')
                return DONE
            session = await (reopen(client, resume) if existing else create(client))
            text = f"{task}\n\n{await redact(client, session.id, piped)}".strip() if task else piped
            return await follow_turn(session, partial(session.run, text, expand=bool(task)))

    from harness_cli.chat.chat import Chat
    from harness_cli.chat.commands.sessions import pick_session
    from harness_cli.chat.launch import open_chat

    async def find(chat: Chat) -> Session | None:
        wanted = await pick_session(chat) if resume == "" else resume
        return await reopen(chat.client, wanted) if wanted or continue_last else None

    await open_chat(target, create, find if existing else None, task=task)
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
