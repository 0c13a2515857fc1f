"""Converts an editor's prompt blocks into a message for the daemon."""

import base64
import binascii
import os
import re
from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from itertools import pairwise
from urllib.parse import quote, unquote, urlsplit

from acp import schema as acp

from harness import InvalidParams, Selection
from harness_protocol.limits import MAX_ATTACHED, MAX_SELECTED
from harness_protocol.values import SLASH_COMMAND

Block = (
    acp.TextContentBlock
    | acp.ImageContentBlock
    | acp.AudioContentBlock
    | acp.ResourceContentBlock
    | acp.EmbeddedResourceContentBlock
)
# CodeCompanion attaches a buffer or a file as a text block of this form.
_SHARED_FILE = re.compile(r"Sharing the following file as context: (.+)\n?")
_LINES = re.compile(r"L([1-9]\d{0,8})(?:[:-]L?([1-9]\d{0,8}))?")


@dataclass
class Message:
    text: str = ""
    # What the user typed, without the attachments that the editor put around it.
    words: str = ""
    images: list[bytes] = field(default_factory=list)
    files: list[str] = field(default_factory=list)
    selections: list[Selection] = field(default_factory=list)

    @property
    def paths(self) -> list[str]:
        return [*self.files, *(each.path for each in self.selections if not each.untitled)]


def from_blocks(blocks: Sequence[Block], folder: str, commands: Collection[str]) -> Message:
    """Converts a prompt to a message. A slash command among `commands` is found behind attachments too."""
    shared = [link for block in blocks if (link := _shared_file(block))]
    rest = [block for block in blocks if not _shared_file(block)]
    typed = rest[_start_of_words(rest) :]
    message = _convert([*rest, *shared], folder)
    message.words = _convert(typed, folder).text
    if (call := SLASH_COMMAND.fullmatch(message.words.strip())) and call[1] in commands:
        message.text = message.words
    return message


def _shared_file(block: Block) -> Block | None:
    if isinstance(block, acp.TextContentBlock) and (found := _SHARED_FILE.fullmatch(block.text)):
        return acp.ResourceContentBlock(name=found[1], uri=f"file:{quote(found[1], errors='replace')}")
    return None


def _start_of_words(blocks: Sequence[Block]) -> int:
    """Finds the block where the user's words begin.

    Only a mention splits them, so of two text blocks in a row, the first is context from the editor.
    """
    texts = [
        n for n, each in enumerate(blocks) if isinstance(each, acp.TextContentBlock) and each.text.strip()
    ]
    return max([*texts[:1], *(b for a, b in pairwise(texts) if b == a + 1)], default=0)


def _convert(blocks: Sequence[Block], folder: str) -> Message:
    message = Message()
    for block in blocks:
        match block:
            case acp.TextContentBlock(text=text):
                _append(message, text)
            case acp.ImageContentBlock(data=data):
                message.images.append(_decode(data))
            case acp.EmbeddedResourceContentBlock(resource=acp.TextResourceContents(uri=uri, text=text)):
                _embed(message, uri, text, folder)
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
    message.text = _valid(message.text)
    return message


def _embed(message: Message, uri: str, text: str, folder: str) -> None:
    """Adds an editor's own text as a selection, to which the daemon applies read rules and redaction."""
    path, lines = _path(uri, folder), _LINES.fullmatch(uri.partition("#")[2])
    size = len(text) + sum(len(each.text) for each in message.selections)
    if path and not lines and (size > MAX_SELECTED or len(message.selections) >= MAX_ATTACHED):
        _link(message, uri, folder)
        return
    _mention(message, _label(uri, folder))
    first, last = sorted((int(lines[1]), int(lines[2] or lines[1]))) if lines else (None, None)
    name = _valid(path or uri[:200] or "untitled").replace("\0", "")
    message.selections.append(Selection(name, first, last, _valid(text), untitled=not path))


def _valid(text: str) -> str:
    """An editor's JSON can hold half of a surrogate pair, which the daemon's cannot."""
    return text.encode(errors="replace").decode()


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
