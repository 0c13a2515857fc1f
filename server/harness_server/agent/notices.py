"""Wording for what the daemon tells the model."""

import os
from collections.abc import Sequence
from pathlib import Path

import msgspec

from harness_protocol.events import UserCommand
from harness_protocol.values import Attachment

MAX_FILES_NAMED = 12


def file_list(paths: Sequence[str], folder: Path | None) -> str:
    names = [
        os.path.relpath(path, folder) if folder in Path(path).parents else path
        for path in paths[:MAX_FILES_NAMED]
    ]
    more = f" and {len(paths) - len(names)} more" if len(paths) > len(names) else ""
    # As JSON strings, so that a file's name cannot pass for more of the notice.
    return msgspec.json.encode(names).decode().replace("<", "\\u003c") + more


def attachment(file: Attachment) -> str:
    return f"\n\n<file path={file_list([file.path], None)[1:-1]}>\n{_inert(file.text, 'file')}\n</file>"


def user_command(event: UserCommand) -> str:
    ran = _inert(f"$ {event.command}\n{event.output}", "output")
    return f"<harness>For your information, the user ran this.</harness>\n<output>\n{ran}\n</output>"


def _inert(text: str, tag: str) -> str:
    """What a file or a command says must not be able to end its wrapper, or to speak as the daemon."""
    return text.replace(f"</{tag}>", f"<\\/{tag}>").replace("<harness>", "<\\harness>")
