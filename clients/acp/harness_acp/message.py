"""Converts an editor's prompt blocks into a message for the daemon."""

import base64
import binascii
import os
from collections.abc import Sequence
from dataclasses import dataclass, field
from urllib.parse import unquote, urlsplit

from acp import schema as acp

from harness import InvalidParams
from harness.formatting import code_block
from harness_protocol.limits import MAX_ATTACHED

Block = (
    acp.TextContentBlock
    | acp.ImageContentBlock
    | acp.AudioContentBlock
    | acp.ResourceContentBlock
    | acp.EmbeddedResourceContentBlock
)


@dataclass
class Message:
    text: str = ""
    images: list[bytes] = field(default_factory=list)
    files: list[str] = field(default_factory=list)


def from_blocks(blocks: Sequence[Block], folder: str) -> Message:
    """Converts a prompt to a message. Linked files are attached, and embedded (maybe unsaved) text quoted."""
    message, quotes = Message(), []
    for block in blocks:
        match block:
            case acp.TextContentBlock(text=text):
                _append(message, text)
            case acp.ImageContentBlock(data=data):
                message.images.append(_decode(data))
            case acp.EmbeddedResourceContentBlock(resource=acp.TextResourceContents(uri=uri, text=text)):
                _mention(message, label := _label(uri, folder))
                quoted = code_block(text.replace("\r\n", "\n"))
                quotes.append(f"\n\n{label}, as it is in the editor:\n{quoted}")
            case acp.EmbeddedResourceContentBlock(
                resource=acp.BlobResourceContents(blob=data, mime_type=str(kind))
            ) if kind.startswith("image/"):
                message.images.append(_decode(data))
            case acp.ResourceContentBlock(uri=uri):
                _link(message, uri, folder)
            case acp.EmbeddedResourceContentBlock(resource=resource) if _path(resource.uri, folder):
                _link(message, resource.uri, folder)
            case _:
                raise InvalidParams("Harness takes text, images and files. Send it without the rest.")
    # An editor's JSON can hold half of a surrogate pair, which the daemon's cannot.
    message.text = (message.text + "".join(quotes)).encode(errors="replace").decode()
    return message


def _link(message: Message, uri: str, folder: str) -> None:
    _mention(message, _label(uri, folder))
    # Files past the limit are still named in the text.
    if (path := _path(uri, folder)) and len(message.files) < MAX_ATTACHED:
        message.files.append(path)


def _append(message: Message, text: str) -> None:
    """Appends a text block, with a space if the editor left none between blocks."""
    message.text += f" {text}" if message.text[-1:].strip() and text[:1].isalnum() else text


def _mention(message: Message, label: str) -> None:
    message.text += f" @{label}" if message.text[-1:].strip() else f"@{label}"


def _path(uri: str, folder: str) -> str | None:
    if not uri.startswith("file:"):
        return None
    path = unquote(urlsplit(uri).path)
    return os.path.relpath(path, folder) if path.startswith(f"{folder}/") else path


def _label(uri: str, folder: str) -> str:
    """Names a resource for an @mention: its path, plus the fragment that gives a selection's lines."""
    path = _path(uri, folder)
    return path + "".join(uri.partition("#")[1:]) if path else uri


def _decode(data: str) -> bytes:
    try:
        return base64.b64decode(data)
    except binascii.Error as error:
        raise InvalidParams("An image is not valid base64. Attach it again.", kind="bad_image") from error
