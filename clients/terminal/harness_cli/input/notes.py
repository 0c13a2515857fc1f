"""Edits a project's memory note in the user's editor."""

import os
import shlex
import tempfile
from collections.abc import Awaitable, Callable
from pathlib import Path

from harness import HarnessError, Memory, NotFound
from harness_cli.input.files import decode
from harness_protocol.values import Note


async def edit_note(project: Memory, name: str, editor: Callable[[Path], Awaitable[None]]) -> str:
    """Edits and saves a note, and returns a status line. Text that cannot be saved stays in a file."""
    old = await find_note(project, name)
    before = text = old.text if old else ""
    handle, path = tempfile.mkstemp(".md", "harness-note-")
    with open(handle, "wb") as file:
        file.write(before.encode())
    try:
        try:
            await editor(Path(path))
        finally:
            text = decode(Path(path).read_bytes())
        if text == before:
            return "Nothing was changed."
        status = saved_message(await project.save(name, text, version=old.version if old else None), text)
        before = text
        return status
    except HarnessError as error:
        if text == before or not text.strip():
            raise
        retry = f"harness memory add --replace {shlex.quote(name)} < {shlex.quote(path)}"
        message = f"{error.message} Your text is kept in {path}. When it is right, save it with: {retry}"
        raise HarnessError(message, kind=error.kind) from error
    finally:
        if text == before or not text.strip():
            os.unlink(path)


async def find_note(project: Memory, name: str) -> Note | None:
    try:
        return await project.read(name)
    except NotFound:
        return None


def saved_message(saved: Note, text: str) -> str:
    redacted = saved.text.count("[REDACTED:") > text.count("[REDACTED:")
    return f"Saved {saved.name}{', with its secrets redacted' if redacted else ''}."
