"""Calls that the user makes rather than the model: attaching a file, and running a command."""

import asyncio
import os
from collections.abc import Sequence
from contextlib import suppress

from msgspec import Struct, field

from harness_protocol import events as ev
from harness_protocol.errors import HarnessError, InvalidParams
from harness_protocol.values import Actor, Attachment, Image
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.text import clean
from harness_server.sessions.log import SessionLog
from harness_server.store import metadata as md
from harness_server.store.records import Record, new_id


class Attached(Struct):
    files: list[Attachment] = field(default_factory=list)
    images: list[Image] = field(default_factory=list)
    blobs: dict[str, bytes] = field(default_factory=dict)
    seen: dict[str, str] = field(default_factory=dict)
    touched: list[str] = field(default_factory=list)


async def attach(runner: ToolRunner, names: Sequence[str]) -> Attached:
    """Reads the files and folders that a message names. Skips a name that is no path, as most @words are."""
    attached = Attached()
    for name in dict.fromkeys(names):
        path = os.path.join(runner.folder, os.path.expanduser(name))
        if not await asyncio.to_thread(os.path.exists, path):
            continue
        tool = "list_files" if os.path.isdir(path) else "read_file"
        result, meta, blobs = await runner.run_for_user(new_id(), tool, {"path": name})
        if result.status != "ok":
            raise InvalidParams(
                f"{name} cannot be attached, so nothing was sent. {result.output}", kind="bad_file"
            )
        attached.files.append(Attachment(name, result.output))
        attached.images += result.images
        attached.blobs |= blobs
        attached.seen |= meta.seen or {}
        attached.touched += meta.touched
    return attached


async def run_command(runner: ToolRunner, log: SessionLog, command: str, by: Actor) -> None:
    item_id = new_id()
    try:
        result, meta, _ = await runner.run_for_user(item_id, "shell", {"command": command, "timeout": 3600})
    except asyncio.CancelledError:
        output = f"{clean(runner.shells.partial_output(item_id))}[Interrupted.]"
        with suppress(HarnessError):
            await log.write([Record(ev.UserCommand(item_id, command, "cancelled", output, by))])
        raise
    event = ev.UserCommand(item_id, command, result.status, result.output, by)
    await log.write([Record(event, md.UserCommand(touched=meta.touched, job=meta.job))])
