"""`harness run` and `harness attach`: run a task without the chat, and join a session."""

import os
from functools import partial
from pathlib import Path
from typing import BinaryIO, get_args

import click

from harness import InvalidParams
from harness_cli.commands.follow import events_option, follow_turn, wait_option
from harness_cli.common import DONE, Target, async_command, optional_session, redact, resolve_session
from harness_cli.input import keyboard
from harness_cli.input.files import decode, read_json_object
from harness_cli.input.piped import piped_input
from harness_cli.output.screen import echo_err
from harness_protocol.limits import MAX_FRAME_IN
from harness_protocol.values import Delivery, Effort, Mode


@click.command()
@click.argument("prompt", nargs=-1)
@click.option("--model", metavar="PROVIDER/MODEL", help="Use this model instead of the default.")
@click.option("--mode", type=click.Choice(get_args(Mode)), help="What may run without asking.")
@click.option("--effort", type=click.Choice(get_args(Effort)), help="How hard the model thinks.")
@click.option("--session", "session_id", metavar="ID", help="Continue this session.")
@click.option("--steer", is_flag=True, help="Send to the running turn, instead of queueing.")
@click.option("--image", "images", type=click.File("rb"), multiple=True, help="Attach an image.")
@click.option("--tools", metavar="A,B", help="Give the model only these tools.")
@click.option("--add-dir", "add_folders", metavar="PATH", multiple=True, help="Also work in this folder.")
@click.option("--bare", is_flag=True, help="Use no instruction files, skills, hooks or memory.")
@click.option("--worktree", is_flag=True, help="Work in a git worktree, and accept its changes later.")
@click.option("--no-folder", is_flag=True, help="Work in a private scratch folder, with no project.")
@click.option("--schema", "schema_file", metavar="FILE", help="Print only JSON that fits this JSON Schema.")
@events_option
@wait_option
@async_command
async def run(
    target: Target,
    prompt: tuple[str, ...],
    model: str | None,
    mode: Mode | None,
    effort: Effort | None,
    session_id: str | None,
    steer: bool,
    images: tuple[BinaryIO, ...],
    tools: str | None,
    add_folders: tuple[str, ...],
    bare: bool,
    worktree: bool,
    no_folder: bool,
    schema_file: str | None,
    as_json: bool,
    wait: bool,
) -> int:
    """Run a task in the current folder. Piped input is added to the prompt. /NAME calls a skill.

    Exit status: 0 done, 1 error, 2 bad flags, 3 paused, 130 cancelled.
    """
    if session_id == "":
        raise click.UsageError("--session is empty. `harness sessions` lists the ids.")
    if session_id and (bare or worktree or no_folder or tools is not None):
        raise click.UsageError(
            "--bare, --worktree, --no-folder and --tools are for a new session, not --session."
        )
    if steer and schema_file is not None:
        raise click.UsageError("--schema needs a turn of its own, so it cannot go with --steer.")
    schema = None if schema_file is None else read_json_object(Path(schema_file))
    typed = decode(os.fsencode(" ".join(prompt)))
    piped = piped_input(has_prompt=bool(typed))
    if not (typed + piped).strip():
        raise click.UsageError('Give a task, as in: harness run "fix the failing test"')
    pictures = [image.read(MAX_FRAME_IN) for image in images]
    async with target.connect() as client:
        queued = False
        if session_id:
            session = await client.session(session_id)
            info = await session.info()
            awaiting = (info.stop_reason or "").startswith("awaiting_")
            queued = info.status == "running" or info.compacting or awaiting
            if model or mode or effort or add_folders:
                added = [client.absolute(each) for each in add_folders]
                await session.configure(model=model, mode=mode, effort=effort, add_folders=added)
        else:
            session = await client.create_session(
                None if no_folder else ".",
                model=model,
                mode=mode,
                effort=effort,
                bare=bare,
                worktree=worktree,
                add_folders=add_folders,
                tools=None if tools is None else tools.replace(",", " ").split(),
            )
        # Piped input cannot call a command, whatever it starts with.
        expand = bool(typed.strip())
        if expand:
            piped = await redact(client, session.id, piped)
        text = "\n\n".join(part for part in (typed, piped) if part.strip())
        delivery: Delivery = "steer" if steer else "queue"
        turn = partial(session.run, text, images=pictures, delivery=delivery, expand=expand, schema=schema)
        try:
            return await follow_turn(session, turn, as_json=as_json, wait=wait, queued=queued)
        except InvalidParams:
            if not session_id and (await session.info()).stop_reason is None:
                await session.delete()
            raise


@click.command()
@optional_session
@events_option
@wait_option
@async_command
async def attach(target: Target, session_id: str | None, as_json: bool, wait: bool) -> int:
    """Join a session's chat. Without an ID, choose one from a list.

    With no terminal, or with --json or --wait, it follows the latest turn as `run` does; without an ID, that
    of this folder's last session.
    """
    if keyboard.is_interactive() and not as_json and not wait:
        from harness_cli.chat.launch import open_chat, pick

        find = pick if session_id is None else lambda chat: chat.client.session(session_id)
        await open_chat(target, lambda client: client.create_session(), find)
        return DONE
    async with target.connect() as client:
        session = await resolve_session(client, session_id)
        info = await session.info()
        if info.status == "idle" and info.stop_reason is None:
            echo_err("The session has had no message yet.")
            return DONE
        return await follow_turn(session, session.follow, as_json=as_json, wait=wait, owned=False)
