"""Builds the record of a user's message, with its images, files, editor context and slash command."""

import asyncio
from functools import partial

from harness_protocol import events as ev
from harness_protocol.errors import InvalidParams
from harness_protocol.params import Send
from harness_protocol.values import Actor, EditorContext, Image
from harness_server.agent.tool_runner import ToolRunner
from harness_server.common.images import Picture, prepare_image
from harness_server.sessions import editor_context, user_calls
from harness_server.sessions.config.resolver import SessionConfig
from harness_server.sessions.slash_commands import Expansion, expand
from harness_server.store import metadata as md
from harness_server.store.records import Record, digest, new_id
from harness_server.store.values import Location


async def validate(params: Send) -> list[Picture]:
    """Refuses an empty message or a bad image, and returns the images as the model will get them."""
    if not params.images and (not params.text or params.text.isspace()):
        raise InvalidParams("`text` is empty. Say what you want done.")
    editor_context.check_size(params.context)
    pictures: list[Picture] = []
    try:
        for upload in params.images:
            pictures.append(await asyncio.to_thread(prepare_image, upload.data))
    except ValueError as error:
        raise InvalidParams(f"Image {len(pictures) + 1} cannot be used: {error}", kind="bad_image") from error
    return pictures


async def compose(
    params: Send,
    by: Actor,
    pictures: list[Picture],
    location: Location | None,
    config: SessionConfig,
    tool_runner: ToolRunner,
) -> Record:
    images = tuple(Image(picture.media_type, digest(picture.data)) for picture in pictures)
    blobs = {image.blob_id: picture.data for image, picture in zip(images, pictures, strict=True)}
    expansion = await expand(params.text, config) if params.expand else Expansion()
    if expansion.review and params.schema is not None:
        raise InvalidParams("A review's answer has a form of its own, so it takes no schema.")
    attached = await user_calls.attach(tool_runner, (*params.files, *expansion.files))
    expansion.check_read(config.folder, attached.seen)
    context: tuple[EditorContext, ...] = ()
    # A reviewer is given the changes, and not the message.
    if params.context and not expansion.review:
        context = await tool_runner.with_call_config(
            partial(editor_context.admit, params.context, config.folder)
        )
    message = ev.UserMessage(
        new_id(),
        params.text,
        by,
        "queue" if expansion.review else params.delivery,
        (*images, *attached.images),
        tuple(attached.files),
        params.careful or expansion.careful,
        expansion.planning,
        expansion.prompt,
        schema=params.schema,
        review=expansion.review,
        context=context,
    )
    meta = md.UserMessage(attached.seen or None, tuple(attached.touched), expansion.skill, location)
    return Record(message, meta, blobs | attached.blobs, key=f"send {params.key}" if params.key else None)
