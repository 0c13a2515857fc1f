"""Giving a session work, and stopping it."""

import asyncio

from harness_protocol import methods as m
from harness_protocol import params as p
from harness_protocol import results as r
from harness_protocol.errors import InvalidParams
from harness_protocol.events import UserMessage
from harness_protocol.values import Image
from harness_server.api.caller import Caller, handles
from harness_server.common.images import Picture, prepare_image
from harness_server.sessions import slash_commands, user_calls
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest, new_id


@handles(m.SESSION_SEND)
async def send(caller: Caller, params: p.Send) -> r.Sent:
    if not params.images and (not params.text or params.text.isspace()):
        raise InvalidParams("`text` is empty. Say what you want done.")
    pictures = [await _picture(upload, number) for number, upload in enumerate(params.images, 1)]
    images = tuple(Image(picture.media_type, digest(picture.data)) for picture in pictures)
    blobs = {image.blob_id: picture.data for image, picture in zip(images, pictures, strict=True)}
    session = await caller.sessions.get(params.session_id)
    location = await session.locate()
    await session.renew_worktree()
    if params.schema is not None:
        await session.components.agent.output_validator.check_schema(params.schema)
    expansion = slash_commands.Expansion()
    if params.expand:
        expansion = await slash_commands.expand(params.text, session.config)
    attached = await user_calls.attach(session.components.tool_runner, (*params.files, *expansion.files))
    expansion.check_read(session.config.folder, attached.seen)
    message = UserMessage(
        new_id(),
        params.text,
        caller.actor,
        params.delivery,
        (*images, *attached.images),
        tuple(attached.files),
        params.careful or expansion.careful,
        expansion.planning,
        expansion.prompt,
        schema=params.schema,
    )
    once = f"send {params.key}" if params.key else None
    meta = md.UserMessage(attached.seen or None, tuple(attached.touched), expansion.skill, location)
    stored = await session.send(Record(message, meta, blobs | attached.blobs, once))
    return r.Sent(stored.seq, stored.message_id)


async def _picture(upload: p.ImageUpload, number: int) -> Picture:
    try:
        return await asyncio.to_thread(prepare_image, upload.data)
    except ValueError as error:
        raise InvalidParams(f"Image {number} cannot be used: {error}", kind="bad_image") from error


@handles(m.SESSION_WITHDRAW)
async def withdraw(caller: Caller, params: p.Withdraw) -> r.Done:
    await (await caller.sessions.get(params.session_id)).withdraw(params.message_id)
    return r.Done()


@handles(m.SESSION_CANCEL)
async def cancel(caller: Caller, params: p.Cancel) -> r.Done:
    session = await caller.sessions.get(params.session_id)
    await session.cancel(caller.actor)
    if params.jobs:
        await session.components.shells.stop_jobs()
    return r.Done()


@handles(m.SESSION_RESUME)
async def resume(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.sessions.get(params.session_id)).resume()
    return r.Done()


@handles(m.SESSION_COMPACT)
async def compact(caller: Caller, params: p.InSession) -> r.Done:
    await (await caller.sessions.get(params.session_id)).compact()
    return r.Done()


@handles(m.SESSION_SHELL)
async def shell(caller: Caller, params: p.RunCommand) -> r.Done:
    await (await caller.sessions.get(params.session_id)).run_command(params.command, caller.actor)
    return r.Done()
